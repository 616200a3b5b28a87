import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, model_selection

import jaxdr
from jaxdr.selection import lasso
from tests.method import exhaustive
from tests.selection.samples import assert_near, classification, regression


def peer(x, y, alpha, **more):
    model = linear_model.Lasso(alpha, tol=1e-10, max_iter=10**6)
    return model.fit(np.float64(x), np.float64(y), **more)


def logistic_peer(x, y, alpha):
    model = linear_model.LogisticRegression(
        C=1 / (alpha * len(x)), l1_ratio=1, solver="saga", tol=1e-9, max_iter=10**5, random_state=0
    )
    return model.fit(np.float64(x), y)


def assert_optimal(x, y, alpha, coef, intercept, tolerance=2e-3):
    """The Karush-Kuhn-Tucker conditions, in float64."""
    x, coef = np.float64(x), np.float64(coef)
    residual = y - x @ coef - float(intercept)
    pull = (x - x.mean(axis=0)).T @ residual / len(x) / alpha
    assert abs(residual.mean()) < 1e-4 * np.std(y)
    assert abs(pull).max() < 1 + tolerance
    np.testing.assert_allclose(pull[coef != 0], np.sign(coef[coef != 0]), atol=tolerance)


@pytest.mark.parametrize("correlation", [0, 0.9, 0.999])
@pytest.mark.parametrize("scales", [1, [1e3, 1, 1e-1, 30, 1e-3]])
def test_coefficients_and_zeros_match_scikit_learn(correlation, scales):
    for seed, alpha in enumerate([0.3, 0.01, 1e-4]):
        x, y = regression(seed, correlation)
        x = np.float32((x + 10) * scales)
        model, expected = lasso.fit(x, y, alpha), peer(x, y, alpha)
        assert_near(np.array(model.coef) * scales, expected.coef_ * scales)
        np.testing.assert_array_equal(model.support, expected.coef_ != 0)
        assert_near(lasso.predict(model, x), expected.predict(np.float64(x)), 1e-4)


def test_a_constant_column_stays_out():
    x, is_used = np.ones((60, 5)), np.arange(60) < 50
    x[:50, :2], x[50:, 3] = np.random.default_rng(0).normal(size=(50, 2)), 9
    model = lasso.fit(x, 2 * x[:, 0] + 1, 0.1, sample_weight=is_used)
    np.testing.assert_allclose(model.coef, [1.883648, 0, 0, 0, 0], rtol=1e-5)
    model = lasso.fit(x, np.zeros(60), 0.1)
    assert not model.coef.any() and model.intercept == 0


@pytest.mark.parametrize("alpha", [0.1, 0])
def test_duplicate_and_collinear_columns_give_the_one_prediction(alpha):
    x, y = regression()
    x[:, 1], x[:, 4] = x[:, 0], x[:, 0] - x[:, 2]
    expected = peer(x, y, alpha) if alpha else linear_model.LinearRegression().fit(x[:, 1:4], y)
    model = lasso.fit(x, y, alpha)
    assert_near(lasso.predict(model, x), expected.predict(x if alpha else x[:, 1:4]), 1e-4)
    assert abs(model.coef).max() < 5 and not model.support[1]


@pytest.mark.parametrize("size", [1e-15, 1e15])
def test_units_and_row_order_change_only_what_they_should(size):
    x, y = regression()
    moved = lasso.fit(np.float32(x[::-1] * size), 5 * y[::-1] + 100, 0.5 * size)
    assert_near(np.float64(moved.coef) * size / 5, peer(x, y, 0.1).coef_)


def test_the_duality_gap_bounds_the_distance_from_the_minimum():
    x, y = regression(correlation=0.9)

    def objective(coef, intercept):
        return np.mean((y - np.float64(x) @ coef - intercept) ** 2) / 2 + 0.4 * abs(coef).sum()

    best, loose = peer(x, y, 0.4), lasso.fit(x, y, 0.4, tol=0.9)
    excess = objective(loose.coef, loose.intercept) - objective(best.coef_, best.intercept_)
    assert 1e-3 < excess <= loose.duality_gap <= 0.9 * y.var() / 2


def test_weights_match_scikit_learn_and_are_checked():
    x, y = regression()
    weights = np.arange(60) % 4
    expected = peer(x, y, 0.1, sample_weight=weights).coef_
    assert_near(lasso.fit(x, y, 0.1, sample_weight=weights).coef, expected)
    for bad in (weights - 1, 0 * weights):
        with pytest.raises(ValueError, match="sample_weight has a negative entry, or is all zeros"):
            lasso.fit(x, y, 0.1, sample_weight=bad)


