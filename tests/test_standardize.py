import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import RobustScaler, StandardScaler

from jaxdr import FitWarning, standardize


def awkward_columns():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(1000, 4))
    return np.float32(np.c_[normal * [1, 1e-9, 1e30, 1] + [0, 0, 0, 1e4], np.full(1000, 0.7)])


def test_every_column_gets_deviation_one_and_a_constant_one_zero():
    x = awkward_columns()
    model = standardize.fit(x)
    np.testing.assert_allclose(model.data, StandardScaler().fit_transform(np.float64(x)), atol=1e-3)
    assert not model.data[:, 4].any()
    restored = standardize.inverse_transform(model, standardize.transform(model, x))
    np.testing.assert_allclose(
        restored / model.scale[None], x / model.scale[None], rtol=1e-6, atol=1e-6
    )


def test_robust_scaling_matches_scikit_learn():
    x = awkward_columns()
    expected = RobustScaler().fit_transform(np.float64(x))
    np.testing.assert_allclose(standardize.fit(x, robust=True).data, expected, atol=5e-3)


def test_a_long_column_keeps_its_mean():
    x = np.float32(100 + np.random.default_rng(0).random((2_000_000, 1)))
    np.testing.assert_allclose(standardize.fit(x).center, np.float64(x).mean(), rtol=1e-7)


def test_gaps_take_the_training_median():
    table = pd.DataFrame({"a": [1, 2, None, 9], "b": pd.array([4, None, 0, 1], "Int64")})
    model = standardize.fit(table, fill_missing=True)
    filled = np.array([[1, 4], [2, 1], [2, 0], [9, 1]])
    np.testing.assert_allclose(model.data, StandardScaler().fit_transform(filled), atol=1e-6)
    new = standardize.transform(model, [[np.nan, np.nan]])
    np.testing.assert_allclose(standardize.inverse_transform(model, new), [[2, 1]], atol=1e-6)
    with pytest.warns(FitWarning, match="no values"):
        assert not standardize.fit(table.assign(a=np.nan), fill_missing=True).data[:, 0].any()
