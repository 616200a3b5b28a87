"""What a fitted NMF does with rows."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    PyTree,
    Rows,
    arrays,
    checks,
    compiled,
    is_sparse,
    loop,
    sparse,
)
from jaxdr.embedding.nmf._inputs import as_rows_and_mask, scaled
from jaxdr.embedding.nmf._records import NMF, Terms
from jaxdr.embedding.nmf._updates import ahead, overshoots, updater


def best_amounts(terms: Terms, x: Rows, mask: Rows | None, h: Array) -> Array:
    """The best W' for this H. Each row takes steps until it has settled itself."""
    given = terms, x, mask, h
    update, eps = _updater(lax.stop_gradient(given)), float(jnp.finfo(h.dtype).eps)
    tolerance, n_most = (eps**0.8, 500) if terms.is_squared else (eps**0.6, 60)

    def advance(state: tuple[Array, ...]) -> PyTree:
        old, start, n_steps, is_settled, n_iter = state
        new = jnp.where(is_settled, old, update(start))
        n_steps = jnp.where(overshoots(terms, old, start, new) > 0, 0, n_steps + 1)
        is_settled |= ~(arrays.down(jnp.abs(new - start)) > tolerance * arrays.down(new))
        return new, ahead(terms, new, old, n_steps), n_steps, is_settled, n_iter + 1

    sums = sparse.row_sums(x) if is_sparse(x) else x.sum(axis=1)
    even = lax.stop_gradient(arrays.safe_divide(sums, h.sum()) * h.any(axis=1, keepdims=True))
    start = even, even, jnp.zeros(len(x), jnp.int32), jnp.zeros(len(x), bool), jnp.int32(0)
    w = lax.while_loop(
        lambda state: ~state[3].all() & (state[4] < n_most * h.itemsize // 4), advance, start
    )[0]
    return loop.at_fixed_point(
        lambda given, w: _updater(given)(w), 0, given, w, jnp.ones((), w.dtype), jnp.array(True)
    )


def _updater(given: tuple) -> Callable[[Array], Array]:
    terms, x, mask, h = given
    return updater(terms, x, mask, h, is_of_rows=True)


@checks.layer
def transform(model: NMF, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
    """The weights W (m, k) that best reconstruct new rows (m, D), or their observed entries."""
    inputs = checks.Inputs(model, NMF)
    x, mask = as_rows_and_mask(inputs, x, mask, model._n_columns)
    if mask is not None:
        return inputs.result(_transform(model, x, mask))
    return inputs.by_row(_transform, model, x, unused=["embedding"])


@compiled
def _transform(model: NMF, x: Rows, mask: Array | None = None) -> Array:
    terms, root = model._terms, jnp.sqrt(model._terms.unit)
    x, mask = jax.tree.map(lambda a: a.astype(root.dtype) if a.dtype.kind == "f" else a, (x, mask))
    return best_amounts(terms, scaled(x, terms.unit), mask, model.components / root).T * root


@checks.layer
def inverse_transform(model: NMF, embedding: ArrayLike) -> Array:
    """The reconstruction WH (m, D) for weights W (m, k). It imputes any masked entries."""
    inputs = checks.Inputs(model, NMF)
    embedding = inputs.coordinates(embedding, model.embedding)
    n_bytes = len(embedding) * model._n_columns * embedding.dtype.itemsize
    checks.check_room(n_bytes, "A dense WH", "Take a few rows at a time")
    return inputs.by_row(
        lambda model, w: compiled(arrays.matmul)(w, model.components), model, embedding
    )


def top_words(model: NMF, vocabulary: Sequence[str], n_words: int = 10) -> list[list[str]]:
    """The top-weighted words of each component, largest first. `vocabulary` names the columns."""
    checks.check_class(model, "model", NMF)
    return checks.heaviest_words(model.components, vocabulary, n_words)
