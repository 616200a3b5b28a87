import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

import jaxdr
from jaxdr import FitWarning, kmeans, neighbors, pca, quality, tsne
from jaxdr._core.ops.pairs.all_pairs import Summation, Summations, pair_sum
from jaxdr._core.ops.pairs.tree import tree_sum_and_gradient
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.programs import compiled
from jaxdr.embedding.tsne._kernel import MapKernel
from tests.method import exhaustive
from tests.oracles import assert_derivative, reference_affinities, rows_for

DIGITS, CLASSES = load_digits(return_X_y=True)


def plain_kl(p, y, kernel=lambda s: 1 / (1 + s)):
    eye = jnp.eye(len(y))
    q = (1 - eye) * kernel(((y[:, None] - y[None]) ** 2).sum(axis=2) + eye)
    return (p * jnp.log(jnp.where(p > 0, p, 1) / jnp.where(p > 0, q / q.sum(), 1))).sum()


def gaussian(rate, s):
    return jnp.exp(-rate * s)


def of_the_distance(rate, s):
    return 1 / (1 + rate * jnp.sqrt(s))


def heavy_tailed(dof, s):
    return (1 + s / dof) ** -dof


def normalizer(y, n, kernel, methods):
    return pair_sum(kernel, y, n, Summations(methods))


@functools.cache
def digits_map(method):
    return tsne.fit(DIGITS[:1000], method=method, max_iter=450)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
def test_affinities_match_float64(metric):
    x = rows_for(metric, 90)
    found = tsne.affinities(x, 5.0, metric=metric).todense()
    np.testing.assert_allclose(found, reference_affinities(x, 5, metric), rtol=2e-3, atol=1e-8)


def test_an_outlier_meets_the_perplexity_at_any_scale():
    x = rows_for("euclidean", 90)
    x[0] = 300
    for scale in np.float32([1e-20, 1, 1e20]):
        found = tsne.affinities(x * scale, 5.0).to_scipy().toarray()
        np.testing.assert_allclose(found, reference_affinities(x, 5), rtol=5e-3, atol=1e-8)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_loss_and_its_gradient_equal_plain_autodiff(d):
    x = rows_for("euclidean", 90)
    y = np.float32(4 * np.random.default_rng(0).normal(size=(90, d)))
    got = jax.value_and_grad(tsne.loss, 1)(tsne.prepare(x, d, perplexity=5.0), y)
    with jax.enable_x64():
        expected = jax.jit(jax.value_and_grad(plain_kl, 1))(
            reference_affinities(x, 5), np.float64(y)
        )
    np.testing.assert_allclose(got[0], expected[0], rtol=1e-5)
    np.testing.assert_allclose(got[1], expected[1], atol=2e-6)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.tuned
def test_mesh_forces_are_within_three_percent_of_exact_ones(d):
    rng = np.random.default_rng(0)
    shape = rng.normal(size=(30, d))[np.arange(3000) % 30] + 0.1 * rng.normal(size=(3000, d))
    both = compiled(jax.value_and_grad(normalizer))
    for span in (0.1, 10, 60, 150):
        y = np.float32(shape * span / np.ptp(shape, axis=0).max())
        (z, force), (exact_z, exact) = (
            both(y, 3000, MapKernel(), (Summation(384),)),
            both(y, 3000, MapKernel(), (Summation(),)),
        )
        assert abs(z / exact_z - 1) < 0.005
        assert np.linalg.norm(force - exact) < 0.03 * np.linalg.norm(exact)


@pytest.mark.parametrize("method", [*exhaustive("exact"), "mesh"])
@pytest.mark.tuned
def test_digits_stay_together_and_new_ones_land_among_their_class(method):
    model = digits_map(method)
    assert trustworthiness(DIGITS[:1000], np.asarray(model.embedding), n_neighbors=12) > 0.985
    np.testing.assert_allclose(model.loss, digits_map("exact").loss, rtol=0.03)
    placed = tsne.transform(model, DIGITS[1000:])
    voters = KNeighborsClassifier().fit(model.embedding, CLASSES[:1000])
    assert voters.score(placed, CLASSES[1000:]) > 0.93


@pytest.mark.exhaustive
def test_a_ready_graph_gives_the_same_map():
    x = rows_for("euclidean", 90)
    fit = functools.partial(tsne.fit, x, perplexity=5.0, max_iter=30)
    np.testing.assert_array_equal(fit(graph=neighbors.search(x, 15)).embedding, fit().embedding)
    with pytest.raises(ValueError, match="own neighbour"):
        fit(graph=neighbors.search(x, 15, queries=x))


