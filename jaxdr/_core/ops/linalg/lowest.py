"""The lowest eigenpairs of a graph's operator, by subspace iteration.

These eigenvalues crowd near 0, far below the rounding of the largest, where Lanczos can neither
tell them apart nor check them. So each round applies a filter that spreads them out, and the
residuals that count are the filter's. The block is wider than the number of pairs wanted, so it
finds every copy of a repeated eigenvalue.
"""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxdr._core.ops.linalg.chebyshev import chebyshev_filter
from jaxdr._core.ops.linalg.eigenpairs import Eigenpairs, eigenpairs_of, outside
from jaxdr._core.ops.linalg.linear import solve_or_nan
from jaxdr._core.values.numerics import Scalar, fixed_noise, matmul
from jaxdr._core.values.tracing import ceil_div

_MAX_ROUNDS = 40
_MAX_DEGREE = 1000
_LOG_GAIN = 5.0
"""A polynomial filter lifts the lowest vector over the unwanted ones by about e to this power."""


class Operator(Protocol):
    """A positive semidefinite matrix M whose norm is of order 1, as a pytree."""

    @property
    def trivial(self) -> Array:
        """(n, 1): a unit vector that M sends to 0, and that is to be left out."""

    @property
    def bound(self) -> Scalar:
        """At least the largest eigenvalue."""

    def apply(self, block: Array) -> Array:
        """M @ block."""

    def energy(self, block: Array) -> Array:
        """block' M block."""


class Factors(Protocol):
    """A matrix A for which M = A'A, in a form that solves."""

    def solve(self, block: Array, /) -> Array: ...

    def solve_transposed(self, block: Array, /) -> Array: ...


class _Round(NamedTuple):
    values: Array
    vectors: Array
    converged: Array
    n_rounds: Array


def lowest_eigenpairs(operator: Operator, k: int, factors: Factors | None = None) -> Eigenpairs:
    """The top `k` pairs of -M, but for the trivial one.

    `factors` can `solve` and `solve_transposed` with a matrix A for which M = A'A, and make the
    filter an inverse. Without them it is a Chebyshev polynomial, and needs O(nk) memory.
    """
    found = _search(k, *lax.stop_gradient((operator, factors)))
    values, vectors = found.values[:k], outside(operator.trivial, found.vectors[:, :k])
    invert = Partial(_shifted_inverse, operator, factors, found.values[: k + 1], vectors)
    apply = Partial(_negated, operator)
    return eigenpairs_of(apply, -values, vectors, found.converged, invert, operator.trivial)


def _search(k: int, operator: Operator, factors: Factors | None) -> _Round:
    trivial = operator.trivial
    n, eps = len(trivial), jnp.finfo(trivial.dtype).eps
    tolerance = 2e-3 if trivial.dtype == jnp.float32 else 1e-9
    bound = operator.bound if factors is None else 0.0
    width = min(8 * ceil_div(k + max(8, k // 2), 8), n - 1)

    def ritz_pairs(block: Array) -> tuple[Array, Array]:
        basis = jnp.linalg.qr(jnp.hstack([trivial, block]))[0][:, 1:]
        values, rotation = jnp.linalg.eigh(operator.energy(basis))
        return values, matmul(basis, rotation)

    def advance(old: _Round) -> _Round:
        if factors is None:
            block, gains = _chebyshev(operator, bound, old.values, old.vectors)
        else:
            block, gains = _inverse(factors, trivial, old.vectors), old.values[-1] / old.values
        values, vectors = ritz_pairs(block)
        # A round divides a vector's error by its gain, which leaves its move over gain - 1.
        moves = jnp.linalg.norm(outside(old.vectors, vectors[:, :k]), axis=0)
        leverage = jnp.clip(jnp.abs(gains[:k]) - 1, 0.01, 10)
        is_null = jnp.abs(values[:k]) <= (10 * eps) ** 2
        converged = ((moves <= tolerance * leverage) | is_null).all() & (old.n_rounds > 0)
        return _Round(values, vectors, converged, old.n_rounds + 1)

    def is_unfinished(state: _Round) -> Array:
        return ~state.converged & jnp.isfinite(state.values).all() & (state.n_rounds < _MAX_ROUNDS)

    noise = outside(trivial, fixed_noise((n, width), trivial.dtype))
    if width == n - 1:
        return _Round(*ritz_pairs(noise), jnp.array(True), jnp.array(0))
    guesses = jnp.full(width, 0.25, trivial.dtype).at[0].set(0)
    start = _Round(guesses, noise, jnp.array(False), jnp.array(0))
    return lax.while_loop(is_unfinished, advance, start)


def _inverse(factors: Factors, trivial: Array, block: Array) -> Array:
    """A block that spans M⁻¹ `block`. The trivial vector goes first, and draws off A's null."""
    left = jnp.linalg.qr(factors.solve_transposed(jnp.hstack([trivial, block])))[0]
    return factors.solve(left[:, 1:])


def _chebyshev(
    operator: Operator, bound: Scalar, values: Array, block: Array
) -> tuple[Array, Array]:
    """T(M) `block`, for a polynomial within ±1 above the last Ritz value; and T(values)."""
    # Kept clear of the lowest value, or a block full of its copies would never sharpen.
    cut = jnp.minimum(jnp.maximum(values[-1], 1.1 * values[0]), 0.95 * bound)
    rate = 2 / (bound - cut)
    angles = 2 * jnp.arcsinh(jnp.sqrt(rate * jnp.maximum(cut - jnp.maximum(values, 0), 0) / 2))
    # The trivial vector, at 0, grows fastest: it must not swamp the rest.
    steepest = 2 * jnp.arcsinh(jnp.sqrt(rate * jnp.maximum(cut, 0) / 2))
    degree = jnp.clip(jnp.minimum(_LOG_GAIN / angles[0], 10 / steepest), 2, _MAX_DEGREE)

    start, n_steps = outside(operator.trivial, block), degree.astype(jnp.int32)
    filtered = chebyshev_filter(operator.apply, start, cut, rate, degree, n_steps)
    return filtered, jnp.cosh(jnp.floor(degree) * angles)


def _negated(operator: Operator, block: Array) -> Array:
    return -operator.apply(block)


def _shifted_inverse(
    operator: Operator, factors: Factors | None, values: Array, vectors: Array, target: Array
) -> Array:
    """(M - λ)⁻¹ `target`, outside the kept span. `values` ends with the first that is not kept."""
    kept, eps = jnp.hstack([operator.trivial, vectors]), jnp.finfo(values.dtype).eps
    if kept.shape[1] == len(kept):
        return jnp.zeros_like(target)
    values, following = values[:-1], values[-1]
    bound: Any = operator.bound if factors is None else None
    floor = 20 * eps * bound if factors is None else (50 * eps) ** 2
    is_apart = following - values > jnp.maximum(200 * eps * following, floor)

    def beyond(block: Array) -> Array:
        return outside(kept, block) * is_apart

    if factors is None:

        def shifted(block: Array) -> Array:
            part = beyond(block)
            return beyond(operator.apply(part) - part * values) / bound + block - part

        return solve_or_nan(shifted, beyond(target) / bound)
    left = jnp.linalg.qr(factors.solve_transposed(kept))[0]

    def inverse(block: Array) -> Array:
        half = outside(left, outside(left, factors.solve_transposed(beyond(block))))
        return beyond(factors.solve(half))

    return solve_or_nan(lambda block: block - inverse(block) * values, inverse(target))
