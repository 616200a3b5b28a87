"""Rows of no weight, and scales at which squares underflow."""

import jax
import numpy as np
import pytest
from sklearn import linear_model, preprocessing

from jaxdr import FitWarning, classical_scaling, greedy, isomap, kmeans, lasso, pca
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
def test_a_row_of_no_weight_leaves_no_trace_in_k_means():
    x = np.where(WEIGHTS[:, None] > 0, X, 999999999)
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
