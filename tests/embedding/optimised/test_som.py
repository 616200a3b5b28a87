import jax
import numpy as np
import optax
import pytest
from matplotlib import pyplot
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from jaxdr import som
from jaxdr.plot import component_planes, hits, u_matrix
from tests.method import table
from tests.oracles import chebyshev, distances, rows_for

X, GRID, KEY = table(0)[0], (4, 3), jax.random.key(0)


def neighborhood(positions, sigma):
    return np.exp(-cdist(positions, positions, "sqeuclidean") / (2 * sigma**2))


def test_the_start_spans_the_principal_axes_by_their_deviations():
    peer = PCA(2).fit(np.float64(X))
    scores = peer.transform(som.fit(X, GRID, max_iter=0).codebook).reshape(*GRID, 2)
    np.testing.assert_allclose(scores.std(axis=(0, 1)) ** 2, peer.explained_variance_, rtol=1e-4)
    assert np.ptp(scores[..., 0], axis=1).max() < 1e-3  # the longer side takes the first axis


def test_a_batch_epoch_takes_the_weighted_means():
    problem = som.prepare(X, GRID, sigma=optax.linear_schedule(2.0, 0.0, 4))
    before = som.step(problem, som.init(problem))
    winners = cdist(X, before.params).argmin(axis=1)
    h = neighborhood(np.indices(GRID).reshape(2, -1).T, 1.5)[:, winners]
    expected = h @ X / h.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(som.step(problem, before).params, expected, rtol=1e-5)


def test_online_training_follows_kohonens_rule():
    # With equal rows the order does not matter.
    x, codebook = np.tile(X[:1], (60, 1)), np.float64(X[1:13])
    settings = {"init": codebook, "sigma": 0.7, "learning_rate": 0.02, "max_iter": 1}
    model = som.fit(x, GRID, key=KEY, method="online", **settings)
    for turn in range(60):
        h = neighborhood(model.positions, 0.7 * (1 / 0.7) ** (1 - turn / 60) ** 2)
        pull = 0.02 * (1 - turn / 60) * h[cdist(x[:1], codebook).argmin()]
        codebook = codebook + pull[:, None] * (x[0] - codebook)
    np.testing.assert_allclose(model.codebook, codebook, rtol=1e-5)


def test_online_training_is_random_and_nearly_as_good():
    model, other = (som.fit(X, GRID, key=jax.random.key(s), method="online") for s in (0, 1))
    assert model.loss != other.loss and model.loss < 1.2 * som.fit(X, GRID).loss
    with pytest.raises(ValueError, match="key"):
        som.fit(X, GRID, method="online")


def test_a_run_that_diverges_says_so():
    with pytest.raises(ValueError, match="diverged"):
        som.fit(X, GRID, key=KEY, method="online", learning_rate=optax.constant_schedule(2.2))


@pytest.mark.parametrize(
    ("metric", "grid", "topology"),
    [
        ("euclidean", (3, 2, 2), "rectangular"),
        ("cosine", (4, 3), "hexagonal"),
        ("earth_km", (12,), "rectangular"),
        (chebyshev, (4, 3), "hexagonal"),
    ],
)
def test_winners_errors_and_the_u_matrix_follow_their_definitions(metric, grid, topology):
    x = rows_for(metric, 60)
    model = som.fit(x, grid, metric=metric, topology=topology)
    to_units, on_grid = distances(x, model.codebook, metric), cdist(*[model.positions] * 2)
    first, second = to_units.argsort(axis=1)[:, :2].T
    np.testing.assert_array_equal(model.labels, first)
    np.testing.assert_array_equal(model.embedding, model.positions[first])
    np.testing.assert_allclose(model.loss, to_units.min(axis=1).mean(), rtol=1e-4)
    assert model.loss < 0.25 * distances(x, x, metric).mean()
    is_side = np.isclose(on_grid, 1)
    assert topology == "rectangular" or is_side.sum(axis=1).max() == 6
    heights = (distances(model.codebook, model.codebook, metric) * is_side).sum(1) / is_side.sum(1)
    np.testing.assert_allclose(som.u_matrix(model), heights.reshape(grid), rtol=1e-3)
    touch = is_side if topology == "hexagonal" else on_grid < 1.8
    assert som.topographic_error(model, x) == pytest.approx(1 - touch[first, second].mean())


@pytest.mark.exhaustive
def test_precomputed_euclidean_distances_give_the_same_map():
    start = som.fit(cdist(X, X), GRID, metric="precomputed", max_iter=0).codebook @ X
    model, plain = som.fit(cdist(X, X), GRID, metric="precomputed"), som.fit(X, GRID, init=start)
    np.testing.assert_allclose(model.codebook @ X, plain.codebook, rtol=1e-4)
    np.testing.assert_allclose(som.u_matrix(model), som.u_matrix(plain), rtol=1e-3)
    new = table(1)[0]
    np.testing.assert_array_equal(som.predict(model, cdist(new, X)), som.predict(plain, new))
    expected = cdist(new, plain.codebook).min(axis=1).mean()
    assert som.quantization_error(model, cdist(new, X)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e4), (2.0**80, 0), (2.0**-80, 0)])
def test_shifting_and_scaling_leave_the_winners_alone(factor, offset):
    model, plain = som.fit(X * np.float32(factor) + offset, GRID), som.fit(X, GRID)
    np.testing.assert_array_equal(model.labels, plain.labels)
    np.testing.assert_allclose(model.loss / factor, plain.loss, rtol=1e-4)


def test_equal_rows_and_a_narrow_neighborhood_stay_finite():
    model = som.fit(np.ones_like(X), GRID, sigma=0.01)
    assert model.loss == 0 and (model.codebook == 1).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grid": 10}, "list its sides"),
        ({"grid": (1, 1)}, "at least 2 units"),
        ({"grid": (2, 2, 2), "topology": "hexagonal"}, "two sides"),
        ({"sigma": 0}, "above 0"),
        ({"learning_rate": 2}, "at most 1"),
        ({"init": X}, "100 units"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        som.fit(X, **settings)


def test_the_plots_show_the_models_values():
    model = som.fit(X, GRID)
    heights = u_matrix(model).collections[0]
    np.testing.assert_array_equal(heights.get_array(), som.u_matrix(model).ravel())
    centers = [path.vertices[:4].mean(axis=0) for path in heights.get_paths()]
    np.testing.assert_allclose(centers, model.positions, atol=1e-6)
    assert np.nansum(hits(model, X[:8]).collections[0].get_array()) == 8
    panels = component_planes(model, [4, 1], names=["a", "$b$", "c", "d", "e"])
    assert [panel.get_title() for panel in panels] == ["e", r"\$b\$"]
    np.testing.assert_array_equal(panels[0].collections[0].get_array(), model.codebook[:, 4])
    with pytest.raises(ValueError, match="at most 4"):
        component_planes(model, [5])
    pyplot.close("all")