def test_standardize_chooses_on_unit_columns_and_refit_is_least_squares_on_them():
    x, y = regression()
    x *= np.float32([1e-3, 100, 1, 5, 1])
    model = lasso.fit(x, y, 0.1, standardize=True, refit=True)
    chosen = peer(x / x.std(axis=0), y, 0.1).coef_ != 0
    np.testing.assert_array_equal(model.support, chosen)
    np.testing.assert_array_equal(lasso.transform(model, x), x[:, chosen])
    expected = linear_model.LinearRegression(tol=0).fit(np.float64(x[:, chosen]), y)
    np.testing.assert_allclose(model.coef[chosen], expected.coef_, rtol=1e-4)
    assert not model.coef[~chosen].any()


@pytest.mark.parametrize("copies", [1, *exhaustive(8)])
@pytest.mark.tuned
@pytest.mark.exhaustive
def test_a_wide_path_is_optimal_throughout(copies):
    x, y = regression(n_rows=110, n_columns=400 // copies)
    x = np.tile(x, copies)
    path = lasso.path(x, y, 12, min_ratio=1e-3)
    assert not path.support[0].any() and path.support[1].any()
    for fit in zip(path.alphas, path.coef, path.intercept, strict=True):
        assert_optimal(x, y, *fit, tolerance=1e-2)


def test_cross_validation_matches_scikit_learn_in_any_order_of_alphas():
    x, y = regression()
    alphas = np.geomspace(1e-3, 1, 10)
    result = lasso.cross_validate(x, y, alphas, cv=4)
    expected = linear_model.LassoCV(alphas=alphas, cv=4, tol=1e-12).fit(np.float64(x), y)
    errors = expected.mse_path_[::-1]
    assert_near(result.fold_losses, errors.T, 1e-4)
    assert result.alpha_min == pytest.approx(expected.alpha_)
    best = errors[errors.mean(axis=1).argmin()]
    within = errors.mean(axis=1) <= best.mean() + best.std(ddof=1) / 2
    assert result.alpha_min < result.alpha_1se == pytest.approx(alphas[within].max())
    assert_near(result.path.coef, [peer(x, y, alpha).coef_ for alpha in alphas])


@pytest.mark.exhaustive
def test_logistic_cross_validation_is_stratified_and_names_a_rare_class():
    x, y = classification(2)
    result = lasso.cross_validate(x, y, [0.03], cv=3, loss="logistic")
    folds = model_selection.StratifiedKFold(3).split(x, y)
    expected = [
        -logistic_peer(x[a], y[a], 0.03).predict_log_proba(x[b])[np.arange(20), y[b]].mean()
        for a, b in folds
    ]
    assert_near(result.fold_losses[:, 0], expected)
    with pytest.warns(jaxdr.FitWarning, match="one fold"):
        lasso.cross_validate(x, (np.arange(60) == 0) * 1, [0.03], cv=3, loss="logistic")


@pytest.mark.parametrize("labels", [[-7, 2**40], [False, True], [0.0, 1.0], ["a", "b$", "c"]])
def test_classes_match_scikit_learn_and_come_back_as_given(labels):
    x, codes = classification(len(labels))
    y = np.array(labels)[codes]
    model, expected = lasso.fit(x, pd.Series(y), 0.03, loss="logistic"), logistic_peer(x, y, 0.03)
    assert_near(model.coef, expected.coef_.squeeze())
    assert_near(lasso.predict_proba(model, x), expected.predict_proba(x))
    np.testing.assert_array_equal(lasso.predict(model, x), expected.predict(x))
    assert lasso.predict(model, x).dtype.kind == y.dtype.kind
    assert model.classes.tolist() == labels
    if labels[0]:
        with pytest.raises(TypeError, match="Use predict_proba"):
            jax.eval_shape(lasso.predict, model, x)


@pytest.mark.exhaustive
def test_traced_labels_need_the_right_number_of_classes():
    x, y = classification(2)
    batch = np.stack([5 * y - 1, 0 * y, np.arange(60) % 3])
    models = jax.vmap(lambda y: lasso.fit(x, y, 0.03, loss="logistic"))(batch)
    assert models.status.wrong_classes.tolist() == [False, True, True]
    predicted = jax.vmap(lasso.predict, (0, None))(models, x)[0]
    np.testing.assert_array_equal(predicted, logistic_peer(x, batch[0], 0.03).predict(x))


def test_separable_classes_have_a_penalised_optimum_only():
    x, _ = regression()
    y = x[:, 0] > 0
    assert_near(lasso.fit(x, y, 0.01, loss="logistic").coef, logistic_peer(x, y, 0.01).coef_[0])
    with pytest.warns(jaxdr.FitWarning, match="separate a class"):
        model = lasso.fit(x, y, 0, loss="logistic")
    np.testing.assert_array_equal(lasso.predict(model, x), y)
    with pytest.warns(jaxdr.FitWarning, match="before it converged"):
        lasso.fit(x, y, 0.01, loss="logistic", max_iter=1)


def test_vmap_over_alpha_equals_a_loop_and_flags_a_negative_one():
    x, y = regression()
    models = jax.vmap(lambda alpha: lasso.fit(x, y, alpha))(jnp.array([0.3, 0.01, -1]))
    assert_near(models.coef[:2], [peer(x, y, alpha).coef_ for alpha in (0.3, 0.01)])
    assert np.isnan(models.coef[2]).all()
    with pytest.raises(ValueError, match=r"members 2 .* alpha is out of range"):
        jaxdr.check(models)


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [(0, {}), pytest.param(3, {"standardize": True}, marks=pytest.mark.exhaustive)],
)
def test_derivatives_match_finite_differences_in_both_modes(n_classes, settings):
    x, y = classification(n_classes) if n_classes else regression()
    rng = np.random.default_rng(0)
    point = {"x": np.float64(x), "alpha": np.float64(0.05), "sample_weight": 1 + rng.random(60)}
    fixed = {"y": y, "loss": "logistic"} if n_classes else {}
    point |= {} if n_classes else {"y": np.float64(y)}
    # One direction for each argument, so that no error can hide behind another's size.
    directions = {
        name: np.multiply.outer(row, rng.normal(size=np.shape(value)))
        for row, (name, value) in zip(np.eye(len(point)), point.items(), strict=True)
    }

    def summary(arguments):
        model = lasso.fit(**arguments, **fixed, **settings, tol=1e-14)
        return jnp.sin(model.coef + 1).sum() + jnp.cos(model.intercept).sum()

    @jax.jit
    def derivatives(point):
        value, linear = jax.linearize(summary, point)
        return value, jax.vmap(linear)(directions), jax.linear_transpose(linear, point)(1.0)[0]

    with jax.enable_x64():
        _, forward, gradient = derivatives(point)
        for i, name in enumerate(point):
            step = 1e-5 * directions[name][i]
            up, down = (derivatives(point | {name: point[name] + s})[0] for s in (step, -step))
            expected = pytest.approx(float(up - down) / 2e-5, rel=1e-5, abs=1e-9)
            assert float(forward[i]) == expected
            assert float(jnp.vdot(gradient[name], directions[name][i])) == expected


