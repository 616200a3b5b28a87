"""NMF's arguments: rows with nothing negative, and a mask of their known entries."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import (
    ArrayLike,
    Flag,
    Role,
    Rows,
    Status,
    Valid,
    arrays,
    checks,
    compiled,
    is_sparse,
    sparse,
    status_of,
)
from jaxdr.embedding.nmf._records import Factors, Terms

_NEGATIVE = Flag(
    "negative",
    "NMF takes no negative values, in x or in init. Pass counts or amounts, not centred "
    "or standardised data.",
    fatal=True,
)
_UNSEEN = Flag(
    "unknown_rows_or_columns",
    "mask leaves a row or a column without any known entry, so it is fitted as 0.",
)
_UNMASKED = Flag(
    "non_finite",
    "The input holds NaN or infinity where it counts. To leave gaps out, pass a mask that is false "
    "there, such as mask=~np.isnan(x).",
    fatal=True,
)


def as_rows_and_mask(
    inputs: checks.Inputs, x: ArrayLike, mask: ArrayLike | None, n_columns: int | None = None
) -> tuple[Rows, Array | None]:
    """The rows, with 0 for their unknown entries; and the mask of the known ones."""
    given, x = x, inputs.by_name(x)
    if mask is None or is_sparse(x):
        x = checks.as_dense_or_sparse(x, n_columns=n_columns)
    else:
        x = checks.as_matrix(x, n_columns=n_columns, allow_missing=True)
    if mask is not None:
        mask = inputs.noted(
            checks.with_shape(_as_mask(inputs, mask, given), "mask", x.shape), checks.all_clear()
        )
        x = _known_part(x, mask)
    return inputs.as_data(x, _inspected(sparse.entries(x)[0] if is_sparse(x) else x)), mask


@compiled
def _known_part(x: Rows, mask: Array) -> Rows:
    if not is_sparse(x):
        return jnp.where(mask > 0, x, 0)
    values, columns, rows = sparse.entries(x)
    return sparse.with_values(x, jnp.where(mask[rows[:, None], columns] > 0, values, 0))


def _inspected(values: Array | np.ndarray) -> Status:
    values = arrays.readable(values)
    least, most = values.min(), values.max()
    is_finite = most < np.inf if checks.is_concrete(values) else ~checks.any_non_finite(values)
    return checks.refuse_failure(status_of({_UNMASKED: ~is_finite, _NEGATIVE: least < 0}))


def _as_mask(inputs: checks.Inputs, mask: ArrayLike, frame: ArrayLike) -> Array:
    mask, own = checks.as_matrix(inputs.by_name(mask, "mask"), "mask"), checks.names_of(mask)
    positions = checks.column_positions(checks.names_of(frame), inputs.names, "x")
    if positions is not None and own in (None, tuple(range(len(own or ())))):
        # Without names of its own, a mask lies over the frame as that came.
        mask = checks.with_shape(mask, "mask", np.shape(frame))[:, np.array(positions)]
    if checks.is_concrete(mask) and not np.isin(mask, (0, 1)).all():
        raise ValueError(
            "mask must be true where an entry is known, and false elsewhere: no weights."
        )
    return mask


def as_initialization(
    inputs: checks.Inputs, init: str | tuple, x: Rows, k: int
) -> tuple[str, Factors | None]:
    """The name of an initialisation, or else `"given"` and the factors."""
    n, d = x.shape
    if isinstance(init, str):
        if init == "nndsvd" and k > min(n, d):
            raise ValueError(
                f"n_components must be at most {min(n, d)} (the rows or columns of x), but is "
                f'{k}. For more, pass init="random".'
            )
        inputs.needs_rows(k if init == "nndsvd" else 1)
        return checks.as_choice(init, "init", ("nndsvd", "random")), None
    if not (isinstance(init, tuple) and len(init) == 2):
        raise TypeError('init must be "nndsvd", "random", or a tuple of W and H.')
    parts = [
        checks.with_shape(checks.as_matrix(part, "init"), "init", shape).astype(x.dtype)
        for part, shape in zip(
            (inputs.kept(init[0], "init"), init[1]), ((n, k), (k, d)), strict=True
        )
    ]
    return "given", Factors(*(inputs.noted(part, _inspected(part)) for part in parts))


@compiled(Role.STAGE)
def rescale_rows(
    x: Any, n: Valid, mask: Any, l1: Array, l2: Array, k: int, is_squared: bool
) -> tuple[Rows, Array | None, tuple[Terms, Terms], Array, Array, Status]:
    """The `Problem`'s x, mask, terms, level and rounding, and a status."""
    x = x if is_sparse(x) else jnp.where(arrays.valid_mask(x, n)[:, None], x, 0)
    values = sparse.entries(x)[0] if is_sparse(x) else x
    unit, n_rows = arrays.power_of_two(jnp.sqrt(values.max())) ** 2, jnp.asarray(n, x.dtype)
    mask = None if mask is None else mask.astype(x.dtype)
    n_known = n_rows * x.shape[1] if mask is None else mask.sum()
    size = arrays.safe_sqrt(arrays.safe_divide(jnp.square(values / unit).sum(), n_known))
    size_of_loss = size if is_squared else 1
    l1, l2 = l1 * size_of_loss * arrays.safe_sqrt(size), l2 * size_of_loss
    for_w, for_h = [
        Terms(unit, l1 * n_known / count, l2 * n_known / count, is_squared)
        for count in (n_rows, x.shape[1])
    ]
    is_unseen = (
        mask is not None
        and (~mask.any(axis=1) & arrays.valid_mask(x, n)).any() | ~mask.any(axis=0).all()
    )
    level = arrays.safe_sqrt(arrays.safe_divide((values / unit).sum(), k * n_known))
    rounding = jnp.finfo(x.dtype).eps / 100 * ((values / unit) ** (1 + is_squared)).sum()
    return scaled(x, unit), mask, (for_w, for_h), level, rounding, status_of({_UNSEEN: is_unseen})


def scaled(x: Rows, unit: Array) -> Rows:
    """Dense or sparse rows over `unit`."""
    return sparse.with_values(x, sparse.entries(x)[0] / unit) if is_sparse(x) else x / unit
