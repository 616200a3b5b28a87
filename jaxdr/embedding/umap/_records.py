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


@record(saved_as="umap.Curve")
class Curve:
    """q = 1 / (1 + a·s^b), for a squared distance s in the map."""

    log_a: Array
    b: Array
    softness: Any = 1e-3
    """Added to each s, as in umap-learn, so that no force is infinite."""

    def log_odds(self, s: Array) -> Array:
        """ln((1 - q) / q). Its softplus is -ln q, and that of its negative is -ln(1 - q)."""
        return self.log_a + self.b * jnp.log(s + self.softness)

    def slope(self, s: Array, *, attracts: bool) -> Array:
        """Of -ln q, or else of -ln(1 - q)."""
        odds = jnp.exp(self.log_odds(s))
        return self.b * (odds if attracts else -1) / ((1 + odds) * (s + self.softness))


@compiled
def curve_for(min_dist: Array, n_components: int) -> Curve:
    """The least-squares fit to a curve that is 1 up to `min_dist`, and then falls exponentially."""
    gaps = jnp.linspace(0, 3, 300, dtype=min_dist.dtype)[1:]
    wanted = jnp.exp(jnp.minimum(min_dist - gaps, 0))
    terms = jnp.stack([jnp.ones_like(gaps), 2 * jnp.log(gaps)])

    def gauss_newton(both: Array, _: None) -> tuple[Array, None]:
        q = jax.nn.sigmoid(-matmul(both, terms))
        slopes = terms * q * (1 - q)
        ((p, r), (_, t)), (u, v) = matmul(slopes, slopes.T), matmul(slopes, q - wanted)
        return both + jnp.stack([t * u - r * v, p * v - r * u]) / (p * t - r * r), None

    log_a, b = lax.scan(gauss_newton, jnp.array([0, 1], gaps.dtype), length=16)[0]
    # On a line, rows must pass through each other, and sharp repulsion would scatter them.
    return Curve(log_a, b, jnp.full_like(b, 0.05 if n_components == 1 else 1e-3))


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
