"""Add the files that the newest format's folder lacks: python -m tests.saved.write

A file that exists is never written again, since it stands for what users saved with a release.
"""

import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxdr
from jaxdr import (
    analysis,
    compare,
    corpus,
    datasets,
    encode,
    explain,
    hierarchical,
    kmeans,
    lasso,
    lda,
    neighbors,
    pca,
    quality,
    toolkit,
    umap,
)
from jaxdr._core.loop.iterative import Columns
from jaxdr.neighbors import _approximate
from tests.method import all_methods, table
from tests.selection.cases import regression
from tests.text.cases import counts

FOLDERS = sorted(Path(__file__).parent.glob("v*"), key=lambda folder: int(folder.name[1:]))
KEY = jax.random.key(0)
MANY_ROWS = np.tile(table(0)[0], (20, 1))
WIDE_ROWS = jax.numpy.float32(np.random.default_rng(0).normal(size=(2048, 3)) @ np.eye(3, 10))


def shoppers(n, seed=0):
    """Three kinds of customer, in turn."""
    rng, kinds = np.random.default_rng(seed), np.arange(n) % 3
    return pd.DataFrame(
        {
            "income": rng.lognormal(9 + kinds, 0.2).round(2),
            "visits": rng.poisson(10 + 40 * (kinds == 0)),
            "age": rng.normal(45, 10, n).round(),
            "plan": np.array(["basic", "café", "pro"])[kinds],
            "member": np.where(kinds == 1, "yes", "no"),
            "email": [f"user{row}@example.org" for row in range(n)],
            "left": rng.random(n) < 0.1 + 0.3 * kinds,
        }
    )


def refreshed_analysis():
    earlier = analysis.fit(shoppers(90), key=KEY, outcome="left")
    return analysis.fit(shoppers(90, seed=2), key=KEY, like=earlier)


OTHERS = {
    "analysis": refreshed_analysis,
    "masked": lambda: hierarchical.fit(*table(0), 3, where=np.arange(60) % 5 > 0),
    "separation": lambda: quality.separation(*table(0), np.arange(60) % 3),
    "corpus": lambda: corpus.fit(["žluťoučký kůň", "kůň Straße"]),
    "neighbors": lambda: neighbors.search(*table(0), 5),
    "dataset": lambda: datasets.helix(20, key=KEY),
    "report": lambda: compare.embeddings(*table(0), ["pca"]),
    "graph": lambda: toolkit.Graph.from_neighbors(neighbors.search(*table(0), 5)),
    "affinities": lambda: umap.affinities(*table(0), 5),
    "toolkit": lambda: toolkit.gradient_method(
        lambda x: x, lambda x, key: x[0], lambda x, center: ((x - center) ** 2).mean()
    ).fit(*table(0)),
    "toolkit-columns": lambda: Columns(5, feature_names=tuple("abcde")),
    "umap-index": lambda: _approximate.approximate_search(WIDE_ROWS, None, 3, 2048, 0.5)[2],
    "encode": lambda: encode.fit({"age": [30, 50, None], "plan": ["a", "b", "a"]}),
    "explanation": lambda: explain.clusters(*table(0), np.arange(60) % 3),
    "stability": lambda: quality.stability(lambda x, _: x[:, 0] > 5, *table(0), key=KEY),
    "pca-stream": lambda: pca.init_stream(*table(0), 2),
    "kmeans-stream": lambda: kmeans.init_stream(*table(0), 3, key=KEY),
    "kmeans-bounded-state": lambda: kmeans.init(kmeans.prepare(MANY_ROWS, 3), key=KEY),
    "kmeans-many-state": lambda: kmeans.init(kmeans.prepare(MANY_ROWS[:512], 512), key=KEY),
    "lda-stream": lambda: lda.init_stream(*counts(0), 3, key=KEY, n_documents=120),
    "lasso-path": lambda: lasso.path(*regression(0), 5),
    "lasso-folds": lambda: lasso.cross_validate(*regression(0), 5, cv=3),
    "lasso-classes": lambda: lasso.fit(*table(0), ["oak", "elm", "ash"] * 20, 0.1, loss="logistic"),
}


def problem_of(method):
    return method.module.prepare(*method.data(0), *method.size, **method.settings)


def results_of(method, folder):
    """What a user gets from a method's files: the fit's result, new rows', and a resumed run's."""
    model = jaxdr.load(folder / f"{method.name}.npz")
    results = {"fit": getattr(model, method.result)}
    if method.new_rows:
        results["new_rows"] = getattr(method.module, method.new_rows)(model, method.data(1)[0][:8])
    if method.is_iterative:
        problem, state = problem_of(method), jaxdr.load(folder / f"{method.name}-state.npz")
        results["resumed"] = method.module.loss(problem, method.module.step(problem, state).params)
    return results


def main(folder):
    for name, method in all_methods().items():
        if (folder / f"{name}.npz").exists():
            continue
        jaxdr.save(folder / f"{name}.npz", method.fit(*method.data(0)))
        if method.is_iterative:
            problem = problem_of(method)
            state = method.module.step(problem, method.module.init(problem, **method.keyed()))
            jaxdr.save(folder / f"{name}-state.npz", state)
        np.savez(folder / f"{name}-results.npz", **results_of(method, folder))
    for name, make in OTHERS.items():
        if not (folder / f"{name}.npz").exists():
            jaxdr.save(folder / f"{name}.npz", make())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*before it converged")
    main(FOLDERS[-1])
