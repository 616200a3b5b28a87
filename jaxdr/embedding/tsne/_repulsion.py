"""The normaliser Z, whose gradient is the repulsion, by the cheapest method that is accurate.

A map keeps expanding, so a fit has a ladder of methods, and climbs it as the map outgrows each.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.settings import as_count
from jaxdr._core.execution.derivatives import with_quick_gradient
from jaxdr._core.execution.loops import most_in_batch
from jaxdr._core.values.numerics import are_real, spread_rows
from jaxdr._core.values.status import Trouble
from jaxdr.embedding.tsne._exact import exact_normalizer, exact_repulsion, field_at
from jaxdr.embedding.tsne._kernel import MapKernel
from jaxdr.embedding.tsne._mesh import fits_mesh, mesh_repulsion
from jaxdr.embedding.tsne._tree import tree_repulsion

_COARSE_MESH = Trouble(
    "coarse_mesh",
    "The map outgrew the mesh, so the repulsion between near rows is inaccurate. Pass a larger "
    'mesh_size, or method="auto".',
)
_COARSE_TREE = Trouble(
    "coarse_tree",
    'The tree is too coarse for this map, so its repulsion is inaccurate. Pass method="exact".',
)
_N_CHECKED, _MOST_ERROR = 64, 0.1


class Rung(NamedTuple):
    """One way to sum the repulsion: on a mesh, by a tree, or with neither of them exactly."""

    mesh_size: int | None = None
    tree_breadth: int | None = None


Ladder = tuple[Rung, ...]


def ladder_for(method: str, size: int | None, n: int, d: int, kernel: MapKernel) -> Ladder:
    """The ways that a fit of n rows in d dimensions may take, the cheapest first."""
    if method == "exact" or d > 3 or (method == "auto" and n <= (5000 if d == 3 else 2500)):
        return (Rung(),)
    if method == "tree" or d == 3:
        return Rung(tree_breadth=1), Rung(tree_breadth=8)
    if size is not None:
        sizes = [as_count(size, "mesh_size", 128, 2**13 if d == 2 else 2**22)]
    else:
        first = 2**12 if d == 1 else 384 if n <= 30_000 else 512 if n <= 150_000 else 768
        sizes = [first, 2 * first] if kernel.is_default else [first]
    return tuple(map(Rung, sizes)) + (Rung(tree_breadth=1),) * (method == "auto")


def normalizer(y: Array, n: Any, kernel: MapKernel, ladder: Ladder) -> Array:
    """Z = Σ_{i≠j} kernel(|y_i - y_j|²) over the rows that `are_real`."""
    both: Any = functools.partial(_repulsion, ladder=ladder)
    alone = exact_normalizer if ladder == (Rung(),) else lambda *given: both(*given)[0]
    return with_quick_gradient(alone, both)(y, jnp.asarray(n), kernel)


def flags_of_map(y: Array, n: Any, kernel: MapKernel, ladder: Ladder) -> dict[Trouble, Any]:
    """Whether even the last rung was inaccurate at the end."""
    (y, kernel), last = lax.stop_gradient((y, kernel)), ladder[-1]
    flags: dict[Trouble, Any] = {_COARSE_MESH: False, _COARSE_TREE: False}
    if last != Rung():
        gradient = _repulsion(y, n, kernel, ladder)[1]
        trouble = _COARSE_MESH if last.mesh_size else _COARSE_TREE
        flags[trouble] = ~_is_accurate(last, y, n, kernel, gradient)
    return flags


def matches_exact(slopes: Array, places: Array, y: Array, n: Any, kernel: MapKernel) -> Array:
    """Whether these slopes of the field at a few places are near the exact ones."""
    exact = field_at(places, y, kernel, are_real(y, n))[1]
    return ~(jnp.linalg.norm(slopes - exact) > _MOST_ERROR * jnp.linalg.norm(exact))


def checked_rows(y: Array, n: Any) -> Array:
    """A few real rows, on which an approximation is tried."""
    rows, is_row = spread_rows(len(y), min(len(y), _N_CHECKED)), are_real(y, n)
    return jnp.where(is_row[rows], rows.astype("int32"), is_row.argmax().astype(jnp.int32))


def _repulsion(y: Array, n: Any, kernel: MapKernel, ladder: Ladder) -> tuple[Array, Array]:
    """Z and its gradient, from the first rung that is accurate."""
    rung, higher = ladder[0], ladder[1:]
    if rung.mesh_size:
        found = mesh_repulsion(y, n, kernel, rung.mesh_size)
    elif rung.tree_breadth:
        found = tree_repulsion(y, n, kernel, rung.tree_breadth)
    else:
        found = exact_repulsion(y, n, kernel)
    if not higher:
        return found
    is_coarse = ~_is_accurate(rung, *lax.stop_gradient((y, n, kernel, found[1])))
    return lax.cond(
        most_in_batch(is_coarse), lambda: _repulsion(y, n, kernel, higher), lambda: found
    )


def _is_accurate(rung: Rung, y: Array, n: Any, kernel: MapKernel, gradient: Array) -> Array:
    if rung.mesh_size and kernel.is_default:
        return fits_mesh(y, n, rung.mesh_size)
    rows = checked_rows(y, n)  # what another kernel or a tree allows is not known in advance
    return matches_exact(gradient[rows] / 2, y[rows], y, n, kernel)
