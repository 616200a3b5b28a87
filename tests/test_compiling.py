"""Nearby sizes share compiled code, padding never shows, and code is kept only while it is used."""

import functools
import gc
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
import scipy.sparse

from jaxdr import hdbscan, kmeans, lasso, neighbors, pca, quality, standardize, toolkit, tsne, umap
from jaxdr._core import ops
from jaxdr._core.checks import new_rows
from jaxdr._core.checks.optimizers import as_optimizer
from jaxdr._core.runtime import platforms, programs
from tests.method import exhaustive, for_methods
from tests.oracles import compilations, rows_for

pytestmark = pytest.mark.filterwarnings("ignore:.*before it converged:jaxdr.FitWarning")

ROOT, KEY = Path(__file__).parents[1], jax.random.key(0)
BUCKETED = {"standardize", "pca", "kmeans", "dbscan", "tsne", "tfidf", "lda", "lasso"}
X, LABELS = rows_for("euclidean", 90), np.arange(90) % 3


def n_compiled(function, *arguments):
    with compilations() as events:
        for each in arguments:
            function(each)
    return len(events)


@for_methods(lambda method: method.name in BUCKETED)
def test_a_fit_of_nearly_as_many_rows_compiles_nothing(method):
    def fit(n):
        model = method.fit(*(part[:n] for part in method.data(n)))
        assert [each for each in vars(model).values() if 64 in getattr(each, "shape", ())] == []

    fit(60)
    assert n_compiled(fit, 59, 53) == 0


@for_methods(lambda method: method.new_rows)
def test_new_rows_of_nearby_numbers_compile_nothing(method):
    apply = functools.partial(getattr(method.module, method.new_rows), method.fit(*method.data(0)))
    rows = method.data(1)[0]
    expected = np.asarray(apply(rows[:16]))

    def check(n):
        np.testing.assert_allclose(
            apply(rows[:n]), expected[:n], 1e-4, 1e-4 * np.abs(expected).max()
        )

    check(8)
    check(1)  # a single row has a program of its own
    assert n_compiled(check, 2, 7, 13) == 0


def test_many_new_rows_go_through_blocks_of_one_size(monkeypatch):
    monkeypatch.setattr(new_rows, "_MOST_NUMBERS", 0)
    model, rows = pca.fit(X), rows_for("euclidean", 700)
    expected = (np.float64(rows) - X.mean(axis=0)) @ np.asarray(model.components).T
    np.testing.assert_allclose(pca.transform(model, rows), expected, atol=1e-4)
    other = pca.fit(rows[:200])
    assert n_compiled(lambda n: pca.transform(other, rows[:n]), 256, 257, 699) == 0


CALLS = {
    "neighbors": lambda x, labels: neighbors.search(x, 5, queries=x[7:]).distances,
    "robust": lambda x, labels: standardize.fit(x, robust=True, fill_missing=True).data,
    "pca": lambda x, labels: (
        pca.fit(x[:, [0, 1, 2, 0, 1]] ** np.float32([[1, 1, 1, 2, 2]]), 3, whiten=True).embedding
    ),
    "wide centres": lambda x, labels: (
        kmeans.fit(x[:, np.arange(7) % 3], 4, key=KEY, tol=0.01).centers
    ),
    "outliers": lambda x, labels: hdbscan.fit(x[:, np.arange(7) % 3], 4).outlier_scores,
    "umap": lambda x, labels: umap.fit(x[:, np.arange(7) % 3], key=KEY, max_iter=0).embedding,
    "wide pca": lambda x, labels: (
        pca.fit(x[:, np.arange(200) % 3] ** np.float32([1 + np.arange(200) % 2])).embedding
    ),
    "folds": lambda x, labels: lasso.cross_validate(x[:, 1:], x[:, 0], 3, cv=4).fold_losses,
    "silhouette": quality.silhouette,
    "trustworthiness": lambda x, labels: quality.trustworthiness(x, x[:, :2], 5),
    "continuity": lambda x, labels: quality.continuity(x, x[:, :2], 5, max_rows=20),
    "recall": lambda x, labels: quality.neighbor_recall(x, x[:, :2], 5),
    "1-NN": lambda x, labels: quality.nearest_neighbor_error(x[:, :1], labels),
    "r2": lambda x, labels: quality.target_r2(x[:, 1:], x[:, 0], 3),
    "rand": lambda x, labels: quality.adjusted_rand_index(labels, x[:, 0] > 1),
    "information": lambda x, labels: quality.normalized_mutual_info(labels, x[:, 0] > 1),
    "mesh": lambda x, labels: (
        tsne.fit(x, perplexity=5.0, method="mesh", mesh_size=128, max_iter=3).embedding
    ),
    "restarts": lambda x, labels: kmeans.fit(x, 5, key=KEY, init="random", n_init=2).centers,
}


SLOW = "umap", "folds", "mesh", "outliers", "restarts", "wide centres"


