"""What is to be predicted: numbers, or classes under the user's own labels."""

import functools
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, Flag, checks, compiled, record, static

WRONG_CLASSES = Flag(
    "wrong_classes",
    "y does not hold exactly n_classes classes among the rows that have weight. Traced labels "
    "cannot be counted in advance: pass n_classes= (2 by default), and keep a row of each class.",
    fatal=True,
)


@record(saved_as="selection.Classes")
class Classes:
    """The sorted labels: static where they were concrete, and an array where they were traced."""

    names: tuple[Hashable, ...] | None = static()
    kind: str = static()
    """The labels' NumPy kind. Without it, jit would take (False, True) for (0, 1)."""
    traced: Array | None

    @property
    def labels(self) -> Any:
        return self.traced if self.names is None else np.array(self.names)

    def of_rows(self, inputs: checks.Inputs, probabilities: Array) -> Any:
        """The likeliest label of each row."""
        labels = self.labels
        if self.names is None or _fits_in_jax(labels):
            return inputs.in_blocks(
                functools.partial(_likeliest, jax.device_put(labels)), probabilities
            )
        if not checks.is_concrete(probabilities):
            raise TypeError(
                f"A JAX array cannot hold labels such as {labels[-1].item()!r}, so predict cannot "
                "be traced. Use predict_proba, whose columns follow model.classes."
            )
        if not np.isfinite(probabilities).all():
            raise ValueError("This model's fit failed. jaxdr.check(model) says why.")
        return labels[np.argmax(np.asarray(probabilities), axis=1)]


@record
class Target:
    values: Array
    """A float for each row, or the position of its label among the classes."""
    is_miscounted: Array | bool
    n_classes: int = static()
    """0 for regression."""


def as_target(
    y: ArrayLike, n_rows: int, loss: str, n_classes: int | None
) -> tuple[Target, Classes | None]:
    """Check `y`. The labels come apart from it, so that new labels compile nothing."""
    if checks.as_choice(loss, "loss", ("squared", "logistic")) == "squared":
        if n_classes is not None:
            raise ValueError("n_classes is for classification. Pass loss='logistic' with it.")
        try:
            return Target(checks.as_vector(y, "y", n_rows), False, 0), None
        except TypeError as error:
            raise TypeError(f"{error} If y holds classes, pass loss='logistic'.") from None

    codes, names = checks.as_labels(y, "y", n_rows)
    if n_classes is not None:
        n_classes = checks.as_count(n_classes, "n_classes", 2, n_rows, "the number of rows")
    if names is None:
        return _traced_target(jnp.asarray(y).ravel(), n_classes or 2)
    if names.dtype.kind not in "biufU":
        raise TypeError(f"y must hold integers, booleans or strings, but holds {names.dtype}.")
    if names.dtype.kind == "f" and (is_odd := np.isinf(names) | (names != names.round())).any():
        raise ValueError(
            f"loss='logistic' needs class labels, but y holds numbers such as {names[is_odd][0]}. "
            "Use loss='squared' for regression."
        )
    if len(names) < 2:
        raise ValueError(
            f"y has only one class, {names[0].item()!r}. Classification needs rows of at least two."
        )
    if n_classes not in (None, len(names)):
        raise ValueError(f"n_classes is {n_classes}, but y has {len(names)} classes.")
    return Target(codes, False, len(names)), Classes(tuple(names.tolist()), names.dtype.kind, None)


def _traced_target(y: Array, n_classes: int) -> tuple[Target, Classes]:
    labels = jnp.unique(jax.lax.stop_gradient(y), size=n_classes, fill_value=y.max())
    is_member = y[:, None] == labels
    codes = is_member.argmax(axis=1).astype(jnp.int32)
    return Target(codes, (is_member.sum(axis=1) != 1).any(), n_classes), Classes(
        None, labels.dtype.kind, labels
    )


def _fits_in_jax(labels: np.ndarray) -> bool:
    if labels.dtype.kind not in "biuf":
        return False
    return bool((labels.astype(jax.dtypes.canonicalize_dtype(labels.dtype)) == labels).all())


@compiled
def _likeliest(labels: Array, probabilities: Array) -> Array:
    return checks.nan_where(
        labels[probabilities.argmax(axis=1)], jnp.isnan(probabilities).any(axis=1)
    )


def loses_squares(target: Target) -> Array:
    """Whether the target varies so little that its squared errors underflow."""
    spread = jnp.ptp(target.values)
    if target.n_classes:
        return jnp.asarray(False)
    return (spread > 0) & (spread < 2**4 * jnp.finfo(spread.dtype).tiny ** 0.5)
