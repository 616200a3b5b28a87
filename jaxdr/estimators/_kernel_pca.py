"""The estimator of `kernel_pca`, and scikit-learn's kernels in jaxdr's terms."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from jaxdr import kernel_pca, toolkit
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.settings import as_choice
from jaxdr._core.checks.sparse_input import as_scipy, is_sparse
from jaxdr._core.ops.linalg.gram import LOW_RANK
from jaxdr._core.runtime.memory import DEFAULT_MAX_BYTES
from jaxdr.estimators._base import (
    Embedder,
    RandomStateLike,
    WithProgress,
    lazy,
    own_copy,
    settings,
    unwarned,
)
from jaxdr.estimators._precision import with_floats

_NAMES = "linear", "poly", "polynomial", "rbf", "laplacian", "sigmoid", "cosine", "precomputed"


def kernel_from(
    kernel: Any, gamma: float, degree: float = 3, coef0: float = 1, params: dict | None = None
) -> dict[str, Any]:
    """The arguments of `toolkit.kernel_matrix`, for a kernel that is given as in scikit-learn."""
    if callable(kernel):
        return {"kernel": Partial(kernel, **params or {})}
    match as_choice(kernel, "kernel", _NAMES):
        case "rbf":
            return {"kernel": "gaussian", "sigma": (2 * gamma) ** -0.5}
        case "laplacian":
            return {"kernel": Partial(_laplacian, float(gamma))}
        case "sigmoid":
            return {"kernel": Partial(_sigmoid, float(gamma), float(coef0))}
        case "poly" | "polynomial":
            return {"kernel": Partial(_polynomial(degree), float(gamma), float(coef0))}
    return {"kernel": kernel}


def _laplacian(gamma: float, a: Array, b: Array) -> Array:
    return jnp.exp(-gamma * jnp.abs(a - b).sum())


def _sigmoid(gamma: float, coef0: float, a: Array, b: Array) -> Array:
    return jnp.tanh(gamma * a @ b + coef0)


@functools.cache
def _polynomial(degree: float) -> Callable[..., Array]:
    """One function for each degree, so that a second fit compiles nothing."""
    return lambda gamma, coef0, a, b: (gamma * a @ b + coef0) ** degree


def densified(x: Any) -> Any:
    """For a method whose n x n matrix outweighs the zeros."""
    return as_scipy(x, "X").toarray() if is_sparse(x) else x


@settings
class KernelPCA(Embedder, WithProgress):
    """scikit-learn's `KernelPCA`, by `kernel_pca.fit`. A kernel that is a function is JAX's."""

    n_components: int | None = None
    _: KW_ONLY
    kernel: str | Callable[..., Array] = "linear"
    gamma: float | None = None
    degree: float = 3
    coef0: float = 1
    kernel_params: dict | None = None
    alpha: float = 1.0
    fit_inverse_transform: bool = False
    eigen_solver: str = "auto"
    tol: float = 0
    max_iter: int | None = None
    iterated_power: int | str = "auto"
    remove_zero_eig: bool = False
    random_state: RandomStateLike = None
    copy_X: bool = True
    n_jobs: int | None = None
    n_landmarks: int | None = None
    max_bytes: float = DEFAULT_MAX_BYTES

    _method = kernel_pca
    _takes_sparse = True
    _followed: ClassVar = {"eigenvalues_": None, "eigenvectors_": None}
    _fixed: ClassVar = {"X_fit_": "Fit those rows.", "gamma_": "Set gamma, and fit again."}

    @lazy
    def X_fit_(self) -> np.ndarray:
        """The training rows."""
        return self._fit_X.copy()

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The coordinates of new rows."""
        return _with_width(self._apply(kernel_pca.transform, X), self._n_features_out)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Rows for these coordinates, by the kernel ridge regression that `fit` has learned."""
        check_is_fitted(self)
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError("The inverse was not learned. Pass fit_inverse_transform=True.")
        if "gamma_" in self._edits():
            raise self._cannot_follow("gamma_", self._fixed["gamma_"])
        kernel = toolkit.kernel_matrix(X, self.X_transformed_fit_, **self._kernel)
        return np.asarray(kernel) @ self.dual_coef_

    def _rows(self, X: ArrayLike, *, reset: bool) -> Any:
        return densified(super()._rows(X, reset=reset))

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
        self.gamma_ = 1 / x.shape[1] if self.gamma is None else self.gamma
        self._kernel = kernel_from(
            self.kernel, self.gamma_, self.degree, self.coef0, self.kernel_params
        )
        most = (self.n_landmarks or len(x)) - 1  # centring leaves no more
        d = most if self.n_components is None else min(self.n_components, most)
        own = {name: given[name] for name in ("n_landmarks", "max_bytes", "progress")}
        drops_zeros = self.remove_zero_eig or self.n_components is None
        with unwarned(*[LOW_RANK] * drops_zeros):
            model = kernel_pca.fit(x, d, **self._kernel, **own)
        self._width = int(model.rank) if drops_zeros else min(self.n_components or 0, len(x))
        self._fit_X = own_copy(x)
        return model

    def _set_attributes(self, model: Any) -> None:
        self.embedding_ = y = _with_width(model.embedding, self._width)
        self.eigenvalues_ = values = _with_width(np.asarray(model.eigenvalues)[None], self._width)[
            0
        ]
        self.eigenvectors_ = y / np.sqrt(np.where(values > 0, values, 1))
        self.__dict__.pop("dual_coef_", None)
        if self.fit_inverse_transform:
            gram = np.float64(toolkit.kernel_matrix(y, **self._kernel)) + self.alpha * np.eye(
                len(y)
            )
            self.dual_coef_ = np.linalg.solve(gram, np.asarray(self._fit_X, float))
            self.X_transformed_fit_ = y.copy()

    def _edited(self, model: Any, edits: set[str]) -> Any:
        if len(model._landmarks) < len(model.embedding):
            raise self._cannot_follow(" and ".join(sorted(edits)), "Fit without n_landmarks.")
        vectors = self._values("eigenvectors_", len(model.embedding), None)
        values = self._values("eigenvalues_", vectors.shape[1])
        if values.min() < 0:
            raise self._cannot_follow("eigenvalues_", "They must not be negative.")
        roots = np.sqrt(values)
        weights = np.divide(vectors, roots, out=np.zeros(vectors.shape), where=roots > 0)
        model = with_floats(model, embedding=vectors * roots, eigenvalues=values)
        # Centred weights stand for the centring of each new row's kernel values.
        projection = with_floats(model._projection, weights=weights - weights.mean(axis=0))
        return replace(model, _projection=projection, rank=np.int32((values > 0).sum()))

    @property
    def _n_features_out(self) -> int:
        return np.shape(self.eigenvectors_)[1]


def _with_width(columns: ArrayLike, width: int) -> np.ndarray:
    kept = np.asarray(columns)[:, :width]
    return np.pad(kept, ((0, 0), (0, width - kept.shape[1])))
