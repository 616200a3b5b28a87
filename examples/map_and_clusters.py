"""The main job: map and cluster a table, and say what each cluster is and whether it is stable.

python examples/map_and_clusters.py                      # Gapminder's countries, from plotly
python examples/map_and_clusters.py table.csv --label species
python examples/map_and_clusters.py rows.npy --method umap
"""

import argparse
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from matplotlib import pyplot

from jaxdr import encode, explain, kmeans, pca, plot, quality, read_table, standardize, tsne, umap

KEY = jax.random.key(0)
SCORED_ROWS = 2000


def read(arguments):
    """The table, and whether it is a matrix of numbers already."""
    if arguments.file is None:
        from plotly.data import gapminder  # from gapminder.org, CC BY

        return gapminder(year=2007).drop(columns=["year", "iso_alpha", "iso_num"]), False
    if arguments.file.suffix.lower() == ".npy":
        return pd.DataFrame(np.load(arguments.file)).rename(columns=str), True
    names = "sheet", "encoding", "separator", "decimal", "day_first", "missing", "header"
    table = read_table(arguments.file, **{name: getattr(arguments, name) for name in names})
    for note in table.attrs["notes"]:
        print(with_options(note))
    return table, False


def with_options(message):
    """The library's keywords, as this script's options."""
    message = message.replace("header=False", "--no-header")
    message = message.replace("day_first=True", "--day-first")
    message = message.replace("day_first=False", "--no-day-first")
    return re.sub(
        r"\b(sheet|encoding|separator|decimal|missing|header)=(?=([^\s.,])?)", as_option, message
    )


def as_option(keyword):
    return f"--{keyword[1]}" + " " * bool(keyword[2])


def write_table(table, file):
    """A cell that a spreadsheet would run as a formula gets an apostrophe before it."""

    def as_text(cell):
        is_formula = isinstance(cell, str) and re.match(r"(?![-+][\d.,]+$)(\s*[-=+@]|[\t\r])", cell)
        return f"'{cell}" if is_formula else cell

    words = table.select_dtypes(exclude=["number", "bool", "datetime", "timedelta"])
    safe = table.assign(**{name: cells.map(as_text) for name, cells in words.items()})
    safe.rename(columns=as_text).to_csv(file, index=False, encoding="utf-8-sig")


def features_of(table, arguments):
    unused = [*arguments.drop, *filter(None, [arguments.label])]
    if absent := [name for name in unused if name not in table]:
        raise ValueError(f"There are no columns {absent}. The file has {list(table)[:20]}.")
    return table.drop(columns=unused)


def as_rows(features, is_matrix, arguments):
    """The matrix to analyse, and the columns that went into it."""
    if is_matrix:
        x = standardize.fit(features, fill_missing=True).data if arguments.standardize else features
        return x, features
    numbers = "standard" if arguments.standardize else "centered" if arguments.raw else "auto"
    model = encode.fit(features, numbers=numbers)
    if arguments.raw and (words := sorted(set(model.feature_names) - set(model.output_names))):
        raise ValueError(f"--raw takes numbers, but {words} hold categories. Pass them to --drop.")
    for name, reason in model.dropped.items():
        print(f"left out {name!r}: {reason}")
    return model.data, features[list(model.feature_names)]


