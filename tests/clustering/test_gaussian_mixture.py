import jax
import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from jaxdr import FitWarning
from jaxdr import gaussian_mixture as mixture
from tests.method import exhaustive
from tests.oracles import assert_derivative, compilations, distances

pytestmark = pytest.mark.filterwarnings("ignore:.*converge")
KEY = jax.random.key(0)
KINDS = ["full", "diag", "tied", "spherical"]


def overlapping(seed=0, n=60, d=5, gap=3):
    rng = np.random.default_rng(seed)
    return np.float32(
        gap * np.eye(d)[np.arange(n) % 2] + rng.normal(size=(n, d)) @ (np.eye(d) + 0.2)
    )


def peer_for(x, covariance, n_steps):
    """scikit-learn in float64, from the clusters of the rows nearest to the first two."""
    x = np.float64(x)
    z = x / (1 if covariance == "spherical" else x.std(axis=0))
    members = np.eye(2)[distances(z, z[:2]).argmin(axis=1)]

    class Started(GaussianMixture):
        def _initialize_parameters(self, x, *_, **__):
            self._initialize(x, members)

    return Started(2, covariance_type=covariance, reg_covar=0, tol=0, max_iter=n_steps).fit(x)


@pytest.mark.parametrize("covariance", KINDS)
@pytest.mark.parametrize("offset", [0, 1e4])
def test_steps_and_scores_are_scikit_learns(covariance, offset):
    x, new = overlapping() + np.float32(offset), overlapping(1) + np.float32(offset)
    model, peer = (
        mixture.fit(x, 2, covariance=covariance, init=x[:2], max_iter=3, tol=0),
        peer_for(x, covariance, 3),
    )
    slack = 2e-2 if offset else 1e-3
    for field in ("weights", "means", "covariances"):
        np.testing.assert_allclose(
            getattr(model, field), getattr(peer, f"{field}_"), atol=slack / 4
        )
    np.testing.assert_allclose(model.loss, -peer.score(np.float64(x)), 1e-4)
    np.testing.assert_allclose(
        mixture.log_density(model, new), peer.score_samples(np.float64(new)), slack / 4
    )
    np.testing.assert_allclose(
        mixture.predict_proba(model, new), peer.predict_proba(np.float64(new)), atol=slack
    )
    np.testing.assert_allclose(mixture.bic(model, x), peer.bic(np.float64(x)), 1e-4)