@pytest.mark.parametrize(
    "name", [*(name for name in CALLS if name not in SLOW), *exhaustive(*SLOW)]
)
def test_padding_changes_no_result_and_nearby_rows_compile_nothing(name):
    """A traced call is never padded."""
    expected = jax.jit(CALLS[name])(X, LABELS)
    np.testing.assert_allclose(CALLS[name](X, LABELS), expected, atol=1e-3 * np.abs(expected).max())
    assert n_compiled(lambda n: CALLS[name](X[:n], LABELS[:n]), 89, 77) == 0


@pytest.mark.exhaustive
def test_sparse_rows_of_nearby_numbers_share_their_code(kept_sparse):
    rows = scipy.sparse.csr_array(X * (X > 0.5))

    def analyse(n):
        groups = kmeans.fit(rows[:n], 3, key=KEY)
        np.testing.assert_array_equal(
            kmeans.predict(groups, rows[: n - 9]), np.asarray(groups.labels)[: n - 9]
        )

    analyse(60)
    assert n_compiled(analyse, 55) == 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("has_ties", [False, True])
def test_a_script_on_another_small_table_compiles_nothing(has_ties):
    def analyse(size):
        n, width, d, k = size
        x = np.random.default_rng(n).normal(size=(n, width)) + 9 * np.eye(width)[np.arange(n) % 4]
        x[: n // 3] = x[0] if has_ties else x[: n // 3]
        reduced = pca.fit(standardize.fit(x).data, d)
        assert reduced.components.shape == (d, width) and reduced.embedding.shape == (n, d)
        assert kmeans.fit(reduced.embedding, k, key=KEY).centers.shape == (k, d)
        umap.fit(reduced.embedding, key=KEY, max_iter=2)
        hdbscan.fit(reduced.embedding, k)

    analyse((250, 30, 20, 8))
    assert n_compiled(analyse, (120, 5, 4, 3), (200, 17, 10, 15)) == 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("module", [tsne, umap])
def test_a_maps_loop_does_not_depend_on_the_rows_width(module):
    def steps(width):
        x = np.random.default_rng(0).normal(size=(40, width))
        problem = module.prepare(x, n_neighbors=5, **{"perplexity": 2.0} if module is tsne else {})
        with compilations() as events:
            module.finish(problem, module.step(problem, module.init(problem, key=KEY)))
        return len(events)

    steps(2)
    assert steps(300) == 0


def test_a_sweep_of_n_clusters_compiles_once():
    def fit(k):
        model = kmeans.fit(X, k, key=KEY)
        assert model.centers.shape == (k, 3) and len(np.unique(model.labels)) == k

    fit(3)
    assert n_compiled(fit, *range(1, 17)) == 0


@pytest.mark.exhaustive
def test_a_large_graphs_size_does_not_depend_on_its_values_and_its_spare_chunks_pull_nothing():
    rng = np.random.default_rng(0)
    shapes = set()
    for x in np.arange(2800.0)[:, None] * np.ones(40), rng.normal(size=(2800, 40)):
        problem, y = tsne.prepare(x, method="exact", init="random"), np.float32(x[:, :2] % 7)
        shapes.add(tuple(np.shape(leaf) for leaf in jax.tree.leaves(problem)))
        p, kernel = problem.p, problem.kernel

        def attraction(y, p, kernel):
            return ops.edge_sum(lambda w, s: w * kernel.cost(s), p, y)

        quick = programs.compiled(jax.grad(attraction))(y, p, kernel)
        with platforms.tuned_as(platforms.CPU._replace(plain_work=np.inf)):
            plain = programs.compiled(jax.grad(attraction))(y, p, kernel)
        np.testing.assert_allclose(quick, plain, atol=1e-4 * np.abs(plain).max())
    assert len(shapes) == 1


@pytest.mark.exhaustive
def test_an_optimizer_that_is_built_again_compiles_nothing():
    def fit(rate):
        return tsne.fit(X, perplexity=5.0, max_iter=2, optimizer=optax.adam(rate)).embedding

    first = fit(0.1)
    assert n_compiled(fit, 0.1) == 0
    assert np.ptp(fit(0.2)) > 1.5 * np.ptp(first)


@pytest.mark.parametrize(
    "build",
    [
        optax.sgd,
        lambda value: optax.adamw(optax.cosine_decay_schedule(0.1, 9, value)),
        lambda value: optax.chain(optax.clip(value), optax.lbfgs()),
    ],
)
def test_only_optimizers_with_the_same_settings_are_taken_for_one(build):
    assert as_optimizer(build(0.5)) is as_optimizer(build(0.5)) is not as_optimizer(build(0.25))
    own = [as_optimizer(optax.sgd(lambda count: 0.1)) for _ in range(2)]
    assert own[0] is not own[1]


@pytest.mark.exhaustive
def test_code_that_falls_out_of_use_is_freed(monkeypatch):
    def n_live():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    monkeypatch.setattr(programs, "_program", functools.lru_cache(3)(programs._built))
    before = n_live()
    for n in range(20, 30):
        toolkit.pairwise(X[:n])
    assert n_live() - before == 3


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
