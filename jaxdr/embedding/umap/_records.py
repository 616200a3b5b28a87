"""The map's kernel, and the fitted map."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.names import Named
from jaxdr._core.values.numerics import matmul
from jaxdr._core.values.records import record, static
from jaxdr._core.values.status import Status

_NEAREST_SQUARE = 1e-3
"""Added to each squared distance, as in umap-learn, so that no force is infinite."""


@record(saved_as="umap.Curve")
class Curve:
    """q = 1 / (1 + a·s^b), for a squared distance s in the map."""

    log_a: Array
    b: Array

    def log_odds(self, s: Array) -> Array:
        """ln((1 - q) / q). Its softplus is -ln q, and that of its negative is -ln(1 - q)."""
        return self.log_a + self.b * jnp.log(s + _NEAREST_SQUARE)

    def slope(self, s: Array, *, attracts: bool) -> Array:
        """Of -ln q, or else of -ln(1 - q)."""
        odds = jnp.exp(self.log_odds(s))
        return self.b * (odds if attracts else -1) / ((1 + odds) * (s + _NEAREST_SQUARE))


@compiled
def curve_for(min_dist: Array) -> Curve:
    """The least-squares fit to a curve that is 1 up to `min_dist`, and then falls exponentially."""
    gaps = jnp.linspace(0, 3, 300, dtype=min_dist.dtype)[1:]
    wanted = jnp.exp(jnp.minimum(min_dist - gaps, 0))
    terms = jnp.stack([jnp.ones_like(gaps), 2 * jnp.log(gaps)])

    def gauss_newton(both: Array, _: None) -> tuple[Array, None]:
        q = jax.nn.sigmoid(-matmul(both, terms))
        slopes = terms * q * (1 - q)
        ((p, r), (_, t)), (u, v) = matmul(slopes, slopes.T), matmul(slopes, q - wanted)
        return both + jnp.stack([t * u - r * v, p * v - r * u]) / (p * t - r * r), None

    return Curve(*lax.scan(gauss_newton, jnp.array([0, 1], gaps.dtype), length=16)[0])


@record(saved_as="umap.UMAP")
class UMAP(Named):
    """The result of `fit`.

    Attributes:
        embedding: (n, d). Copies of a row share its place.
        loss: That of `umap.loss`, with the penalty if there is one.
        n_iter: The epochs taken.
        converged: Whether the whole schedule has run.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    embedding: Array
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _rows: Any
    _metric: Metric
    _curve: Curve
    _n_neighbors: int = static()
