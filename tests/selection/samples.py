"""Data of a few fixed shapes, so that the tests share their compiled code."""

import numpy as np

from jaxdr._core import checks
from jaxdr.selection._folds import as_folds

N_ROWS, N_COLUMNS = 60, 5


def regression(seed=0, correlation=0.5, n_rows=N_ROWS, n_columns=N_COLUMNS):
    rng = np.random.default_rng(seed)
    common, own = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, n_columns))
    x = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    y = x[:, :4] @ [1.0, 0, -2, 0.5] + 3 + rng.normal(size=n_rows) / 2
    return np.float32(x), np.float32(y)


def classification(n_classes, seed=0, **shape):
    x, y = regression(seed, **shape)
    noisy = y + np.random.default_rng(seed + 100).logistic(size=len(y))
    return x, np.digitize(noisy, np.quantile(noisy, [0.4, 0.75][: n_classes - 1]))


def assert_near(got, expected, tolerance=1e-3):
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def folds_of(cv, groups, key, x, target):
    inputs = checks.Inputs()
    return as_folds(inputs, cv, groups, key, inputs.as_data(x), target)
