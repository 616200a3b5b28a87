"""Print the topics, by LDA and by NMF, and the clusters of text files or a JSON Lines file.

    python examples/topics.py notes/ --topics 10
    python examples/topics.py 20newsgroups.jsonl.gz --topics 20 --label label --plot topics.png

It clusters the documents five ways, to show why raw counts fail. Two documents share few of the
thousands of words, so the distance between them mostly tells their lengths: k-means then puts all
short ones in one cluster, and spends the other clusters on a few long ones. TF-IDF with unit rows
removes length and plays down common words. The cosine metric also keeps centres at unit length, so
that a vague centre near the origin is no longer close to everything. PCA joins words that occur
together into one axis, so that documents can be near without sharing a word.
"""

import argparse
import gzip
import json
from pathlib import Path

import jax
import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from jaxdr.clustering import kmeans
from jaxdr.embedding import nmf, pca
from jaxdr.text import corpus, lda, tfidf


def read_folder(folder, pattern, encoding):
    """The texts, and as labels the folders that they lie in."""
    files = sorted(file for file in folder.rglob(pattern) if file.is_file())
    if not files:
        raise ValueError(f"{folder} has no files named {pattern}. Set --pattern.")
    texts = []
    for file in files:
        try:
            texts.append(file.read_text(encoding))
        except UnicodeError:
            raise ValueError(f"{file} is not {encoding}. Set --encoding.") from None
    return texts, [str(file.parent) for file in files]


def read_lines(path, field, label, encoding):
    """The texts, and the labels if a field is named for them."""
    texts, labels = [], []
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding=encoding) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                post = json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"Line {number} of {path} is not JSON: {error.msg}.") from None
            if not isinstance(post, dict) or not isinstance(post.get(field), str):
                raise ValueError(
                    f"Line {number} of {path} has no text in {field!r}. Drop it, or set --field."
                )
            if label and post.get(label) is None:
                raise ValueError(f"Line {number} of {path} has no {label!r}. Check --label.")
            texts.append(post[field])
            labels.append(str(post[label]) if label else "")
    return texts, labels


def clusterings(counts, weights, n_clusters, key):
    reduced = pca.fit(weights, min(5 * n_clusters, min(weights.shape) // 2)).embedding
    return {
        "raw counts": kmeans.fit(counts, n_clusters, key=key),
        "TF-IDF": kmeans.fit(weights, n_clusters, key=key),
        "TF-IDF, cosine": kmeans.fit(weights, n_clusters, key=key, metric="cosine"),
        "TF-IDF, PCA": kmeans.fit(reduced, n_clusters, key=key),
        "TF-IDF, PCA, cosine": kmeans.fit(reduced, n_clusters, key=key, metric="cosine"),
    }


def report(texts, labels, options):
    key = jax.random.key(options.seed)
    words = corpus.fit(texts, min_df=options.min_df, max_df=0.5, stop_words="english")
    has_words = words.counts.to_scipy().sum(axis=1) > 0  # an empty document has no direction
    counts, labels = words.counts[has_words], np.array(labels)[has_words]
    print(f"{len(counts)} documents, {counts.shape[1]} words; {(~has_words).sum()} empty left out")

    model = lda.fit(counts, options.topics, key=key)
    shares = np.mean(model.document_topics, axis=0)
    print(f"\nTopics by LDA (a document has {model.mean_length:.0f} words on average)")
    top_words = lda.top_words(model, words.vocabulary)
    for topic in np.argsort(-shares).tolist():
        print(f"{shares[topic]:6.1%}  {' '.join(top_words[topic])}")
    if options.plot:
        from jaxdr.plot import topics

        topics(model, words.vocabulary).figure.savefig(options.plot, dpi=130)

    weights, has_labels = tfidf.fit(counts).weights, len(set(labels)) > 1
    parts = nmf.fit(weights, options.topics)
    amounts = np.sum(parts.embedding, axis=0) * np.sum(parts.components, axis=1)
    print("\nTopics by NMF of the TF-IDF weights")
    top_words = nmf.top_words(parts, words.vocabulary)
    for topic in np.argsort(-amounts).tolist():
        print(f"{amounts[topic] / amounts.sum():6.1%}  {' '.join(top_words[topic])}")

    print(f"\n{'k-means on':21}{'largest cluster':>16}" + "  NMI with labels" * has_labels)
    for name, groups in clusterings(counts, weights, options.topics, key).items():
        members = np.asarray(groups.labels)
        agreement = f"{normalized_mutual_info_score(labels, members):17.2f}" if has_labels else ""
        print(f"{name:21}{np.bincount(members).max() / len(members):16.0%}{agreement}")
    print("On raw counts, distance mostly tells length, so short documents share one cluster.")

    print(f"\nClusters ({name})")
    sizes, rows = np.bincount(members), weights.to_scipy()
    for cluster in np.argsort(-sizes)[: np.count_nonzero(sizes)]:
        typical = np.argsort(-rows[members == cluster].sum(axis=0))[:10]
        print(f"{sizes[cluster]:6}  {' '.join(words.vocabulary[column] for column in typical)}")


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path, help="a folder, or a .jsonl or .jsonl.gz file")
    parser.add_argument("--topics", type=int, default=10, help="also the number of clusters")
    parser.add_argument("--min-df", type=int, default=3, help="drop words in fewer documents")
    parser.add_argument("--pattern", default="*.txt", help="which files of a folder to read")
    parser.add_argument("--field", default="text", help="the JSON field that holds the text")
    parser.add_argument("--label", help="a JSON field to compare the clusters with")
    parser.add_argument("--encoding", default="utf-8-sig")
    parser.add_argument("--plot", type=Path, help="save a picture of the topics here")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    try:
        if options.path.is_dir():
            texts, labels = read_folder(options.path, options.pattern, options.encoding)
        else:
            texts, labels = read_lines(options.path, options.field, options.label, options.encoding)
        report(texts, labels, options)
    except UnicodeDecodeError:
        parser.exit(1, f"{options.path} is not {options.encoding}. Set --encoding.\n")
    except (OSError, EOFError, ValueError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
