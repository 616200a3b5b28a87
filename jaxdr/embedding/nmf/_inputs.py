"""NMF's arguments: rows with nothing negative, and a mask of their known entries."""

from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments.frames import names_of, places_of
from jaxdr._core.arguments.given import Check, Given, rows_check
from jaxdr._core.arguments.inputs import as_matrix, with_shape
from jaxdr._core.arguments.settings import as_choice
from jaxdr._core.arguments.sparse_input import as_dense_or_sparse, is_sparse
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.status import (
    Status,
    Trouble,
    any_non_finite,
    refuse_failure,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete, is_on_host
from jaxdr.embedding.nmf._records import Factors

_NEGATIVE = Trouble(
    "negative",
    "NMF takes no negative values, in its rows or its start. Pass counts or amounts, not centred "
    "or standardised data.",
    fatal=True,
)
_UNMASKED = Trouble(
    "non_finite",
    "The input holds NaN or infinity where it counts. To leave gaps out, pass a mask that is false "
    "there, such as mask=~np.isnan(x).",
    fatal=True,
)


def _rows(x: Any, name: str, given: Given) -> Any:
    """With 0 for the unknown entries."""
    n_columns = given["model"] and given["model"]._n_columns
    if given.raw("mask") is None or is_sparse(x):
        x = as_dense_or_sparse(x, name, n_columns=n_columns)
    else:
        x = as_matrix(x, name, n_columns=n_columns, allow_missing=True)
    if given.raw("mask") is not None:
        x = _known_part(x, with_shape(given["mask"], "mask", x.shape))
    return given.noting(x, _inspected(sparse.entries(x)[0] if is_sparse(x) else x))


@compiled
def _known_part(x: Any, mask: Array) -> Any:
    if not is_sparse(x):
        return jnp.where(mask > 0, x, 0)
    values, columns, rows = sparse.entries(x)
    return sparse.with_values(x, jnp.where(mask[rows[:, None], columns] > 0, values, 0))


def _inspected(values: Any) -> Status:
    values = np.asarray(values) if is_on_host(values) else values
    least, most = values.min(), values.max()
    is_finite = most < np.inf if is_concrete(values) else ~any_non_finite(values)
    return refuse_failure(status_of({_UNMASKED: ~is_finite, _NEGATIVE: least < 0}))


def _mask(mask: Any, name: str, given: Given) -> Array:
    mask, own = as_matrix(mask, name), names_of(given.raw(name))
    frame: Any = given.raw("x")
    places = places_of(names_of(frame), given.names, "x")
    if places is not None and own in (None, tuple(range(len(own or ())))):
        # Without names of its own, a mask lies over the frame as that came.
        mask = with_shape(mask, name, np.shape(frame))[:, np.array(places)]
    if is_concrete(mask) and not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"{name} must be true where an entry is known, and false elsewhere: no weights."
        )
    return mask


def _start(init: Any, name: str, given: Given) -> Any:
    (n, d), k = given.rows.shape, given["n_components"]
    if isinstance(init, str):
        if init == "nndsvd" and k > min(n, d):
            raise ValueError(
                f"n_components must be at most {min(n, d)} (the rows or columns of x), but is "
                f'{k}. For more, pass init="random".'
            )
        return as_choice(init, name, ("nndsvd", "random"))
    if not (isinstance(init, tuple) and len(init) == 2):
        raise TypeError(f'{name} must be "nndsvd", "random", or a tuple of W and H.')
    parts = [
        with_shape(as_matrix(part, name), name, shape).astype(given.rows.dtype)
        for part, shape in zip(init, ((n, k), (k, d)), strict=True)
    ]
    return Factors(*(given.noting(part, _inspected(part)) for part in parts))


Rows = Annotated[Any, rows_check("dense or sparse rows, with nothing negative", _rows)]
Mask = Annotated[Any, rows_check("true where an entry is known", _mask)]
Start = Annotated[Any, Check("a start's name, or W and H", _start)]
