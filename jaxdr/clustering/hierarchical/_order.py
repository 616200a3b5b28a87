"""An order of the rows that their values alone decide. Ties then fall alike however they come."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.programs import compiled
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import are_real, scrambled, take


@compiled
def in_own_order(x: Any, n: Any, is_square: bool) -> tuple[Any, Array]:
    """The rows sorted by two hashes, with padding last, and where each has come from."""
    values, columns, owners = (
        sparse.entries(x) if is_sparse(x) else (x, jnp.arange(x.shape[1]), None)
    )
    bits = jnp.where(values == 0, 0, values).astype(jnp.float32).view(jnp.uint32)
    salts = 2 * scrambled(columns.astype(jnp.uint32) * (not is_square)) + 1
    hashes = [
        scrambled(scrambled(bits) * salts * odd).sum(axis=1, dtype=jnp.uint32) for odd in (1, 7)
    ]
    if is_sparse(x):
        hashes = [sparse.sum_chunks(x, each) for each in hashes]
    rows = jnp.arange(len(x), dtype=jnp.int32)
    order = lax.sort((~are_real(x, n), *hashes, rows), num_keys=3)[-1]
    if owners is None:
        return take(x, order)[:, order] if is_square else take(x, order), order
    places = rows.at[order].set(rows)
    chunks = jnp.argsort(take(places, owners), stable=True)
    columns = take(places, columns) if is_square else columns
    return SparseRows(values[chunks], columns[chunks], take(places, owners)[chunks], x.shape), order
