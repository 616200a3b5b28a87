"""What the selectors' models share: applying them to new rows."""

import functools
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, Flag, Named, checks, compiled, is_sparse, record, sparse
from jaxdr.selection._linear import probabilities
from jaxdr.selection._target import Classes

SEPARABLE = Flag(
    "separable",
    "The chosen features separate a class perfectly, so the unpenalised logistic model has no "
    "finite optimum. Its predicted labels hold, but the size of its coefficients is arbitrary and "
    "its probabilities are too sure. For those, use lasso.fit with alpha above 0 and no refit.",
)
OUT_OF_RANGE = Flag(
    "overflow",
    "The values of x or y are so large or so small that the coefficients or the losses overflow. "
    "Rescale them, for example with standardize.fit.",
    fatal=True,
)


@record
class Selection(Named):
    """Chosen columns, and a linear model on them."""

    support: Array
    coef: Array
    intercept: Array
    _classes: Classes | None

    @property
    def classes(self) -> Any:
        """The sorted class labels, or None for regression."""
        return None if self._classes is None else self._classes.labels

    @property
    def selected(self) -> tuple[Hashable, ...]:
        """The names of the selected columns, or their indices if they have no names."""
        names = self.feature_names or range(self._n_columns)
        return tuple(names[column] for column in _chosen(self))

    def _shown(self, fields: list[str]) -> list[str]:
        is_readable = checks.is_concrete(self.support) and np.ndim(self.support) == 1
        return super()._shown(fields) + ["selected"] * bool(self.feature_names and is_readable)

    @property
    def _n_columns(self) -> int:
        return len(self.support)


@checks.layer
def transform(model: Selection, x: ArrayLike) -> Any:
    """The chosen columns of `x`, in their original order: (m, D) to (m, number chosen).

    Whole numbers keep their values: where a JAX array could not hold them, as for long
    identifiers, the result is a NumPy array. Sparse rows stay sparse. The width depends on the
    model's values, so the model cannot be traced; `x` can.
    """
    inputs = checks.Inputs(model, Selection)
    return inputs.result(_chosen_columns(inputs, model, inputs.by_name(x)))


def _chosen_columns(inputs: checks.Inputs, model: Selection, x: ArrayLike) -> Any:
    chosen, width = _chosen(model), model._n_columns
    if is_sparse(x):
        return sparse.at_columns(checks.as_sparse(x, "x", width), chosen)
    rows = checks.as_matrix(x, n_columns=width)
    if isinstance(x, Array):
        rows = x if x.dtype.kind in "iu" else rows
    elif checks.is_concrete(x) and (whole := _with_whole_numbers(x, chosen)) is not None:
        return whole
    elif getattr(x, "dtype", None) != rows.dtype:
        rows = checks.as_matrix(x)  # judged as a data set is, since it is handed on
    return inputs.in_blocks(functools.partial(_columns, chosen), rows)


@checks.layer
def predict(model: Selection, x: ArrayLike) -> Any:
    """The prediction for each row of `x`: `x·coef + intercept`, or the likeliest class's label.

    Labels that JAX cannot hold, such as strings, come back as a NumPy array, and not under a trace.
    """
    inputs = checks.Inputs(model, Selection)
    x = inputs.new_rows(x, model._n_columns, sparse=True)
    apply = _scores if model._classes is None else _probabilities
    values = inputs.in_blocks(functools.partial(apply, *_line(model)), x)
    return inputs.result(
        values if model._classes is None else model._classes.of_rows(inputs, values)
    )


@checks.layer
def predict_proba(model: Selection, x: ArrayLike) -> Array:
    """The probability of each of `model.classes`, for each row of `x`: (m, D) to (m, K)."""
    inputs = checks.Inputs(model, Selection)
    x = inputs.new_rows(x, model._n_columns, sparse=True)
    if model._classes is None:
        raise ValueError("predict_proba needs a model that was fitted with loss='logistic'.")
    return inputs.result(inputs.in_blocks(functools.partial(_probabilities, *_line(model)), x))


def _chosen(model: Selection) -> np.ndarray:
    if not checks.is_concrete(model.support):
        raise TypeError(
            "The output's width depends on the model's values, so the model cannot be "
            "traced. Use x * model.support, which keeps the shape, or predict."
        )
    if np.ndim(model.support) != 1:
        raise ValueError("model is a batch of models. Pick one with jax.tree.map first.")
    return np.flatnonzero(model.support).astype(np.int32)


def _with_whole_numbers(x: ArrayLike, chosen: np.ndarray) -> Any:
    """The chosen columns in the first type that holds their whole numbers, if there are any."""
    columns = checks.columns_of(x) if checks.is_frame(x) else np.asarray(x).T
    parts = [np.asarray(columns[column]) for column in chosen]
    whole = [part for part in parts if part.dtype.kind in "iu"]
    if not whole:
        return None
    common = np.result_type(*parts)
    for dtype in (narrow := jax.dtypes.canonicalize_dtype(common), common, object):
        if all(part.astype(dtype).tolist() == part.tolist() for part in whole):
            joined = np.stack([part.astype(dtype) for part in parts], axis=1)
            return jax.device_put(joined) if dtype is narrow else joined


def _line(model: Selection) -> tuple[Array, Array]:
    if model.coef is None:
        raise ValueError(
            "Features chosen by your own loss come without a model. Fit one to transform(model, x)."
        )
    return model.coef, model.intercept


@compiled
def _columns(chosen: Array | np.ndarray, x: Array) -> Array:
    return x[:, chosen]


@compiled
def _scores(coef: Array, intercept: Array, x: Array) -> Array:
    return sparse.product(x, coef.T) + intercept


@compiled
def _probabilities(coef: Array, intercept: Array, x: Array) -> Array:
    p, rest = probabilities(_scores(jnp.atleast_2d(coef), intercept, x))
    return jnp.hstack([rest, p]) if coef.ndim == 1 else p
