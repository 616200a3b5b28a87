"""The estimator of non-negative matrix factorisation."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from jax import Array
from sklearn.utils import Tags

from jaxdr import nmf
from jaxdr._core.checks.frames import is_frame
from jaxdr._core.checks.inputs import ArrayLike, as_host_matrix
from jaxdr._core.checks.sparse_input import as_scipy, is_sparse
from jaxdr._core.values.status import all_clear
from jaxdr.embedding.nmf._records import Terms
from jaxdr.estimators._base import Embedder, Invertible, Iterative, given_only, on_host, settings
from jaxdr.estimators._precision import with_floats

_LOSSES: dict[str | float, Any] = {
    "frobenius": "squared",
    2: "squared",
    "kullback-leibler": "kl",
    1: "kl",
}


@settings
class NMF(Embedder, Invertible, Iterative):
    """scikit-learn's `NMF`, by `nmf.fit`. `fit` and `transform` also take its `mask`."""

    n_components: int | str | None = "auto"
    _: KW_ONLY
    init: str | None = None
    solver: str = "cd"
    beta_loss: str | float = "frobenius"
    tol: float = 1e-4
    max_iter: int = 200
    alpha_W: float = 0.0
    alpha_H: float | str = "same"
    l1_ratio: float = 0.0
    verbose: int = 0
    shuffle: bool = False
    l1: float = 0.0
    l2: float = 0.0

    _method = nmf
    _takes_sparse = True
    _min_rows = 1
    _solver_only = "solver", "shuffle"
    _attributes: ClassVar = {"components_": "components", "loss_": "loss", "n_iter_": "n_iter"}
    _followed: ClassVar = {"components_": "components"}
    _stands_for_fit = "components_"

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        W: ArrayLike | None = None,
        H: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> Self:
        """Fit the entries of `X` where `mask` is true. `W` and `H` are for `init="custom"`."""
        self.fit_transform(X, **given_only(W=W, H=H, mask=mask))
        return self

    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        W: ArrayLike | None = None,
        H: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> np.ndarray:
        """Fit, and return W."""
        return on_host(self._fit(X, W=W, H=H, mask=mask).embedding_)

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        del given["beta_loss"]
        if given.pop("alpha_H") not in ("same", given.pop("alpha_W")):
            raise self._refusal("alpha_H", 'Both factors have one penalty: use "same".')
        start, k = (given.pop("W"), given.pop("H")), self.n_components
        if (self.init == "custom") != all(each is not None for each in start):
            raise ValueError(
                'init="custom" and the arguments W and H go together. Pass all or none.'
            )
        k = len(start[1]) if k == "auto" and self.init == "custom" else k
        k = x.shape[1] if k in ("auto", None) else k
        init = self.init or ("nndsvd" if k <= min(x.shape) else "random")
        starts = {"custom": start, "nndsvda": "nndsvd", "nndsvdar": "nndsvd"}
        is_squared, share = self._loss() == "squared", given.pop("l1_ratio")
        # The module's penalties follow the data's scale, and scikit-learn's do not.
        size = _root_mean_square(x, given["mask"]) if self.alpha_W or self.l1 or self.l2 else 1.0
        units = size**0.5 * size**is_squared, size**is_squared
        l1, l2 = (
            self.l1 + self.alpha_W * share / units[0],
            self.l2 + self.alpha_W * (1 - share) / units[1],
        )
        given |= {"n_components": k, "init": starts.get(init, init), "l1": l1, "l2": l2}
        model = nmf.fit(x, loss=self._loss(), **given)
        known = 1 if given["mask"] is None else np.mean(np.asarray(given["mask"], float))
        penalty = (
            sum(
                count
                * (
                    l1 * units[0] * part.sum(dtype=float)
                    + l2 * units[1] / 2 * np.square(part, dtype=float).sum()
                )
                for count, part in zip(
                    x.shape[::-1], map(np.asarray, (model.embedding, model.components)), strict=True
                )
            )
            if l1 or l2
            else 0
        )
        self.n_components_ = k
        self.reconstruction_err_ = max(2 * (float(model.loss) - known * penalty), 0) ** 0.5
        return model

    def _loss(self) -> Any:
        if self.beta_loss not in _LOSSES:
            raise self._refusal("beta_loss", 'Use "frobenius" or "kullback-leibler".')
        return _LOSSES[self.beta_loss]

    def _edited(self, model: Any, edits: set[str]) -> Any:
        parts = self._values("components_", None, self._n_inputs)
        if parts.min() < 0:
            raise self._cannot_follow("components_", "Its values must not be negative.")
        return with_floats(model, components=parts, embedding=np.zeros((0, len(parts))))

    def _blank_model(self, dtype: np.dtype) -> Any:
        if self.l1 or self.l2:
            raise self._cannot_follow("components_", "l1 and l2 need a fit. Use alpha_W.")
        parts, number = self._values("components_", None, None), dtype.type
        root = np.ldexp(1.0, np.frexp(parts.max())[1])  # of the unit that rows are divided by
        is_squared, weight = self._loss() == "squared", self.alpha_W * parts.shape[1]
        l1, l2 = weight * self.l1_ratio / root, weight * (1 - self.l1_ratio)
        l1, l2 = (number(each / root ** (2 * is_squared)) for each in (l1, l2))
        fields: dict[str, Any] = dict.fromkeys(("embedding", "components"), np.zeros((0, 0), dtype))
        fields |= {"loss": number(np.nan), "n_iter": np.int32(0), "converged": np.True_}
        terms = Terms(number(root**2), l1, l2, is_squared)
        return nmf.NMF(**fields, status=all_clear(), _terms=terms)

    def transform(self, X: ArrayLike, mask: ArrayLike | None = None) -> Any:
        """The amounts of the parts in new rows, or in their entries where `mask` is true."""

        def transform(model: nmf.NMF, rows: ArrayLike) -> Array:
            # A mask lies over a frame's columns in the order in which they came.
            return nmf.transform(model, X if is_frame(X) else rows, mask=mask)

        return self._apply(transform, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _root_mean_square(x: Any, mask: ArrayLike | None) -> float:
    if is_sparse(x) and mask is None:
        return float(as_scipy(x, "X").astype(float).power(2).mean()) ** 0.5 or 1.0
    values = (
        as_scipy(x, "X").toarray() if is_sparse(x) else as_host_matrix(x, "X", allow_missing=True)
    )
    is_known = True if mask is None else np.asarray(mask, bool)
    return float(np.square(np.asarray(values, float)).mean(where=is_known)) ** 0.5 or 1.0
