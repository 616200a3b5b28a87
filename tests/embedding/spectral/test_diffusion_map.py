import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxdr import FitWarning, diffusion_map
from tests.embedding.spectral.samples import assert_same_axes, cloud, shares_compiles_with

pytestmark = shares_compiles_with("diffusion_map")


def walk(x, sigma, alpha, k):
    """The transition matrix and its stationary distribution, from their definitions."""
    gaps = cdist(x, x)
    is_listed = gaps <= np.sort(gaps)[:, k or -1, None]
    weights = np.exp(-((gaps / sigma) ** 2) / 2) * (is_listed | is_listed.T)
    weights /= np.outer(weights.sum(1), weights.sum(1)) ** alpha
    return weights / weights.sum(1, keepdims=True), weights.sum(1) / weights.sum()


@pytest.mark.parametrize("k", [None, 6])
def test_all_coordinates_reproduce_the_diffusion_distance(k):
    x = cloud()
    steps, stationary = walk(x, 3.0, 0.5, k)
    spread = steps @ steps / np.sqrt(stationary)
    expected = cdist(spread, spread)
    model = diffusion_map.fit(x, 59, sigma=3.0, t=2, alpha=0.5, n_neighbors=k)
    np.testing.assert_allclose(cdist(model.embedding, model.embedding), expected, atol=2e-4)
    np.testing.assert_allclose(diffusion_map.distances(model), expected, atol=2e-3)
    np.testing.assert_allclose(model.stationary, stationary, rtol=1e-5)
    np.testing.assert_allclose(diffusion_map.transform(model, x), model.embedding, atol=1e-3)


@pytest.mark.tuned
@pytest.mark.exhaustive
def test_the_sparse_solver_finds_both_copies_on_a_ring_and_notices_a_gap():
    angles = np.arange(60) * np.pi / 30
    x = np.c_[np.cos(angles), np.sin(angles), np.zeros((60, 3))]
    model = diffusion_map.fit(x, sigma=0.1, n_neighbors=6)
    expected = np.sort(np.linalg.eigvals(walk(x, 0.1, 0, 6)[0]).real)[[-2, -3]]
    np.testing.assert_allclose(model.eigenvalues, expected, atol=1e-4)
    np.testing.assert_allclose(np.hypot(*model.embedding.T), 2**0.5 * expected[0], atol=2e-3)
    for k in (6, None):
        with pytest.warns(FitWarning, match="never passes"):
            model = diffusion_map.fit(x + 99 * (angles > 3.1)[:, None], sigma=0.1, n_neighbors=k)
        assert_same_axes(model.embedding[:, 0], np.repeat([-1, 1], 30), 1e-2)


def test_a_distant_row_lands_by_its_nearest():
    x = cloud()
    model = diffusion_map.fit(x, sigma=3.0)
    placed = diffusion_map.transform(model, np.tile([1e3, 0, 0, 0, 0], (60, 1)))
    expected = model.embedding[x[:, 0].argmax()] / model.eigenvalues
    np.testing.assert_allclose(placed[0], expected, rtol=1e-3)
