import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

import jaxdr
from jaxdr.selection import greedy
from jaxdr.selection._target import as_target
from tests.selection.samples import assert_near, classification, folds_of, regression
from tests.test_rules import compilations

PEERS = {
    "squared": (LinearRegression(tol=1e-7), "neg_mean_squared_error"),
    "logistic": (LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000), "neg_log_loss"),
}


def assert_like_scikit_learn(x, y, n_features, *, loss="squared", cv=None, **settings):
    model = greedy.fit(x, y, n_features, loss=loss, cv=cv, **settings)
    x, (estimator, scoring) = np.float64(x), PEERS[loss]
    scores = {"scoring": scoring, "cv": cv or [(np.arange(len(x)),) * 2]}
    if "tol" in settings and settings["direction"] == "backward":
        settings["tol"] *= -1
    selector = SequentialFeatureSelector(
        estimator, n_features_to_select=n_features or "auto", **scores, **settings
    )
    chosen = selector.fit(x, y).get_support()
    np.testing.assert_array_equal(model.support, chosen)
    expected = -cross_val_score(estimator, x[:, chosen], y, **scores).mean()
    assert model.losses[-1] == pytest.approx(expected, rel=1e-3)
    assert_near(model.coef[..., chosen], estimator.fit(x[:, chosen], y).coef_.squeeze())
    assert not model.coef[..., ~chosen].any()
    return model


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_cross_validated_search_chooses_what_scikit_learn_does(direction):
    for seed, correlation in enumerate([0, 0.9, 0.999]):
        x, y = regression(seed, correlation)
        x = np.float32((x + 10) * [100, 1, 0.1, 30, 1])
        assert_like_scikit_learn(x, y, 3, cv=4, direction=direction)


@pytest.mark.exhaustive
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_tol_stops_a_search_of_many_rows_where_scikit_learn_does(direction):
    x, y = regression(n_rows=200)
    model = assert_like_scikit_learn(x, y, None, cv=3, tol=0.02, direction=direction)
    assert sorted(model.order.tolist()) == ([0, 2, 3] if direction == "forward" else [1, 4])


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        ([False, True], {"cv": 3}),
        pytest.param(["a", "b", "c"], {"direction": "backward"}, marks=pytest.mark.exhaustive),
    ],
)
def test_logistic_search_chooses_what_scikit_learn_does(labels, settings):
    x, codes = classification(len(labels))
    y = np.array(labels)[codes]
    model = assert_like_scikit_learn(x, y, 2, loss="logistic", **settings)
    chosen = greedy.transform(model, x)
    expected = PEERS["logistic"][0].fit(chosen, y).predict(chosen)
    np.testing.assert_array_equal(greedy.predict(model, x), expected, strict=True)


def test_separable_classes_are_found_and_named():
    x, _ = regression()
    with pytest.warns(jaxdr.FitWarning, match="separate a class"):
        model = greedy.fit(x, x[:, 3] > 0, 2, loss="logistic", cv=3)
    assert model.order[0] == 3
    np.testing.assert_array_equal(greedy.predict(model, x), x[:, 3] > 0)


@pytest.mark.exhaustive
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_constant_duplicate_and_collinear_columns_add_nothing(direction):
    for seed in range(4):
        x, y = regression(seed, n_columns=7)
        x[:, 1], x[:, 4], x[:, 5], x[:, 6] = 0.7, x[:, 0], x[:, 0] - 3 * x[:, 2], x[:, 0]
        model = greedy.fit(x, y, direction=direction)
        expected = LinearRegression().fit(x[:, [0, 2, 3]], y).predict(x[:, [0, 2, 3]])
        assert model.support.sum() == 3
        assert_near(greedy.predict(model, x), expected, 1e-4)
        assert model.losses[-1] == pytest.approx(np.mean((y - expected) ** 2), rel=1e-3)


def test_asking_for_more_than_the_rank_warns():
    x, y = regression()
    x[:, 2:] = x[:, :1]
    with pytest.warns(jaxdr.FitWarning, match="not unique"):
        model = greedy.fit(x, y, 3)
    assert_near(greedy.predict(model, x), LinearRegression().fit(x[:, :2], y).predict(x[:, :2]))


def test_wide_data_goes_forward_only_and_stops_at_an_exact_fit():
    x, _ = regression(n_rows=30, n_columns=100)
    model = greedy.fit(x, 3 * x[:, 70] + x[:, 9])
    assert model.order.tolist() == [70, 9]
    assert greedy.transform(greedy.fit(x, np.ones(30)), x).shape == (30, 0)
    with pytest.raises(ValueError, match="30 rows and 100 columns"):
        greedy.fit(x, x[:, 0], 2, direction="backward")


