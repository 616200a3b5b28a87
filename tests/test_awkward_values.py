"""Rows of no weight, and scales at which squares underflow."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model, preprocessing

from jaxdr import (
    FitWarning,
    SparseRows,
    classical_scaling,
    estimators,
    greedy,
    isomap,
    kmeans,
    lasso,
    nmf,
    pca,
    quality,
    standardize,
)
from tests.selection.cases import regression

X, Y = regression(0)
WEIGHTS = np.float32(np.arange(60) % 30 != 0)


@pytest.mark.xdist_group("lasso")
@pytest.mark.parametrize("mark", [999999999, -1e30])
def test_a_row_of_no_weight_leaves_no_trace_in_the_lasso(mark):
    x, y, kept = X.copy(), Y.copy(), WEIGHTS > 0
    x[0, 0] = y[30] = mark
    scaler = preprocessing.StandardScaler().fit(np.float64(X[kept]))
    peer = linear_model.Lasso(0.1, tol=1e-10).fit(scaler.transform(np.float64(X[kept])), Y[kept])
    model = lasso.fit(x, y, 0.1, sample_weight=WEIGHTS, standardize=True)
    np.testing.assert_allclose(model.coef, peer.coef_ / scaler.scale_, atol=1e-4)


@pytest.mark.xdist_group("kmeans")
@pytest.mark.parametrize("mark", [999999999, 1e30])
def test_a_row_of_no_weight_leaves_no_trace_in_k_means(mark):
    x = np.where(WEIGHTS[:, None] > 0, X, mark)
    clean, marked = (
        kmeans.fit(rows, 3, key=jax.random.key(0), sample_weight=WEIGHTS) for rows in (X, x)
    )
    assert clean.n_iter > 1
    np.testing.assert_allclose(marked.centers, clean.centers, rtol=1e-5)


FITS = {
    "kmeans": lambda scale: kmeans.fit(X * scale, 3, key=jax.random.key(0)).labels,
    "pca": lambda scale: pca.fit(X * scale).embedding / scale,
    "classical_scaling": lambda scale: (
        classical_scaling.fit(X * scale, metric="manhattan").embedding / scale
    ),
    "isomap": lambda scale: isomap.fit(X * scale, n_neighbors=6).embedding / scale,
    "greedy": lambda scale: greedy.fit(X, Y * scale, 3).order,
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in FITS]
)
def test_a_sum_of_squares_that_float32_cannot_hold_is_flagged(name):
    with pytest.warns(FitWarning, match="underflow"):
        tiny = FITS[name](np.float32(2.0**-80))
    np.testing.assert_allclose(tiny, FITS[name](1), atol=1e-2)


@pytest.mark.xdist_group("kmeans")
def test_a_loss_is_kept_whose_terms_underflow():
    tiny, plain = (kmeans.fit(X * scale, 3, key=jax.random.key(0)).loss for scale in (2.0**-69, 1))
    np.testing.assert_allclose(float(tiny) * 2.0**138, plain, rtol=1e-5)


def test_a_mask_follows_its_frames_columns():
    rng = np.random.default_rng(0)
    frame, mask = pd.DataFrame(rng.random((30, 5)), columns=[*"abcde"]), rng.random((30, 5)) < 0.8
    model = nmf.fit(frame, 2)
    turned = nmf.transform(model, frame.iloc[:, ::-1], mask=mask[:, ::-1])
    np.testing.assert_array_equal(turned, nmf.transform(model, frame, mask=mask))


def test_a_masked_label_is_missing():
    labels = np.ma.masked_array([0, 0, 1, 1], [0, 1, 0, 0])
    with pytest.raises(ValueError, match="missing values in rows 1"):
        quality.adjusted_rand_index(labels, [0, 0, 1, 1])


def test_repeated_true_entries_count_once():
    matrix = sp.coo_array((np.ones(4, bool), ([0, 0, 0, 1], [0, 0, 1, 1])), shape=(2, 2))
    np.testing.assert_array_equal(SparseRows.from_scipy(matrix).todense(), matrix.toarray())


def test_pandas_na_in_an_array_of_objects_is_missing():
    x = np.array([[1.0, 2], [pd.NA, 4], [3, 6]], object)
    assert estimators.StandardScaler(fill_missing=True).fit_transform(x)[1, 0] == 0
    with pytest.raises(ValueError, match="NaN"):
        estimators.PCA(1).fit(x)


def test_a_sparse_frame_that_fills_with_nan_is_refused_by_its_fill_value():
    frame = pd.DataFrame({"a": pd.arrays.SparseArray([1.0, np.nan, 2.0]), "b": [1, 2, 4]})
    for fit in (pca.fit, standardize.fit, estimators.PCA(1).fit):
        with pytest.raises(ValueError, match=r"'a'.*fill value NaN"):
            fit(frame)