@pytest.mark.exhaustive
def test_many_wide_rows_give_scikit_learns_mixture():
    x = overlapping(n=3000, d=12, gap=30)
    x[1001::2] = x[1000::2] + np.float32(0.1)  # so that one component has few of the rows
    model, peer = mixture.fit(x, 2, init=x[:2], max_iter=2, tol=0), peer_for(x, "full", 2)
    np.testing.assert_allclose(model.covariances, peer.covariances_, atol=1e-3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_a_columns_units_change_no_fit(covariance):
    x, units = overlapping(), np.float32([1e-9, 1, 1e9, 3, 1e4])
    plain, mixed = (mixture.fit(rows, 2, key=KEY, covariance=covariance) for rows in (x, x * units))
    np.testing.assert_array_equal(mixed.labels, plain.labels)
    np.testing.assert_allclose(mixed.means / units[None], plain.means, atol=1e-3)


def test_tight_clusters_far_apart_keep_their_own_covariances():
    x = overlapping(gap=3000)
    model = mixture.fit(x, 2, init=x[:2])
    np.testing.assert_allclose(model.covariances[1], np.cov(x[1::2].T, bias=True), atol=5e-3)


def test_a_weight_counts_as_that_many_rows():
    x, counts = overlapping(), np.tile([2, 2, 1, 1, 0, 0], 10)
    x[4] = 1e20
    model = mixture.fit(x, 2, init=x[:2], sample_weight=counts, max_iter=3, tol=0)
    np.testing.assert_allclose(
        model.means,
        peer_for(np.repeat(x, counts, 0)[np.r_[0, 2, 1, 3:60]], "full", 3).means_,
        atol=1e-3,
    )


@pytest.mark.exhaustive
def test_the_loss_never_rises_and_every_field_is_the_best_restarts():
    x, losses = overlapping(gap=1), []
    problem = mixture.prepare(x, 3, n_init=4, reg=1e-3)
    model = mixture.fit(
        x,
        3,
        key=KEY,
        n_init=4,
        reg=1e-3,
        callback=lambda s: losses.append(mixture.loss(problem, s.params)),
    )
    assert len(losses) > 5 and losses[-1] <= min(losses) + 1e-4
    parts = zip(*map(np.float64, (model.weights, model.means, model.covariances)), strict=True)
    densities = np.array([w * multivariate_normal(m, c).pdf(x) for w, m, c in parts])
    np.testing.assert_allclose(model.loss, -np.log(densities.sum(axis=0)).mean(), 1e-4)
    np.testing.assert_array_equal(model.labels, densities.argmax(axis=0))
    np.testing.assert_array_equal(model.labels, mixture.predict(model, x))


@pytest.mark.parametrize("fault", ["twins", "repeated column"])
def test_a_collapsed_component_is_finite_and_flagged(fault):
    x = overlapping(gap=9)
    x[1::2] = x[1] if fault == "twins" else x[1::2, [0, 1, 2, 3, 3]]
    with pytest.warns(FitWarning, match="ridge sets its width"):
        model = mixture.fit(x, 2, init=x[:2])
    assert model.converged and np.isfinite(model.loss) and model.labels.tolist() == [0, 1] * 30


@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_a_sweep_over_the_components_compiles_once():
    x = overlapping()
    mixture.bic(mixture.fit(x, 2, key=KEY), x)
    with compilations() as events:
        for k in (1, 3, 9):
            mixture.bic(mixture.fit(x, k, key=KEY), x)
    assert not events


def test_samples_have_the_mixtures_mean_and_covariance():
    x = overlapping()
    rows = np.float64(mixture.sample(mixture.fit(x, 2, key=KEY), 50_000, key=KEY))
    # After an M-step, those are the rows' own.
    np.testing.assert_allclose(rows.mean(axis=0), x.mean(axis=0), atol=0.05)
    np.testing.assert_allclose(np.cov(rows.T), np.cov(x.T, bias=True), atol=0.1)


@pytest.mark.parametrize("covariance", ["full", *exhaustive(*KINDS[1:])])
@pytest.mark.exhaustive
def test_the_gradient_is_that_of_the_fixed_point(covariance, float64):
    x = np.float64(overlapping(d=2))

    settings = {"init": x[:2], "tol": 0.0, "max_iter": 3000, "covariance": covariance}

    @jax.jit
    def value(both):
        model = mixture.fit(both[:, :2], 2, sample_weight=both[:, 2], **settings)
        return (model.means**2).sum() + model.covariances.sum() + model.weights[0]

    # The loss stops changing while the parameters have only half of their digits.
    assert_derivative(value, np.c_[x, np.ones(60)], step=1e-3, rtol=1e-3)


@pytest.mark.exhaustive
def test_the_gradient_is_the_optimums_where_the_fit_stops_far_from_it(float64):
    x = np.random.default_rng(0).normal(size=(150, 2)) + np.outer(np.arange(150) % 2, [2, 0])
    move = np.random.default_rng(1).normal(size=x.shape)
    model = mixture.fit(x, 2, init=x[:2])

    def optimum(x):
        start = {"means_init": model.means, "weights_init": model.weights}
        start["precisions_init"] = np.linalg.inv(model.covariances)
        return GaussianMixture(2, reg_covar=0, tol=0, max_iter=3000, **start).fit(x).means_[0, 0]

    assert abs(model.means[0, 0] - optimum(x)) > 0.01
    slope = jax.jvp(lambda x: mixture.fit(x, 2, init=x[:2]).means[0, 0], (x,), (move,))[1]
    expected = (optimum(x + 1e-5 * move) - optimum(x - 1e-5 * move)) / 2e-5
    np.testing.assert_allclose(slope, expected, rtol=1e-3)


def test_a_thin_slanted_component_keeps_its_width():
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 5)))[0]
    x = overlapping(gap=9)
    x[1::2] = (x[1::2] - x[1::2].mean(axis=0)) * [1, 1, 1, 1, 1e-3] @ turn + x[1::2].mean(axis=0)
    model = mixture.fit(x, 2, init=x[:2], reg=1e-12)
    parts = [np.float64(x[start::2]) for start in (0, 1)]
    logs = [multivariate_normal(p.mean(axis=0), np.cov(p.T, ddof=0)).logpdf(p) for p in parts]
    np.testing.assert_allclose(model.loss, np.log(2) - np.mean(logs), atol=1e-3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("covariance", ["full", "diagonal", "tied"])
def test_groups_that_differ_in_one_column_are_found_with_any_key_in_any_units(covariance):
    rng, groups = np.random.default_rng(0), np.arange(600) % 3
    x = rng.normal(size=(600, 10)) + 20 * np.outer(groups, np.arange(10) == 0)
    for seed in range(20):
        units = 10.0 ** rng.integers(-3, 4, 10) if seed % 2 else 1
        key = jax.random.key(seed)
        labels = mixture.fit(x * units, 3, key=key, covariance=covariance).labels
        assert len(set(zip(groups, labels, strict=True))) == len(set(labels)) == 3


@pytest.mark.exhaustive
@pytest.mark.parametrize("covariance", ["spherical", "diagonal", "full"])
def test_the_gap_between_groups_does_not_widen_them(covariance):
    x = np.random.default_rng(0).normal(0, 0.1**0.5, (400, 2)) + np.repeat([[0], [9999]], 200, 0)
    model = mixture.fit(x, 2, key=jax.random.key(0), covariance=covariance)
    for label, half in zip(model.labels[[0, -1]], np.split(x, 2), strict=True):
        got = model.covariances[label]
        total = np.trace(got) if got.ndim == 2 else 2 * got.mean()
        assert total == pytest.approx(half.var(axis=0).sum(), rel=2e-3)