@pytest.mark.exhaustive
@pytest.mark.parametrize("optimizer", [optax.adam(0.3), optax.lbfgs()], ids=["adam", "lbfgs"])
def test_any_optimizer_lowers_the_loss(optimizer):
    x = rows_for("euclidean", 90)
    settings = {"perplexity": 5.0, "init": x[:, :2], "early_exaggeration": 1.0}
    start = tsne.loss(tsne.prepare(x, **settings), jnp.asarray(x[:, :2]))
    assert tsne.fit(x, optimizer=optimizer, max_iter=100, **settings).loss < 0.6 * start


@pytest.mark.parametrize("gap", exhaustive(6, 0))
def test_a_line_search_reaches_the_defaults_divergence(gap):
    ratios = []
    for seed in (0, 4, 6):
        x = np.random.default_rng(seed).normal(size=(60, 5)) + gap * np.eye(5)[np.arange(60) % 3]
        model = tsne.fit(x, perplexity=5.0, optimizer=optax.lbfgs())
        true = plain_kl(np.float32(reference_affinities(x, 5)), model.embedding)
        np.testing.assert_allclose(model.loss, true, rtol=1e-2)
        ratios.append(float(true) / tsne.fit(x, perplexity=5.0).loss)
    # Rounding decides which local optimum one run finds, and those differ by a fifth.
    assert np.mean(ratios) < 1.15 and max(ratios) < 1.35


def test_the_loss_of_a_very_wide_map_is_right():
    x = rows_for("euclidean", 90)
    y = np.float32(x[:, :2] + 1e5 * np.eye(3, 2)[np.arange(90) % 3])
    true = plain_kl(np.float32(reference_affinities(x, 5)), jnp.asarray(y))
    np.testing.assert_allclose(tsne.loss(tsne.prepare(x, perplexity=5.0), y), true, rtol=1e-3)


def test_a_penalty_anchors_a_row_and_divergence_is_reported():
    x = rows_for("euclidean", 90)

    def fit(strength):
        penalty = jax.tree_util.Partial(anchor, jnp.float32(strength))
        return tsne.fit(x, perplexity=5.0, penalty=penalty)

    np.testing.assert_allclose(fit(0.01).embedding[0], [9, 9], atol=0.3)
    with pytest.raises(ValueError, match="diverged"):
        fit(np.nan)


def anchor(strength, y):
    return strength * ((y[0] - 9) ** 2).sum()


def test_rows_on_a_line_spread_along_both_axes():
    line = np.outer(np.arange(90), np.ones(3))
    assert (np.ptp(tsne.fit(line, perplexity=5.0).embedding, axis=0) > 0).all()


@pytest.mark.exhaustive
def test_precomputed_distances_place_new_rows():
    x = rows_for("precomputed", 90)
    model = tsne.fit(x, perplexity=5.0, metric="precomputed")
    placed = tsne.transform(model, x[:30])
    classes = np.arange(90) % 3
    assert KNeighborsClassifier().fit(model.embedding, classes).score(placed, classes[:30]) == 1


@pytest.mark.exhaustive
def test_a_map_that_outgrows_the_mesh_says_so():
    x = DIGITS[:1000]
    with pytest.warns(FitWarning, match="mesh_size"):
        tsne.fit(x, method="mesh", init=100 * x[:, 20:22], max_iter=1)


@pytest.mark.exhaustive
def test_steps_have_derivatives_in_the_data_and_the_perplexity(float64):
    def spread(inputs):
        x, perplexity = inputs[:-1].reshape(12, 3), inputs[-1]
        problem = tsne.prepare(x, perplexity=perplexity, n_neighbors=8, early_exaggeration=2.0)
        advance = lambda state, _: (tsne.step(problem, state), None)  # noqa: E731
        y = jax.lax.scan(advance, tsne.init(problem), length=8)[0].params
        return jnp.log((y**2).sum()) + tsne.loss(problem, y)

    assert_derivative(jax.jit(spread), np.r_[rows_for("euclidean", 12).ravel(), 3])


@pytest.mark.exhaustive
def test_transform_has_a_derivative(float64):
    x = np.float64(rows_for("euclidean", 30))
    model = tsne.fit(x, perplexity=5.0)
    assert_derivative(lambda rows: (tsne.transform(model, rows) ** 2).sum(), x[:4] + 0.3)