def best_size(x):
    """The number of clusters that has the best silhouette, on a sample of the rows."""
    some = x[np.random.default_rng(0).permutation(len(x))[:SCORED_ROWS]]
    sizes = range(2, min(12, len(x) // 5 + 2) + 1)
    return max(
        sizes, key=lambda k: quality.silhouette(some, kmeans.fit(some, k, key=KEY, n_init=4).labels)
    )


def clustered(x, n_clusters):
    def fit(rows, key):
        return kmeans.fit(rows, n_clusters, key=key, n_init=4)

    return quality.stability(fit, x, key=KEY)


def mapped(x, arguments):
    if (arguments.method or ("umap" if len(x) > 5000 else "tsne")) == "umap":
        return umap.fit(x, key=KEY, n_neighbors=min(arguments.neighbors, len(x) - 1))
    return tsne.fit(x, perplexity=arguments.perplexity or min(30.0, len(x) / 4))


def analyse(arguments):
    picture_file = Path(arguments.output)
    page_file, table_file = (picture_file.with_suffix(each) for each in (".html", ".clusters.csv"))
    for output in picture_file, page_file, table_file:
        if arguments.file and output.exists() and output.samefile(arguments.file):
            raise ValueError(f"Writing {output} would overwrite it. Pass another --output.")

    table, is_matrix = read(arguments)
    x, features = as_rows(features_of(table, arguments), is_matrix, arguments)
    reduced = pca.fit(x, 50).embedding if min(x.shape) > 51 else np.asarray(x)
    model = mapped(reduced, arguments)
    stability = clustered(
        reduced, arguments.clusters or (best_size(reduced) if arguments.file else 2)
    )
    groups = stability.labels
    marks = explain.clusters(features, groups)

    print(f"{len(table)} rows, {features.shape[1]} columns, {len(marks.sizes)} clusters")
    ranks = {"n_neighbors": min(12, (len(x) - 1) // 2), "max_rows": 500}
    print(f"trustworthiness     {quality.trustworthiness(x, model.embedding, **ranks):.3f}")
    print(f"continuity          {quality.continuity(x, model.embedding, **ranks):.3f}")
    colorings = {"k-means clusters": groups}
    if arguments.label:
        labels = table[arguments.label].astype("string").fillna("missing")
        print(f"1-NN error          {quality.nearest_neighbor_error(model.embedding, labels):.3f}")
        print(f"adjusted Rand index {quality.adjusted_rand_index(labels, groups):.3f}")
        colorings["labels"] = labels
    doubt = ", so other samples give other clusters" * (stability.score < 0.8)
    print(f"stability           {stability.score:.3f}{doubt}")
    for cluster, line in enumerate(marks.summary()):
        size, score = marks.sizes[cluster], stability.per_cluster[cluster]
        print(f"\ncluster {cluster}: {size} rows, stability {score:.2f}\n  {line}")

    figure = pyplot.figure(figsize=(6 * len(colorings) + 7, 6), layout="constrained")
    *panels, last = figure.subplots(1, len(colorings) + 1)
    for ax, (title, colors) in zip(panels, colorings.items(), strict=True):
        plot.embedding(model, colors, title=title, ax=ax)
    plot.dots(marks, max(2, 16 // len(marks.sizes)), ax=last)
    figure.savefig(picture_file, dpi=110)
    plot.interactive(model, pd.Series(groups, name="cluster"), hover=shown(table), path=page_file)
    added = {"cluster": groups, "map_x": model.embedding[:, 0], "map_y": model.embedding[:, 1]}
    write_table(
        table.assign(**{free(name, table): each for name, each in added.items()}), table_file
    )
    print(f"\nwrote {picture_file}, {page_file} and {table_file}")


def free(name, table):
    """A name that takes no column's place."""
    return free(f"{name}_new", table) if name in table else name


def shown(table):
    """The columns for the page. Those of a wide matrix would only make it large."""
    return table.iloc[:, :100]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path, help="a CSV, xlsx, Parquet or .npy file")
    parser.add_argument("--label", help="a column to colour and score by")
    parser.add_argument("--drop", nargs="+", default=[], help="columns to leave out")
    parser.add_argument("--clusters", type=int, help="by default, the best of 2 to 12")
    parser.add_argument("--separator", help="by default, it is found")
    parser.add_argument("--sheet", help="of a workbook")
    parser.add_argument("--encoding", help="by default, it is found")
    parser.add_argument("--decimal", help="pass , if 1,234 is a little over one")
    parser.add_argument("--day-first", action=argparse.BooleanOptionalAction, help="for 01/02/2024")
    parser.add_argument("--header", type=int, default=True, help="the names' row, counted from 0")
    parser.add_argument("--no-header", dest="header", action="store_false", help="there is none")
    parser.add_argument("--missing", action="append", default=[], help="a mark such as -999")
    parser.add_argument("--standardize", action="store_true", help="leave long tails as they are")
    parser.add_argument("--raw", action="store_true", help="all columns are numbers in one unit")
    parser.add_argument("--method", choices=["tsne", "umap"], help="t-SNE up to 5,000 rows")
    parser.add_argument("--perplexity", type=float, help="for t-SNE; by default 30")
    parser.add_argument("--neighbors", type=int, default=15, help="for UMAP")
    parser.add_argument("--output", default="map.png", help="the page and table get its stem")
    arguments = parser.parse_args(argv)
    try:
        analyse(arguments)
    except (OSError, TypeError, ValueError) as error:
        parser.exit(1, f"{arguments.file}: {with_options(str(error))}\n")


if __name__ == "__main__":
    main()
