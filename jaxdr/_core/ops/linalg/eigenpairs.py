"""A solver's eigenpairs, and their derivatives of any order, whichever solver has found them.

JAX's own rule for `eigh` is NaN once discarded eigenvalues repeat.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import attrgetter

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxdr._core.arrays.derivatives import in_own_rule, without_derivative_if
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.values.numerics import Boolean, matmul, power_of_two, safe_divide
from jaxdr._core.values.records import record
from jaxdr._core.values.status import nan_where


@record
class Eigenpairs:
    """Eigenvalues (k,), and unit vectors (n, k) whose largest entry is positive.

    It unpacks as `values, vectors`, which are NaN if the solver has not `converged`.
    """

    values: Array
    vectors: Array
    converged: Array
    _mixing: Array
    """Zeros, whose derivative is that of V'AV between the copies of a repeated eigenvalue."""

    @at_full_precision
    def __iter__(self) -> Iterator[Array]:
        return iter(nan_where((self.values, self.vectors), ~self.converged))

    @at_full_precision
    def scaled_by(self, function: Callable[[Array], Array]) -> Array:
        """`vectors * function(values)`, with the right derivative where eigenvalues repeat."""
        factors, derivatives = jax.jvp(function, (self.values,), (jnp.ones_like(self.values),))
        return self.vectors * factors + matmul(self.vectors, self._mixing) * lax.stop_gradient(
            derivatives
        )


def eigenpairs_of(
    apply: Partial,
    values: Array,
    vectors: Array,
    converged: Boolean,
    invert: Partial,
    known: Array | None = None,
) -> Eigenpairs:
    """A solver's result for the matrix A by which `apply` multiplies, as a function of A.

    `invert(block)` multiplies column j by (λ_j - A)⁻¹, for a block outside the span of the
    `vectors`, and of any other eigenvectors that are `known` and have been left out.
    """
    values, vectors, invert = lax.stop_gradient((values, vectors, invert))
    mixing = jnp.zeros((len(values), len(values)), values.dtype)
    pairs = Eigenpairs(values, vectors * leading_signs(vectors), jnp.asarray(converged), mixing)
    return _following(apply, vectors[:, :0] if known is None else known, pairs, invert)


def leading_signs(vectors: Array, slack: float = 0.0) -> Array:
    """The sign of each column's first entry that is, to within `slack`, its largest."""
    size = jnp.abs(vectors)
    is_largest = size >= size.max(axis=0) * (1 - slack)
    # One minimum finds the position and, in its last bit, the sign.
    codes = 2 * jnp.arange(len(vectors), dtype=jnp.int32)[:, None] + (vectors < 0).astype(jnp.int32)
    first = jnp.where(is_largest, codes, 2 * len(vectors)).min(axis=0)
    return (1 - 2 * (first & 1)).astype(size.dtype)


def inverse_gaps(kept: Array, others: Array) -> Array:
    """1 / (kept_j - other_i), and 0 between copies of one eigenvalue."""
    gaps, size = kept - others[:, None], jnp.maximum(jnp.abs(kept), jnp.abs(others)[:, None])
    eps = jnp.finfo(kept.dtype).eps
    is_apart = jnp.abs(gaps) > 200 * eps * jnp.maximum(size, eps * size.max())
    return safe_divide(1, jnp.where(is_apart, gaps, 0))


def outside(span: Array, block: Array) -> Array:
    """`block` without its components along the orthonormal columns of `span`."""
    return block - matmul(span, matmul(span.T, block))


@jax.custom_jvp
def _following(apply: Partial, known: Array, pairs: Eigenpairs, invert: Partial) -> Eigenpairs:
    return pairs


@_following.defjvp
@at_full_precision
def _following_jvp(primals: tuple, tangents: tuple) -> tuple[Eigenpairs, Eigenpairs]:
    """First-order perturbation. It is written in terms of the pairs, so it has derivatives too."""
    apply, known, pairs, invert = primals
    values, vectors = in_own_rule(lambda: attrgetter("values", "vectors")(_following(*primals)))
    pairs = replace(pairs, values=values, vectors=vectors)
    inverse = inverse_gaps(pairs.values, pairs.values)
    is_copy = (inverse == 0) & ~jnp.eye(len(inverse), dtype=bool)
    # Among the copies of an eigenvalue, only the first derivative is known.
    vectors = without_derivative_if(pairs.vectors, is_copy.any())
    pushed = jax.jvp(lambda apply: apply(vectors), (apply,), tangents[:1])[1]
    within, span = matmul(vectors.T, pushed), jnp.hstack([known, vectors])
    # Inside the span, a multiple of the identity stands in for λ_j - A.
    size = 1 if known.shape[1] else power_of_two(jnp.abs(pairs.values).max())

    def shifted(block: Array) -> Array:
        part = outside(span, block)
        return outside(span, part * pairs.values - apply(part)) + size * (block - part)

    def solve(_: Callable[[Array], Array], block: Array) -> Array:
        part = outside(span, block)
        return outside(span, invert(part)) + (block - part) / size

    outward = lax.custom_linear_solve(shifted, outside(span, pushed), solve, symmetric=True)
    turned = matmul(vectors, within * inverse) + outside(span, outward)
    turned -= matmul(known, matmul(tangents[1].T, vectors))
    no_change = jax.custom_derivatives.zero_from_primal(pairs.converged)
    return pairs, Eigenpairs(within.diagonal(), turned, no_change, within * is_copy)