@pytest.mark.exhaustive
def test_the_whole_chain_runs_under_jit_and_vmap():
    def chain(x, key):
        reduced = pca.fit(x, 3).embedding
        picture = tsne.fit(reduced, perplexity=10.0, init="random", key=key, max_iter=300).embedding
        groups = kmeans.fit(reduced, 3, key=key).labels
        agreement = quality.adjusted_rand_index(groups, jnp.arange(90) % 3)
        return quality.trustworthiness(x, picture, 5), agreement

    sets = np.stack([rows_for("euclidean", 90, seed) for seed in (0, 1)])
    scores = jax.jit(jax.vmap(chain))(sets, jax.random.split(jax.random.key(0), 2))
    assert (np.array(scores) > 0.95).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "perplexity must be at most 9"),
        ({"perplexity": 9.5}, "perplexity must be at most 9"),
        ({"perplexity": 0.5}, "perplexity must be at least 1"),
        ({"perplexity": 3, "n_neighbors": 10}, "n_neighbors must be at most 9"),
        ({"perplexity": 3, "init": "random"}, "needs a key"),
        ({"perplexity": 3, "init": np.ones((9, 2))}, "shape"),
        ({"n_components": 3, "method": "mesh"}, "1 or 2"),
    ],
)
def test_bad_settings_give_the_limit(settings, message):
    with pytest.raises(ValueError, match=message):
        tsne.fit(np.eye(10), **settings)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kernel", [gaussian, of_the_distance, heavy_tailed])
def test_another_kernel_has_plain_autodiffs_gradient_in_the_map_and_its_own_argument(kernel):
    x, y = rows_for("euclidean", 90), np.float32(4 * np.random.default_rng(0).normal(size=(90, 2)))

    def loss(y, value):
        own = {"dof": value} if kernel is heavy_tailed else {"kernel": Partial(kernel, value)}
        return tsne.loss(tsne.prepare(x, perplexity=5.0, init="random", **own), y)

    def plain(y, value):
        return plain_kl(reference_affinities(x, 5), y, functools.partial(kernel, value))

    got = jax.jit(jax.value_and_grad(loss, (0, 1)))(y, 0.6)
    with jax.enable_x64():  # in float32 the Gaussian underflows here
        expected = jax.jit(jax.value_and_grad(plain, (0, 1)))(np.float64(y), 0.6)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("d", "settings"),
    [(1, {"dof": 0.5}), (2, {"dof": 0.5}), (2, {"kernel": Partial(gaussian, 0.5)})],
)
def test_another_kernels_forces_on_the_mesh_are_within_three_percent(d, settings):
    x, y = rows_for("euclidean", 90), np.float32(5 * np.random.default_rng(0).normal(size=(90, d)))
    prepare = functools.partial(
        tsne.prepare, x, d, perplexity=5.0, init=y, mesh_size=128, **settings
    )
    both = jax.jit(jax.value_and_grad(normalizer_of))
    (z, force), (exact_z, exact) = (both(y, prepare(method=each)) for each in ("mesh", "exact"))
    assert abs(z / exact_z - 1) < 0.005
    assert 0 < np.linalg.norm(force - exact) < 0.03 * np.linalg.norm(exact)


def normalizer_of(y, problem):
    return normalizer(y, len(y), problem.kernel, problem.repulsion.methods)


def wider(width, s):
    return 1 / (1 + s / width**2)


@pytest.mark.exhaustive
def test_a_wider_kernel_gives_the_same_map_enlarged_and_is_saved(tmp_path):
    x = rows_for("euclidean", 90)
    fit = functools.partial(tsne.fit, x, perplexity=5.0, max_iter=8, early_exaggeration=2.0)
    usual, wide = fit(), fit(kernel=Partial(wider, 64.0))
    assert np.abs(wide.embedding / 64 - usual.embedding).max() < 1e-2 * np.ptp(usual.embedding)
    jaxdr.save(tmp_path / "map", wide)
    places = tsne.transform(jaxdr.load(tmp_path / "map", kernel=wider), x[:8] + 0.1)
    expected = tsne.transform(usual, x[:8] + 0.1)
    assert np.abs(places / 64 - expected).max() < 1e-2 * np.ptp(expected)


@pytest.mark.exhaustive
def test_heavier_tails_on_the_mesh_keep_the_classes_and_a_coarse_one_says_so():
    x, classes = rows_for("euclidean", 90), np.arange(90) % 3
    fit = functools.partial(tsne.fit, x, perplexity=5.0, dof=0.5, method="mesh", mesh_size=128)
    model = fit(max_iter=60, init=x[:, :2])
    placed = tsne.transform(model, rows_for("euclidean", 30, seed=1))
    assert KNeighborsClassifier().fit(model.embedding, classes).score(placed, classes[:30]) == 1
    with pytest.warns(FitWarning, match="mesh_size"):
        fit(max_iter=1, init=100 * x[:, :2])


