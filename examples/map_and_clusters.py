"""The main job: PCA, a t-SNE or UMAP map, k-means, scores and a picture.

python examples/map_and_clusters.py                      # the digits that ship with scikit-learn
python examples/map_and_clusters.py rows.npy --method umap
python examples/map_and_clusters.py table.csv --label species --standardize
"""

import argparse
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from csv_table import read_table
from matplotlib import pyplot
from sklearn.datasets import load_digits

from jaxdr import kmeans, pca, plot, quality, standardize, tsne, umap


def read(arguments):
    """The rows, and their labels or None."""
    if arguments.file is None:
        return load_digits(return_X_y=True)
    if arguments.file.suffix.lower() == ".npy":
        table = pd.DataFrame(np.load(arguments.file)).rename(columns=str)
    else:
        table = read_table(
            arguments.file,
            sep=arguments.separator,
            header=None if arguments.no_header else 0,
            na_values=arguments.missing,
            decimal=arguments.decimal,
        )
        check_layout(table, arguments)
    unused = [*arguments.drop, *filter(None, [arguments.label])]
    if absent := [name for name in unused if name not in table]:
        raise ValueError(f"There are no columns {absent}. The file has {list(table)[:20]}.")
    return table.drop(columns=unused), table[arguments.label] if arguments.label else None


def check_layout(table, arguments):
    """Refuse a table whose header or separator looks wrong."""
    names = [name for name in table if name not in arguments.drop]
    if len(names) == 1 and {";", "\t", "|"} & set(names[0]):
        raise ValueError(f"There is one column, {names[0]!r}. Name the --separator.")
    if unnamed := [name for name in names if name.startswith("Unnamed: ")]:
        raise ValueError(f"Columns {unnamed} have no name. Name them, or leave them out by --drop.")
    is_number = pd.to_numeric(table.columns, errors="coerce").notna()
    is_numbering = list(table) == [str(place) for place in range(table.shape[1])]
    if is_number.mean() > 0.5 and not is_numbering:
        raise ValueError("The first line holds numbers. Pass --no-header, or name the columns.")


def analyse(x, labels, arguments):
    if arguments.standardize:
        x = standardize.fit(x, fill_missing=True).data
    reduced = pca.fit(x, 50).embedding if min(x.shape) > 51 else x
    if arguments.method == "umap":
        model = umap.fit(reduced, key=jax.random.key(0), n_neighbors=arguments.neighbors)
    else:
        model = tsne.fit(reduced, perplexity=arguments.perplexity)
    picture = model.embedding
    groups = kmeans.fit(reduced, arguments.clusters, key=jax.random.key(0), n_init=10).labels

    print(f"{x.shape[0]} rows, {x.shape[1]} columns")
    ranks = {"n_neighbors": min(12, (len(x) - 1) // 2), "max_rows": 2000}
    print(f"trustworthiness     {quality.trustworthiness(x, picture, **ranks):.3f}")
    print(f"continuity          {quality.continuity(x, picture, **ranks):.3f}")
    colorings = {"k-means clusters": groups}
    if labels is not None:
        print(f"1-NN error          {quality.nearest_neighbor_error(picture, labels):.3f}")
        print(f"adjusted Rand index {quality.adjusted_rand_index(labels, groups):.3f}")
        colorings["labels"] = labels

    size = 7 * len(colorings), 6
    figure, panels = pyplot.subplots(1, len(colorings), figsize=size, layout="constrained")
    for ax, (title, colors) in zip(np.atleast_1d(panels), colorings.items(), strict=True):
        plot.embedding(model, colors, title=title, ax=ax)
    figure.savefig(arguments.output, dpi=130)
    print(f"wrote {arguments.output}")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path, help="a .npy file, or a UTF-8 CSV file")
    parser.add_argument("--label", help="a column to colour and score by")
    parser.add_argument("--drop", nargs="+", default=[], help="columns to leave out")
    parser.add_argument("--separator", default=",")
    parser.add_argument("--decimal", default=".", help="the decimal mark")
    parser.add_argument("--no-header", action="store_true", help="the first line is a row")
    parser.add_argument("--missing", help="the mark of a missing value, such as ?")
    parser.add_argument("--standardize", action="store_true", help="scale columns and fill gaps")
    parser.add_argument("--method", choices=["tsne", "umap"], default="tsne")
    parser.add_argument("--perplexity", type=float, default=30.0, help="for t-SNE")
    parser.add_argument("--neighbors", type=int, default=15, help="for UMAP")
    parser.add_argument("--clusters", type=int, default=10)
    parser.add_argument("--output", default="map.png")
    arguments = parser.parse_args(argv)
    try:
        analyse(*read(arguments), arguments)
    except (OSError, TypeError, ValueError) as error:
        parser.exit(1, f"{arguments.file}: {error}\n")


if __name__ == "__main__":
    main()
