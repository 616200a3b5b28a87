"""Which factorisation of I - W suits a graph, and whether that graph fixes an embedding."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import Rows, arrays, checks, compiled, is_sparse
from jaxdr.embedding.lle._dissection import N_PARTS, dissected_factors, dissection
from jaxdr.embedding.lle._factors import band_factors, band_order, dense_factors
from jaxdr.neighbors._lists import Neighbors

_ALWAYS_DENSE = 4096
"""Up to this many rows, a band or a dissection saves far less time than it takes to compile."""
_MOST_OPERATIONS = 1.5e8
"""Floating-point operations a row, past which factoring is slower than iterating."""


def layout_for(
    x: Rows, found: Neighbors, components: Array, most_numbers: float
) -> tuple[Any, Any]:
    """The rows' positions, and the sizes of the factors that take the fewest operations.

    Those are none for a dense matrix, a band's width, or a dissection's two. None means to iterate.
    """
    n = len(components)
    dense = () if 3 * n**2 <= most_numbers else None
    if not checks.is_concrete(found.indices) or (dense is not None and n <= _ALWAYS_DENSE):
        return None, dense
    positions, span = band_order(found.indices, lax.stop_gradient(found.distances), components)
    band = arrays.bucket(max(int(span), 32), 8)
    # Operations a row, numbers held, positions and sizes.
    options: list[Any] = [
        (n**2 * 2 / 3, 3 * n**2, None, ()),
        (10 * band**2, 8 * n * band, positions, (band,)),
    ]
    if band > n / 16 and not is_sparse(x) and checks.is_concrete(x):
        groups, ranks, counts = map(
            np.asarray, dissection(x, found.indices, _anchors(found.indices))
        )
        size, border = (
            arrays.bucket(max(int(each), 32), 16) for each in (counts[:-1].max(), counts[-1])
        )
        cost = (2 * N_PARTS * size**2 * (border + size / 3) + border**3 * 2 / 3) / n
        held = 2 * N_PARTS * size * (size + border) + 3 * border**2
        options.append((cost, held, groups * size + ranks, (size, border)))
    fitting = [each for each in options if each[0] <= _MOST_OPERATIONS and each[1] <= most_numbers]
    return min(fitting, key=lambda each: each[0])[2:] if fitting else (None, None)


def has_one_sink(indices: Array) -> Array:
    """Whether some row can be reached from every row, going from rows to their neighbours."""
    # The least row that each row reaches. The greatest of those lies in a group with no outgoing
    # edge.
    rows = jnp.arange(len(indices), dtype=jnp.int32)
    sink = _least_reached(rows, indices).max()
    return ~_least_reached((rows != sink).astype(jnp.int32), indices).any()


@compiled
def _anchors(indices: Array) -> Array:
    """Marks a row in every group that has no outgoing edge, and few others."""
    rows = jnp.arange(len(indices), dtype=jnp.int32)
    return _least_reached(rows, indices) == rows


def _least_reached(labels: Array, indices: Array) -> Array:
    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        lowered = jnp.minimum(state[0], arrays.take(state[0], indices).min(axis=1))
        return lowered, (lowered < state[0]).any()

    return arrays.bounded_while(
        lambda state: state[1], spread, (labels, jnp.array(True)), len(labels)
    )[0][0]


def factors_for(
    indices: Array, weights: Array, positions: Array, sizes: tuple[int, ...] | None
) -> Any:
    """The factors in the layout that `layout_for` has chosen; None if the solver is to iterate."""
    if sizes is None:
        return None
    if not sizes:
        return dense_factors(indices, weights)
    if len(sizes) == 1:
        return band_factors(indices, weights, positions, *sizes)
    return dissected_factors(indices, weights, positions, *sizes)
