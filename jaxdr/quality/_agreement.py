"""How far two labellings of the same rows agree."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import ArrayLike, Count, Work, arrays, checks, compiled


@checks.public
def adjusted_rand_index(
    labels: ArrayLike, other: ArrayLike, *, where: ArrayLike | None = None
) -> Array:
    """The agreement of two labellings on pairs of rows: 1 if they are equal, and 0 for chance.

    From Hubert and Arabie (1985). Labels may be of any kind. Takes O(n log n) time.

    Rows for which `where` is false are ignored.

    Examples:
        >>> from jaxdr import quality
        >>> float(quality.adjusted_rand_index([0, 0, 1, 1], ["b", "b", "a", "a"]))
        1.0
    """
    return _score(_rand, labels, other, where)


@checks.public
def normalized_mutual_info(
    labels: ArrayLike, other: ArrayLike, *, where: ArrayLike | None = None
) -> Array:
    """The mutual information of two labellings, divided by their mean entropy: from 0 to 1.

    Rows for which `where` is false are ignored.

    Examples:
        >>> from jaxdr import quality
        >>> round(float(quality.normalized_mutual_info([0, 0, 1, 1], [0, 1, 0, 1])), 3)
        0.0
    """
    return _score(_information, labels, other, where)


def _score(
    formula: Callable[..., Array], labels: ArrayLike, other: ArrayLike, where: ArrayLike | None
) -> Array:
    checks.check_row_order(labels, other, "labels", "other")
    inputs = checks.Inputs(work=Work.ROWS, where=where)
    first = inputs.labels(labels, "labels", None)[0]
    second = inputs.labels(other, "other", len(first))[0]
    inputs.needs_rows(1)
    rows, n = inputs.laid_out(first)
    last = len(rows) - 1  # a label that no row that counts can have, which sorts to the end
    return inputs.result(
        formula(inputs.per_row(first, fill=last), inputs.per_row(second, fill=last), n)
    )


def _group_sizes(a: Array, b: Array) -> list[Array]:
    """For each row, how many share its first label, its second, and both. No table is built."""
    a, b = lax.sort((a, b), num_keys=2)
    starts_cell = (jnp.diff(a, prepend=a[0]) != 0) | (jnp.diff(b, prepend=b[0]) != 0)
    return [jnp.bincount(codes, length=len(a))[codes] for codes in (a, b, jnp.cumsum(starts_cell))]


@compiled
def _rand(a: Array, b: Array, n: Count) -> Array:
    # Each kind of pair is counted on its own: found by subtraction, a rare kind would round away.
    first, second, both = _group_sizes(a, b)
    counts = both - 1, first - both, second - both, n - first - second + both
    together, only_a, only_b, apart = (
        count.mean(dtype=float, where=arrays.valid_mask(a, n)) for count in counts
    )
    spread = (together + only_a) * (only_a + apart) + (together + only_b) * (only_b + apart)
    return jnp.where(only_a + only_b == 0, 1, 2 * (together * apart - only_a * only_b) / spread)


@compiled
def _information(a: Array, b: Array, n: Count) -> Array:
    surprises = (jnp.log1p((n - size) / size) for size in _group_sizes(a, b))
    first, second, joint = (each.mean(where=arrays.valid_mask(a, n)) for each in surprises)
    return jnp.where(first + second == 0, 1, jnp.clip(2 - 2 * joint / (first + second), 0, 1))