@pytest.mark.exhaustive
def test_one_compile_serves_searches_of_any_length_and_traced_ones_are_padded():
    x, y = regression(n_rows=200)
    short = greedy.fit(x, y, cv=3, tol=0.3)
    with compilations() as events:
        long = greedy.fit(x, y, cv=3, tol=0.02)
    assert not events
    assert len(short.order) < len(long.order)
    both = jax.vmap(lambda tol: greedy.fit(x, y, cv=3, tol=tol))(jnp.array([0.3, 0.02]))
    for order, coef, model in zip(both.order, both.coef, (short, long), strict=True):
        assert order.tolist() == model.order.tolist() + [-1] * (5 - len(model.order))
        assert_near(coef, model.coef)


def distance(wanted, x, y, mask):
    return jnp.abs(x @ mask - y).mean() + jnp.where(mask[1], wanted, 0)


def test_an_own_loss_is_minimised_and_its_nan_is_reported():
    x, _ = regression(correlation=0)
    y = x[:, 0] + x[:, 3]
    for direction in ("forward", "backward"):
        model = greedy.fit(x, y, loss=jax.tree_util.Partial(distance, 0.0), direction=direction)
        assert np.flatnonzero(model.support).tolist() == [0, 3]
    with pytest.raises(ValueError, match="without a model"):
        greedy.predict(model, x)
    with pytest.warns(jaxdr.FitWarning, match="passed over"):
        model = greedy.fit(x, y, 2, loss=jax.tree_util.Partial(distance, np.nan))
    assert sorted(model.order.tolist()) == [0, 3]
    with pytest.raises(ValueError, match="NaN or infinite for the best move"):
        greedy.fit(x, y, 5, loss=jax.tree_util.Partial(distance, np.nan))


def test_folds_are_scikit_learns_unless_shuffled_or_given():
    for seed in range(5):
        y = np.random.default_rng(seed).permutation(np.repeat([0, 1, 2], [9, 5, 17]))
        for loss, splitter in (("squared", KFold(4)), ("logistic", StratifiedKFold(4))):
            masks = folds_of(4, None, None, y, as_target(y, 31, loss, None)[0]).test
            for mask, (_, rows) in zip(masks, splitter.split(y, y), strict=True):
                np.testing.assert_array_equal(np.flatnonzero(mask), rows)
    target, _ = as_target(y, 31, "logistic", None)
    shuffled = np.asarray(folds_of(4, None, jax.random.key(0), y, target).test)
    assert (shuffled != masks).any() and (shuffled.sum(axis=0) == 1).all()
    assert np.ptp(shuffled @ np.eye(3)[y], axis=0).max() == 1
    np.testing.assert_array_equal(folds_of(y, None, None, y, target).test, np.eye(3)[y].T)


def test_no_argument_has_a_derivative():
    x, y = regression()

    def with_own_loss(wanted):
        return greedy.fit(x, y, 2, loss=jax.tree_util.Partial(distance, wanted)).losses[0]

    for call in (lambda shift: greedy.fit(x, y + shift, 2).intercept, with_own_loss):
        with pytest.raises(TypeError, match=r"greedy.fit has no derivative.*lasso"):
            jax.jvp(call, (0.0,), (1.0,))


def test_bad_arguments_name_their_cause():
    x, y = regression()
    own = jax.tree_util.Partial(distance, 0.0)
    for message, call in [
        (r"one value for each row \(60\)", lambda: greedy.fit(x, y[1:], 2)),
        (r"each of x's \(60\)", lambda: greedy.fit(x, y[1:], 2, loss=own)),
        ("only one class", lambda: greedy.fit(x, [True] * 60, 2, loss="logistic")),
        ("at most 5", lambda: greedy.fit(x, y, 6)),
        ("direction", lambda: greedy.fit(x, y, 2, direction="up")),
        ("Cross-validate inside", lambda: greedy.fit(x, y, 2, loss=own, cv=3)),
        ("one number", lambda: greedy.fit(x, y, 2, loss=lambda x, y, mask: x @ mask)),
        ("max_bytes", lambda: greedy.fit(x, y, 2, max_bytes=100)),
        ("Pass cv too", lambda: greedy.fit(x, y, 2, key=jax.random.key(0))),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
