"""UMAP's kernel in the map, which parametric maps share."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    Role,
    Scalar,
    arrays,
    compiled,
    record,
)


@record(saved_as="umap.Curve")
class Curve:
    """q = 1 / (1 + a·s^b), for a squared distance s in the map."""

    log_a: Array
    b: Array
    softness: Scalar = 1e-3
    """Added to each s, as in umap-learn, so that no force is infinite."""

    @property
    def width(self) -> Array:
        """The distance at which q is 1/2."""
        return jnp.exp(-self.log_a / (2 * self.b))

    def zoomed(self, factor: Scalar) -> "Curve":
        """The same curve for a map whose distances are `factor` times as long."""
        return Curve(self.log_a - 2 * self.b * jnp.log(factor), self.b, self.softness * factor**2)

    def log_odds(self, s: Array) -> Array:
        """ln((1 - q) / q)."""
        return self.log_a + self.b * jnp.log(s + self.softness)

    def attraction(self, s: Array) -> Array:
        """-ln q."""
        return jnp.log1p(jnp.exp(self.log_odds(s)))

    def repulsion(self, s: Array) -> Array:
        """-ln(1 - q)."""
        return jnp.log1p(jnp.exp(-self.log_odds(s)))


@compiled(Role.CONSTANT)
def curve_for(
    min_dist: Array, n_components: int, spread: Scalar = 1.0, softness: Scalar = 1e-3
) -> Curve:
    """The least-squares fit to a curve that is 1 up to `min_dist`, and then falls exponentially."""
    gaps = jnp.linspace(0, 3, 300, dtype=min_dist.dtype)[1:]
    wanted = jnp.exp(jnp.minimum(min_dist / spread - gaps, 0))
    terms = jnp.stack([jnp.ones_like(gaps), 2 * jnp.log(gaps)])

    def gauss_newton(both: Array, _: None) -> tuple[Array, None]:
        q = jax.nn.sigmoid(-arrays.matmul(both, terms))
        jacobian = terms * q * (1 - q)
        normal = arrays.matmul(jacobian, jacobian.T)
        p, r, t = normal[0, 0], normal[0, 1], normal[1, 1]
        u, v = arrays.matmul(jacobian, q - wanted)
        return both + jnp.stack([t * u - r * v, p * v - r * u]) / (p * t - r * r), None

    log_a, b = lax.scan(gauss_newton, jnp.array([0, 1], gaps.dtype), length=16)[0]
    # On a line, rows must pass through each other, and sharp repulsion would scatter them.
    softness = jnp.full_like(b, 0.05 if n_components == 1 else softness)
    return Curve(log_a, b, softness).zoomed(spread)
