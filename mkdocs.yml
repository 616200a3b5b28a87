site_name: jaxdr
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            members_order: __all__
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            docstring_section_style: list
nav:
  - Start:
      - Quick start: index.md
      - which-method.md
      - scikit-learn.md
      - Gallery: plot.md
      - limits.md
  - Basics: [input.md, standardize.md, neighbors.md, quality.md, compare.md, datasets.md, saving.md]
  - Embeddings by eigenvectors:
      [pca.md, classical_scaling.md, isomap.md, kernel_pca.md, diffusion_map.md, spectral_embedding.md, lle.md]
  - Embeddings by optimisation: [tsne.md, umap.md, sammon.md, autoencoder.md, som.md, nmf.md]
  - Clustering:
      [kmeans.md, gaussian_mixture.md, dbscan.md, hdbscan.md, hierarchical.md, leiden.md, spectral_clustering.md]
  - Text: [corpus.md, tfidf.md, lda.md]
  - Feature selection: [greedy.md, lasso.md]
  - JAX: [jax.md, toolkit.md, large-data.md]
  - API reference:
      - api/basics.md
      - api/embedding.md
      - api/clustering.md
      - api/text.md
      - api/selection.md
      - api/toolkit.md
      - api/plot.md
      - api/estimators.md
  - The project: [benchmarks.md, published-results.md, architecture.md]
