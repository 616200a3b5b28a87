"""What a warm call costs on a few NumPy rows, beside scikit-learn, in microseconds.

python benchmarks/small_calls.py
"""

import timeit

import harness  # noqa: F401  (it keeps this run out of the user's cache)
import jax
import numpy as np
from sklearn import cluster, decomposition, linear_model, preprocessing

from jaxdr import dbscan, estimators, hierarchical, kmeans, lasso, pca, standardize

KEY = jax.random.key(0)


def blobs(n, seed=0):
    random = np.random.default_rng(seed)
    return 3 * random.normal(size=(4, 10))[np.arange(n) % 4] + random.normal(size=(n, 10))


def microseconds(call):
    call()
    number = max(int(0.03 / timeit.timeit(call, number=1)), 1)
    return 1e6 * min(timeit.repeat(call, number=number, repeat=7)) / number


def one_row():
    x, row = blobs(300), blobs(1, seed=1)
    y = x[:, 0] + np.random.default_rng(2).normal(size=300)
    for function, model, method, name, library, setting in [
        (pca.transform, pca.fit(x), "transform", "PCA", decomposition, [2]),
        (kmeans.predict, kmeans.fit(x, 4, key=KEY), "predict", "KMeans", cluster, [4]),
        (
            standardize.transform,
            standardize.fit(x),
            "transform",
            "StandardScaler",
            preprocessing,
            [],
        ),
        (lasso.predict, lasso.fit(x, y, 0.1), "predict", "Lasso", linear_model, [0.1]),
    ]:
        both = [
            getattr(getattr(each, name)(*setting).fit(x, y), method)
            for each in (estimators, library)
        ]
        calls = [lambda f=function, model=model: f(model, row)] + [lambda f=f: f(row) for f in both]
        print(
            f"| {name}, one row |", " | ".join(f"{microseconds(each):.0f}" for each in calls), "|"
        )


def small_fits(x):
    for name, own, estimator, peer in [
        ("PCA", lambda: pca.fit(x), estimators.PCA(2), decomposition.PCA(2)),
        ("k-means", lambda: kmeans.fit(x, 4, key=KEY), estimators.KMeans(4), cluster.KMeans(4)),
        ("DBSCAN", lambda: dbscan.fit(x, 3.0), estimators.DBSCAN(3.0), cluster.DBSCAN(3.0)),
        (
            "Ward",
            lambda: hierarchical.fit(x, 4),
            estimators.AgglomerativeClustering(4),
            cluster.AgglomerativeClustering(4),
        ),
    ]:
        calls = [own] + [lambda each=each: each.fit(x) for each in (estimator, peer)]
        times = " | ".join(f"{microseconds(each):.0f}" for each in calls)
        print(f"| {name}, {len(x):,} x 10 | {times} |")


if __name__ == "__main__":
    print("| Call | Module | Estimator | scikit-learn |\n|---|---|---|---|")
    one_row()
    small_fits(blobs(300))
    small_fits(blobs(1000))