@pytest.mark.exhaustive
def test_float32_gradients_batch_and_stay_finite_on_rank_deficient_data():
    x, y = regression()
    twins = x.copy()
    twins[:, 1], twins[:, 4] = x[:, 0], 7
    twins[1] = twins[0]

    def total(x, alpha):
        return lasso.fit(x, y, alpha).coef.sum()

    in_x, in_alpha = jax.jit(jax.vmap(jax.grad(total, (0, 1)), (0, None)))(
        np.stack([x, twins]), 0.1
    )
    assert np.isfinite(in_x).all() and in_x[1].any()
    for data, got in zip((x, twins), in_alpha, strict=True):
        expected = (peer(data, y, 0.101).coef_ - peer(data, y, 0.099).coef_).sum() / 0.002
        assert got == pytest.approx(expected, rel=1e-3)


def test_bad_arguments_name_their_cause():
    x, y = regression()
    for error, message, call in [
        (ValueError, r"one value for each row \(60\)", lambda: lasso.fit(x, y[1:], 0.1)),
        (ValueError, "only one class, 'a'", lambda: lasso.fit(x, ["a"] * 60, 1, loss="logistic")),
        (ValueError, "loss='squared'", lambda: lasso.fit(x, y, 0.1, loss="logistic")),
        (TypeError, "loss='logistic'", lambda: lasso.fit(x, ["a", "b"] * 30, 0.1)),
        (ValueError, "alpha must be at least 0", lambda: lasso.fit(x, y, -1)),
        (ValueError, "alphas must be at least 0", lambda: lasso.path(x, y, [1, -1])),
        (ValueError, "cv must be at most 60", lambda: lasso.cross_validate(x, y, cv=61)),
        (ValueError, "overflow", lambda: lasso.fit(x * 1e-30, y * 1e30, 0)),
        (ValueError, "logistic", lambda: lasso.predict_proba(lasso.fit(x, y, 1), x)),
        (TypeError, "width", lambda: jax.eval_shape(lasso.transform, lasso.fit(x, y, 1), x)),
    ]:
        with pytest.raises(error, match=message):
            call()
