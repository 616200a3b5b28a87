"""Which rows are the nodes of a fit's graph, and what becomes of the others."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.values.numerics import (
    Count,
    fixed_noise,
    power_of_two,
    safe_divide,
    safe_sqrt,
    take,
)
from jaxdr._core.values.records import record

_RIM = 1.25
"""As a multiple of the map's radius."""


@record
class Nodes:
    """Each mask is (n,), or None if every row is a node with edges."""

    firsts: Array | None = None
    """The row that stands for each row: its first copy."""
    is_linked: Array | None = None
    """The rows that have an edge. Of a row's copies, at most one has."""
    is_isolated: Array | None = None
    """The rows without neighbours, unless their own copies make them a cluster."""
    n: Count = 0
    """The rows that are not padding."""
    are_few: Array | None = None
    """Whether there are too few distinct rows for neighbourhoods, so that each is a component."""

    @property
    def is_clustered(self) -> Array | None:
        """The rows that have an edge, or that stand for themselves and are not isolated."""
        if self.firsts is None or self.is_linked is None or self.is_isolated is None:
            return None
        return self.is_linked | (self.firsts == jnp.arange(len(self.firsts))) & ~self.is_isolated

    @property
    def valid(self) -> Count:
        """The rows that take part in the fit: their number, or a mask."""
        return self.n if self.is_linked is None else self.is_linked

    def shared(self, values: Array) -> Array:
        """Each row with the value of its first copy."""
        return values if self.firsts is None else take(values, self.firsts)

    def coordinates(self, y: Array) -> Array:
        """A map in which copies lie together, and rows without an edge lie around the others."""
        if self.is_linked is not None:
            rim = on_rim(y, fixed_noise(y.shape, y.dtype), self.is_linked)
            y = jnp.where(self.is_linked[:, None], y, rim)
        return self.shared(y)


def on_rim(y: Array, directions: Array, is_mapped: Array | None = None) -> Array:
    """Points in these directions, on a sphere that lies well outside the map."""
    y = lax.stop_gradient(y)
    where = None if is_mapped is None else is_mapped[:, None]
    low, high = y.min(0, where=where, initial=jnp.inf), y.max(0, where=where, initial=-jnp.inf)
    center, unit = (low + high) / 2, power_of_two((high - low).max())
    squares = jnp.square((y - center) / unit).sum(axis=1)
    radius = unit * jnp.sqrt(squares.max(where=is_mapped, initial=0))
    sizes = safe_sqrt(jnp.square(directions).sum(axis=-1, keepdims=True))
    return center + _RIM * radius * safe_divide(directions, sizes)
