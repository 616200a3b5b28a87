"""Σ f(s_ij) over all pairs of a map's rows, by the cheapest method that is accurate.

A map can keep expanding, so a sum has several methods, and moves on as the map outgrows each.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.derivatives import with_gradient
from jaxdr._core.arrays.loops import most_in_batch
from jaxdr._core.checks.settings import as_choice, as_count
from jaxdr._core.ops.pairs.elementwise import OfSquares, elementwise, off_zero
from jaxdr._core.ops.pairs.mesh import fits_mesh, interpolate, mesh_sum_and_gradient, potential_of
from jaxdr._core.ops.pairs.tiles import exact_sum, exact_sum_and_gradient, field_at
from jaxdr._core.ops.pairs.tree import tree_sum_and_gradient
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Boolean, Count, Valid, spread_rows, valid_mask
from jaxdr._core.values.tracing import is_traced

METHODS = "auto", "exact", "mesh", "tree"

_N_CHECKED, _MOST_ERROR = 64, 0.1
_MOST_EXACT_AT_LAST = 150_000
"""On an accelerator, a map of so many rows that outgrows its mesh is summed exactly."""


class Summation(NamedTuple):
    """One method: on a mesh, by a tree, or with neither of them exactly."""

    mesh_size: int | None = None
    tree_breadth: int | None = None


class Summations(NamedTuple):
    """The methods that a sum may take, the cheapest first."""

    methods: tuple[Summation, ...]
    chosen: int | None = None
    """The only one to compile. If None, the program holds all, and chooses on each call."""

    @property
    def in_use(self) -> tuple[Summation, ...]:
        return self.methods if self.chosen is None else (self.methods[self.chosen],)

    @staticmethod
    def suited_to(method: str, n: int, d: int, mesh_size: int | None = None) -> "Summations":
        """The checked `method` for n rows in d dimensions."""
        if as_choice(method, "method", METHODS) == "mesh" and d > 2:
            raise ValueError(f'method="mesh" takes 1 or 2 components, not {d}. Use method="auto".')
        if method == "tree" and d > 3:
            raise ValueError(
                f'method="tree" takes up to 3 components, not {d}. Use method="exact".'
            )
        is_cpu = tuning().is_cpu
        most_exact = (5000 if d == 3 else 2500) * (1 if is_cpu else 8)
        if method == "exact" or d > 3 or (method == "auto" and n <= most_exact):
            return Summations((Summation(),))
        if method == "tree" or d == 3:
            return Summations((Summation(tree_breadth=1), Summation(tree_breadth=8)))
        if mesh_size is not None:
            sizes = [as_count(mesh_size, "mesh_size", 128, 2**13 if d == 2 else 2**22)]
        else:
            first = 2**12 if d == 1 else 384 if n <= 30_000 else 512 if n <= 150_000 else 768
            sizes = [first, 2 * first] if is_cpu else [2 * first]
        last = Summation(tree_breadth=1) if is_cpu or n > _MOST_EXACT_AT_LAST else Summation()
        return Summations(tuple(map(Summation, sizes)) + (last,) * (method == "auto"))

    def first_accurate(self, is_too_coarse: Callable[["Summations"], Boolean]) -> "Summations":
        """Choose on the host, so that an eager fit compiles only the methods that its map needs."""
        if is_traced():
            return self
        for index in range(self.chosen or 0, len(self.methods) - 1):
            if not is_too_coarse(self._replace(chosen=index)):
                return self._replace(chosen=index)
        return self._replace(chosen=len(self.methods) - 1)

    def is_inaccurate(
        self,
        f: OfSquares,
        y: Array,
        valid: Count,
    ) -> Array:
        """Whether even the last method in use is too coarse for this map."""
        y, f = lax.stop_gradient((y, elementwise(f, y)))
        if self.in_use[-1] == Summation():
            return jnp.array(False)
        gradient = _sum_and_gradient(y, valid, f, self.in_use)[1]
        return ~_is_accurate(self.in_use[-1], y, valid, f, gradient)


def pair_sum(f: OfSquares, y: Array, valid: Count, how: Summations) -> Array:
    """Σ f(|y_i - y_j|²) over the valid rows i ≠ j. The derivative of `f` comes from autodiff."""
    both = functools.partial(_sum_and_gradient, methods=how.in_use)
    alone = exact_sum if how.in_use == (Summation(),) else lambda *given: both(*given)[0]
    return with_gradient(alone, both)(y, jnp.asarray(valid), elementwise(f, y))


def field_of(
    f: OfSquares, y: Array, mesh_size: int | None, n: Valid = None
) -> Callable[[Array], tuple[Array, Array]]:
    """From new points to Σ f(s) over the map y, and its gradient; on a mesh, or else exactly."""
    if mesh_size is None:
        masses = 1 if n is None else valid_mask(y, n, y.dtype)
        return lambda points: field_at(points, y, f, masses)
    return functools.partial(interpolate, potential_of(y, len(y) if n is None else n, f, mesh_size))


def _sum_and_gradient(
    y: Array, n: Count, f: OfSquares, methods: tuple[Summation, ...]
) -> tuple[Array, Array]:
    method, finer = methods[0], methods[1:]
    if method.mesh_size:
        found = mesh_sum_and_gradient(y, n, off_zero(f, y), method.mesh_size)
    elif method.tree_breadth:
        found = tree_sum_and_gradient(y, n, off_zero(f, y), method.tree_breadth)
    else:
        found = exact_sum_and_gradient(y, n, f)
    if not finer:
        return found
    is_coarse = ~_is_accurate(method, *lax.stop_gradient((y, n, f, found[1])))
    return lax.cond(
        most_in_batch(is_coarse), lambda: _sum_and_gradient(y, n, f, finer), lambda: found
    )


def _is_accurate(method: Summation, y: Array, n: Count, f: OfSquares, gradient: Array) -> Array:
    if method.mesh_size:
        return fits_mesh(y, n, f, method.mesh_size)
    # What a tree allows is not known in advance, so a few valid rows are summed exactly.
    rows, is_row = spread_rows(len(y), min(len(y), _N_CHECKED)), valid_mask(y, n)
    chosen = jnp.where(is_row[rows], rows, is_row.argmax().astype(jnp.int32))
    exact = 2 * field_at(y[chosen], y, f, is_row)[1]
    is_off = jnp.linalg.norm(gradient[chosen] - exact) > _MOST_ERROR * jnp.linalg.norm(exact)
    return ~is_off & jnp.isfinite(f(jnp.zeros((), y.dtype)))
