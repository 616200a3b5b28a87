"""Matrix-free linear solves for implicit derivatives."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.sparse.linalg import cg


def solve_positive(apply: Callable[[Array], Array], target: Array, max_iter: int = 2000) -> Array:
    """Solve `apply(x) = target` by conjugate gradients, for a positive definite `apply`."""
    tolerance = float(jnp.finfo(target.dtype).eps) ** 0.7

    def solve(apply: Callable[[Array], Array], target: Array) -> Array:
        return cg(apply, target, tol=tolerance, maxiter=max_iter)[0]

    # `cg` alone cannot be transposed: its starting point looks like a function of `target`.
    return lax.custom_linear_solve(apply, target, solve, symmetric=True)