def test_a_kernel_that_is_zero_for_neighbours_says_so():
    x = rows_for("euclidean", 90)
    with pytest.warns(FitWarning, match="no longer attract"):
        tsne.fit(x, perplexity=5.0, max_iter=0, init=x[:, :2], kernel=lambda s: jax.nn.relu(1 - s))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": jnp.log1p}, "never rise"),
        ({"kernel": lambda s: 1 - s}, "negative"),
        ({"kernel": jnp.ones_like}, "fall off"),
        ({"kernel": lambda s: jnp.stack([s, s])}, "one number"),
        ({"kernel": jnp.exp, "dof": 2.0}, "only one"),
        ({"dof": 0}, "above 0"),
    ],
)
def test_what_is_no_kernel_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        tsne.prepare(rows_for("euclidean", 90), perplexity=5.0, **settings)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dof", [1.0, 0.5])
def test_the_trees_loss_and_gradient_are_near_the_exact_ones(dof):
    rng, n = np.random.default_rng(0), 9000
    y = 20 * rng.normal(size=(30, 3))[np.arange(n) % 30] + 4 * rng.normal(size=(n, 3))
    kernel = MapKernel(dof=jnp.float32(dof))
    z, gradient = jax.jit(at_full_precision(tree_sum_and_gradient))(
        np.float32(np.r_[y, y[:50]]), n, kernel
    )
    s = cdist(y[::9], y, "sqeuclidean")
    slopes = -4 * (1 + s / dof) ** (-dof - 1)
    expected = y[::9] * slopes.sum(axis=1)[:, None] - slopes @ y
    assert np.linalg.norm(gradient[:n:9] - expected) < 0.03 * np.linalg.norm(expected)
    assert not gradient[n:].any()
    assert z == pytest.approx(2 * ((1 + pdist(y, "sqeuclidean") / dof) ** -dof).sum(), rel=0.005)


@pytest.mark.exhaustive
def test_the_tree_maps_few_rows_as_exact_repulsion_does():
    x = rows_for("euclidean", 60)
    tree, exact = (tsne.fit(x, 3, perplexity=5.0, method=m, max_iter=8) for m in ("tree", "exact"))
    np.testing.assert_allclose(tree.embedding, exact.embedding, atol=1e-3 * exact.embedding.std())
    np.testing.assert_allclose(tree.loss, exact.loss, 1e-4)
    with pytest.raises(ValueError, match="up to 3 components"):
        tsne.fit(x, 4, method="tree")


def wide_map(d, n, spread):
    rng = np.random.default_rng(0)
    return np.float32(
        spread * rng.normal(size=(10, d))[np.arange(n) % 10] + 2 * rng.normal(size=(n, d))
    )


def exact_terms(y):
    """Z and its gradient in float64."""
    y = np.float64(y)
    q = 1 / (1 + cdist(y, y, "sqeuclidean"))
    return q.sum() - len(y), -4 * (y * (q**2).sum(axis=1)[:, None] - q**2 @ y)


@pytest.mark.parametrize("rung", [Summation(), *exhaustive(Summation(tree_breadth=1))])
def test_a_wide_maps_normalizer_keeps_its_digits(rung):
    y = wide_map(3, 600, 3000)
    z, _ = compiled(jax.value_and_grad(normalizer))(y, 600, MapKernel(), (rung,))
    assert z == pytest.approx(exact_terms(y)[0], rel=1e-4)


@pytest.mark.exhaustive
def test_auto_stays_accurate_however_wide_the_map_is_also_in_a_batch():
    maps = np.stack([wide_map(2, 3000, spread) for spread in (10, 100, 3000)])
    ladder = Summations.suited_to("auto", 3000, 2).methods
    both = jax.jit(
        at_full_precision(jax.value_and_grad(lambda y: normalizer(y, 3000, MapKernel(), ladder)))
    )
    for y, *in_batch in zip(maps, *jax.vmap(both)(maps), strict=True):
        exact_z, exact = exact_terms(y)
        for z, gradient in (both(y), in_batch):
            assert z == pytest.approx(exact_z, rel=0.01)
            assert np.linalg.norm(gradient - exact) < 0.07 * np.linalg.norm(exact)


@pytest.mark.exhaustive
@pytest.mark.parametrize("spread", [70, 400])
def test_a_fit_that_outgrows_its_mesh_goes_on_as_exact_repulsion_does(spread):
    x, start = wide_map(4, 2600, 20), wide_map(2, 2600, spread)
    fit = functools.partial(tsne.fit, init=start, max_iter=3)
    exact = fit(x, method="exact")
    for model in (fit(x), jax.jit(fit)(x)):
        assert model.status.ok and model.loss == pytest.approx(exact.loss, abs=0.01)
        moved = np.linalg.norm(exact.embedding - start)
        assert np.linalg.norm(model.embedding - exact.embedding) < 0.15 * moved
    same = dataclasses.replace(exact, embedding=(auto := fit(x)).embedding)
    gaps = tsne.transform(auto, x[:50] + 0.1) - tsne.transform(same, x[:50] + 0.1)
    assert np.median(np.abs(gaps)) < 0.05
