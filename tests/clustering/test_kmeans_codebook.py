"""The k-means stream as a codebook: decay, restarts, weights, bad rows and several devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.cluster import MiniBatchKMeans

import jaxdr
from jaxdr import FitWarning, estimators, kmeans
from tests.method import exhaustive
from tests.oracles import distances
from tests.saved.write import FOLDERS, table

RNG = np.random.default_rng(0)
BATCHES = np.float32(RNG.normal(size=(5, 48, 3)) + np.arange(5)[:, None, None] / 2)
WEIGHTS = np.float32(RNG.integers(0, 4, (5, 48)))
START = BATCHES[0, :4]


def scanned(state, batches):
    return jax.lax.scan(lambda state, x: (kmeans.update(state, x), None), state, batches)[0]


@pytest.mark.parametrize("metric", ["euclidean", *exhaustive("cosine")])
def test_centres_are_moving_averages_of_weighted_rows(metric):
    def located(x):
        return x / np.linalg.norm(x, axis=1, keepdims=True) if metric == "cosine" else x

    state = kmeans.init_stream(None, 4, init=START, decay=0.7, metric=metric)
    centers, counts, sums = np.float64(START), np.zeros(4), np.zeros((4, 3))
    for x, weights in zip(BATCHES, WEIGHTS, strict=True):
        labels = distances(x, centers, metric).argmin(axis=1)
        np.testing.assert_array_equal(kmeans.predict(state, x), labels)
        members = np.eye(4)[labels].T * weights
        counts, sums = 0.7 * counts + members.sum(axis=1), 0.7 * sums + members @ located(x)
        centers = located(sums / counts[:, None])
        state = kmeans.update(state, x, sample_weight=weights)
    np.testing.assert_allclose(state.params, centers, atol=1e-5)
    np.testing.assert_allclose(state.counts, counts, rtol=1e-5)


def test_a_centre_without_rows_restarts_at_the_costliest_row_only_if_asked():
    x, start = BATCHES[0], np.r_[START[:3], np.full((1, 3), 99, np.float32)]
    kept = kmeans.update(kmeans.init_stream(None, 4, init=start, decay=0.7), x)
    np.testing.assert_array_equal(kept.params[3], start[3])
    with pytest.warns(FitWarning, match="no longer get rows"):
        kmeans.finish_stream(kept)
    moved = kmeans.update(kmeans.init_stream(None, 4, init=start, decay=0.7, min_share=0.1), x)
    costs = np.square(x - kept.params[distances(x, start, "euclidean").argmin(axis=1)]).sum(axis=1)
    np.testing.assert_array_equal(moved.params[3], x[costs.argmax()])


@pytest.mark.exhaustive
def test_a_drifting_stream_keeps_its_centres_in_use():
    batches = np.float32(RNG.normal(size=(100, 256, 2)) + np.arange(100)[:, None, None] / 5)
    first = kmeans.init_stream(batches[0], 16, key=jax.random.key(0), decay=0.8, min_share=0.2)
    assert len(np.unique(kmeans.predict(scanned(first, batches), batches[-1]))) >= 14


@pytest.mark.exhaustive
@pytest.mark.parametrize("decay", [None, 0.8])
def test_a_stream_that_leaves_its_centres_behind_says_so(decay):
    steady = np.float32(RNG.normal(size=(100, 256, 2)))
    first = kmeans.init_stream(steady[0], 16, key=jax.random.key(0), decay=decay)
    assert kmeans.finish_stream(scanned(first, steady)).status.ok
    with pytest.warns(FitWarning, match="no longer get rows"):
        kmeans.finish_stream(scanned(first, steady + np.float32(np.arange(100)[:, None, None] / 5)))


@pytest.mark.parametrize("is_traced", [True, *exhaustive(False)])
def test_non_finite_rows_are_skipped_and_flagged(is_traced):
    spoiled = BATCHES.copy()
    spoiled[1, 0, 0], spoiled[1, 1, 2], spoiled[3] = np.nan, np.inf, np.nan
    state = expected = kmeans.init_stream(None, 4, init=START, decay=0.7, min_share=0.1)
    for x, clean in zip(spoiled, BATCHES, strict=True):
        expected = kmeans.update(expected, clean, sample_weight=np.isfinite(x).all(axis=1))
    with pytest.warns(FitWarning, match="left out"):
        if is_traced:
            state = jaxdr.check(scanned(state, spoiled))
        for x in () if is_traced else spoiled:
            state = kmeans.update(state, x)
    assert state.status.skipped_rows and expected.status.ok
    np.testing.assert_allclose(state.params, expected.params, atol=1e-6)


@pytest.mark.exhaustive
def test_bfloat16_rows_move_float32_centres():
    rows = jnp.asarray(BATCHES, jnp.bfloat16)
    first = kmeans.init_stream(None, 4, init=rows[0, :4], decay=0.99)
    narrow, wide = scanned(first, rows), scanned(first, rows.astype(np.float32))
    assert narrow.params.dtype == np.float32
    np.testing.assert_allclose(narrow.params, wide.params, atol=1e-6)


def test_bad_settings_and_weights_name_their_cause():
    with pytest.raises(ValueError, match="Without a batch"):
        kmeans.init_stream(None, 4)
    for name in "decay", "min_share":
        with pytest.raises(ValueError, match=f"{name} must be at most 1"):
            kmeans.init_stream(None, 4, init=START, **{name: 2})
    with pytest.raises(ValueError, match="negative"):
        state = kmeans.init_stream(None, 4, init=START)
        kmeans.update(state, BATCHES[0], sample_weight=-WEIGHTS[0])


@pytest.mark.exhaustive
def test_a_traced_decay_out_of_range_is_flagged():
    def centres(decay):
        return scanned(kmeans.init_stream(None, 4, init=START, decay=decay), BATCHES)

    states = jax.vmap(centres)(jnp.array([0.5, 2.0]))
    assert states.status.invalid_decay.tolist() == [False, True]
    assert np.isnan(states.params).all(axis=(1, 2)).tolist() == [False, True]


@pytest.mark.exhaustive
@pytest.mark.parametrize("settings", [{}, {"decay": 0.7, "min_share": 0.5}, {"metric": "cosine"}])
def test_shares_of_a_batch_give_the_state_of_the_whole(settings):
    def of_share(state, x, weights):
        return kmeans.update(state, x, sample_weight=weights, axis_name="rows")

    of_shares = jax.jit(jax.vmap(of_share, (None, 0, 0), None, axis_name="rows"))
    whole = split = kmeans.init_stream(BATCHES[0], 20, key=jax.random.key(0), **settings)
    for x, weights in zip(BATCHES, WEIGHTS * (np.arange(48) >= 12), strict=True):
        whole = kmeans.update(whole, x, sample_weight=weights)
        split = of_shares(split, x.reshape(4, 12, 3), weights.reshape(4, 12))
    np.testing.assert_allclose(split.params, whole.params, atol=1e-5)
    np.testing.assert_allclose(split.counts, whole.counts, rtol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_saved_stream_goes_on_inside_a_scan(folder):
    state = jaxdr.load(folder / "kmeans-stream.npz")
    rows = np.float32(table(1)[0])
    assert scanned(state, rows[None]).counts.sum() == len(table(0)[0]) + len(rows)


@pytest.mark.exhaustive
def test_partial_fit_weighs_rows_as_scikit_learn_does():
    start = 9 * np.eye(3)
    ours = estimators.MiniBatchKMeans(3, init=start, n_init=1)
    peer = MiniBatchKMeans(3, init=start, n_init=1, reassignment_ratio=0)
    for x, weights in zip(BATCHES + np.tile(start, (16, 1)), np.float64(WEIGHTS), strict=True):
        ours.partial_fit(x, sample_weight=weights)
        peer.partial_fit(x, sample_weight=weights)
    np.testing.assert_allclose(ours.cluster_centers_, peer.cluster_centers_, atol=1e-4)
    np.testing.assert_allclose(ours.inertia_, peer.inertia_, rtol=1e-4)
