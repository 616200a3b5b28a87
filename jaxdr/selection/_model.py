"""What the selectors' models share: applying them to new rows."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.public import public, unchecked
from jaxdr._core.execution.programs import compiled
from jaxdr._core.method.new_rows import in_blocks
from jaxdr._core.values.numerics import matmul
from jaxdr._core.values.records import record
from jaxdr._core.values.status import Trouble
from jaxdr._core.values.tracing import is_concrete
from jaxdr.selection._linear import probabilities
from jaxdr.selection._target import Classes

SEPARABLE = Trouble(
    "separable",
    "The chosen features separate a class perfectly, so the unpenalised logistic model has no "
    "finite optimum. Its predicted labels hold, but the size of its coefficients is arbitrary and "
    "its probabilities are too sure. For those, use lasso.fit with alpha above 0 and no refit.",
)
OUT_OF_RANGE = Trouble(
    "overflow",
    "The values of x or y are so large or so small that the coefficients or the losses overflow. "
    "Rescale them, for example with standardize.fit.",
    fatal=True,
)


@record
class Selection:
    """Chosen columns, and a linear model on them."""

    support: Array
    coef: Any
    intercept: Any
    _classes: Classes | None

    @property
    def classes(self) -> Any:
        """The sorted class labels, or None for regression."""
        return None if self._classes is None else self._classes.labels

    @property
    def _n_columns(self) -> int:
        return len(self.support)


@public
def transform(model: takes.Model, x: takes.NewRows) -> Array:
    """The chosen columns of `x`, in their original order: (m, D) to (m, number chosen).

    The width depends on the model's values, so the model cannot be traced; `x` can.
    """
    if not is_concrete(model.support):
        raise TypeError(
            "transform's width depends on the model's values, so the model cannot be traced. "
            "Use x * model.support, which keeps the shape, or predict."
        )
    chosen = np.flatnonzero(model.support).astype(np.int32)
    return in_blocks(functools.partial(_columns, chosen), x, model)


@public
def predict(model: takes.Model, x: takes.NewRows) -> Any:
    """The prediction for each row of `x`: `x·coef + intercept`, or the likeliest class's label.

    Labels that JAX cannot hold, such as strings, come back as a NumPy array, and not under a trace.
    """
    if model._classes is None:
        return in_blocks(functools.partial(_scores, *_line(model)), x, model)
    return model._classes.of_rows(unchecked(predict_proba)(model, x))


@public
def predict_proba(model: takes.Model, x: takes.NewRows) -> Array:
    """The probability of each of `model.classes`, for each row of `x`: (m, D) to (m, K)."""
    if model._classes is None:
        raise ValueError("predict_proba needs a model that was fitted with loss='logistic'.")
    return in_blocks(functools.partial(_probabilities, *_line(model)), x, model)


def _line(model: Selection) -> tuple[Array, Array]:
    if model.coef is None:
        raise ValueError(
            "Features chosen by your own loss come without a model. Fit one to transform(model, x)."
        )
    return model.coef, model.intercept


@compiled
def _columns(chosen: Any, x: Array) -> Array:
    return x[:, chosen]


@compiled
def _scores(coef: Array, intercept: Array, x: Array) -> Array:
    return matmul(x, coef.T) + intercept


@compiled
def _probabilities(coef: Array, intercept: Array, x: Array) -> Array:
    p, rest = probabilities(_scores(jnp.atleast_2d(coef), intercept, x))
    return jnp.hstack([rest, p]) if coef.ndim == 1 else p
