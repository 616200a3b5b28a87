"""Does population density show when a census table is reduced to three dimensions?

    python examples/population_density.py communities.csv --picture density.png

This follows an experiment by J. Šimbera (Charles University, 2016) on areas of Prague. In place of
that table it takes Redmond's Communities and Crime Unnormalized, from the UCI Machine Learning
Repository (doi:10.24432/C5PC8X): a comma-separated file whose first line names the columns, and in
which `?` marks a missing value.
"""

import argparse
from functools import partial

import numpy as np
from matplotlib import pyplot
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, Isomap, LocallyLinearEmbedding

from jaxdr import compare, plot, quality, read_table, standardize

FIRST, LAST = "population", "PolicBudgPerPop"
GIVEAWAYS = ["PopDens", "LandArea", "population", "numbUrban"]  # density follows from these
PEERS = {
    "pca": PCA,
    "isomap": partial(Isomap, n_neighbors=12),
    "lle": partial(LocallyLinearEmbedding, n_neighbors=12, random_state=0),
    "tsne": partial(TSNE, random_state=0),
}


def read(file):
    """The standardised columns, and the logarithm of the density."""
    table = read_table(file)
    if missing := [name for name in [*GIVEAWAYS, LAST] if name not in table]:
        raise ValueError(f"no columns {missing}. The first line must name them, between commas.")
    columns = table.loc[:, FIRST:LAST].drop(columns=GIVEAWAYS, errors="ignore")
    columns = columns.loc[:, columns.isna().mean() <= 0.5]
    density = np.log10(table.PopDens + 1).rename("log10 of the people per square mile")
    return standardize.fit(columns, fill_missing=True).data, density


def with_peer(name):
    return lambda x, n_components: PEERS[name](n_components=n_components).fit_transform(np.array(x))


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file")
    parser.add_argument("--methods", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--warm-up", action="store_true", help="time a second call, not the first")
    parser.add_argument("--picture", help="where to save jaxdr's embeddings, coloured by density")
    arguments = parser.parse_args(argv)
    try:
        x, density = read(arguments.file)
        baseline = quality.target_r2(x, density)
    except (OSError, TypeError, ValueError) as error:
        parser.error(f"{arguments.file}: {error}")
    print(f"{len(x)} rows. All {x.shape[1]} columns predict the density with R2 {baseline:.3f}.")

    run = partial(compare.embeddings, x, n_components=3, target=density, warm_up=arguments.warm_up)
    ours = run(arguments.methods)
    print(f"\njaxdr, {'once compiled' if arguments.warm_up else 'with compiling'}\n{ours}")
    theirs = run({name: with_peer(name) for name in arguments.methods})
    print(f"\nscikit-learn\n{theirs}")

    if arguments.picture:
        figure = plot.comparison(ours, values=density)[0].figure
        figure.savefig(arguments.picture)
        pyplot.close(figure)
    return ours, theirs


if __name__ == "__main__":
    main()
