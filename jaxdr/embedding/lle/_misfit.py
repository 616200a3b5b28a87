"""The operator whose lowest eigenvectors are the embedding."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import arrays, record


@record
class Misfit:
    """M = A'A for A = I - W. Formed in float32, M would round its lowest eigenvalues away."""

    indices: Array
    weights: Array

    @property
    def trivial(self) -> Array:
        n = len(self.indices)
        return jnp.full((n, 1), n**-0.5, self.weights.dtype)

    @property
    def bound(self) -> Array:
        """By the power method, with a margin: the bounds that are certain are far too loose."""

        def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
            image = self.apply(state[0])
            size = jnp.linalg.norm(image)
            return image / size, size

        start = (
            arrays.fixed_noise(self.trivial.shape, self.weights.dtype),
            jnp.ones_like(self.weights[0, 0]),
        )
        return 1.1 * lax.fori_loop(0, 60, step, start)[1]

    def residuals(self, block: Array) -> Array:
        """A @ block, from differences, so that a constant column gives exactly 0."""
        columns = zip(self.indices.T, self.weights.T, strict=True)
        return jnp.asarray(sum(w[:, None] * (block - arrays.take(block, j)) for j, w in columns))

    def apply(self, block: Array) -> Array:
        residuals = self.residuals(block)

        def scatter(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
            return total.at[column[0]].add(-column[1][:, None] * residuals), None

        return lax.scan(scatter, residuals, (self.indices.T, self.weights.T))[0]

    def energy(self, block: Array) -> Array:
        residuals = self.residuals(block)
        return arrays.matmul(residuals.T, residuals)
