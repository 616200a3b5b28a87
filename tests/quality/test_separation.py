import jax
import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans

from jaxdr import quality

pytestmark = pytest.mark.xdist_group("separation")
N, HALVES = 1000, np.arange(1000) % 2
CLOUDS = {
    "long Gaussian": lambda rng: rng.normal(size=(N, 5)) * [9, 1, 1, 1, 1],
    "uniform": lambda rng: rng.random((N, 5)),
    "skewed": lambda rng: rng.lognormal(size=(N, 5)),
    "heavy tails": lambda rng: rng.standard_t(2, (N, 5)),
    "ratings": lambda rng: np.c_[rng.integers(1, 6, (N, 2)), np.zeros((N, 3))],
    "ratings and an amount": lambda rng: np.c_[
        rng.integers(1, 6, N), rng.random(N), np.zeros((N, 3))
    ],
    "repeated rows": lambda rng: np.repeat(rng.normal(size=(N // 5, 5)), 5, axis=0),
}


def pair(gap, seed=0):
    return np.float32(
        np.random.default_rng(seed).normal(size=(N, 5)) + np.outer(HALVES, [gap, 0, 0, 0, 0])
    )


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_parts_of_one_cloud_are_seldom_separate(cloud):
    alarms = 0
    for seed in range(8):
        x = np.float32(CLOUDS[cloud](np.random.default_rng(seed)))
        labels = KMeans(2 + seed, random_state=0).fit_predict(x)
        alarms += quality.separation(x, labels).is_separate.any()
    assert alarms <= 1


def test_two_gaussians_are_separate_only_if_their_mixture_has_two_peaks():
    """It has one peak up to a gap of two deviations."""
    results = [quality.separation(pair(gap), HALVES) for gap in (1.9, 4, 20)]
    assert [each.is_separate.tolist() for each in results] == [[False] * 2, [True] * 2, [True] * 2]
    assert results[0].scores.max() < results[1].scores.min() < results[2].scores.min()


def test_each_cluster_is_judged_against_its_nearest_in_the_order_of_the_labels():
    x = pair(20)
    labels = np.where(HALVES, "m", np.where(x[:, 1] > 0, "z", "a"))
    assert quality.separation(x, labels).is_separate.tolist() == [False, True, False]


def test_the_crumbs_that_dbscan_finds_in_a_cloud_are_not_islands():
    x = np.float32(np.c_[np.random.default_rng(0).random((N, 2)), np.zeros((N, 3))])
    labels = DBSCAN(0.03, min_samples=6).fit_predict(x)
    result = quality.separation(x, labels)
    assert len(result.scores) == labels.max() + 1 > 10 and not result.is_separate.any()


def test_one_cluster_is_not_separate():
    assert quality.separation(pair(20), 0 * HALVES).is_separate.tolist() == [False]


@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_the_unit_does_not_matter(factor):
    expected = quality.separation(pair(4), HALVES).scores
    np.testing.assert_allclose(
        quality.separation(pair(4) * np.float32(factor), HALVES).scores, expected, 0.05
    )


@pytest.mark.exhaustive
def test_it_traces_and_flags_nan():
    traced = jax.jit(quality.separation)
    result = traced(pair(4), HALVES)
    np.testing.assert_allclose(result.scores[:2], quality.separation(pair(4), HALVES).scores, 0.02)
    assert result.is_separate.sum() == 2
    spoilt = traced(pair(np.nan), HALVES)
    assert np.isnan(spoilt.scores).all() and not spoilt.is_separate.any()


@pytest.mark.exhaustive
def test_a_small_group_among_many_rows_is_separate_only_if_it_is_far():
    x = np.float32(np.random.default_rng(0).normal(size=(60_000, 5)))
    labels = np.int32(x[:, 0] > np.sort(x[:, 0])[-31])
    assert not quality.separation(x, labels).is_separate.any()
    x[:, 0] += 10 * labels
    assert quality.separation(x, labels).is_separate.all()
