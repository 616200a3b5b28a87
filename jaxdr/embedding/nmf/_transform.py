"""What a fitted NMF does with rows."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arguments import takes
from jaxdr._core.arguments.public import public
from jaxdr._core.arguments.settings import check_class
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.arguments.vocabulary import heaviest_words
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.execution.sums import down
from jaxdr._core.method.fixed_point import at_fixed_point
from jaxdr._core.method.new_rows import in_blocks
from jaxdr._core.values.numerics import matmul, safe_divide
from jaxdr.embedding.nmf._inputs import Mask, Rows
from jaxdr.embedding.nmf._records import NMF, Terms
from jaxdr.embedding.nmf._updates import ahead, overshoots, updater


def scaled(x: Any, unit: Array) -> Any:
    """Dense or sparse rows over `unit`."""
    return sparse.with_values(x, sparse.entries(x)[0] / unit) if is_sparse(x) else x / unit


def best_amounts(terms: Terms, x: Any, mask: Any, h: Array) -> Array:
    """The best W' for this H. Each row takes steps until it has settled itself."""
    given = terms, x, mask, h
    update, eps = _updater(lax.stop_gradient(given)), float(jnp.finfo(h.dtype).eps)
    tolerance, n_most = (eps**0.8, 500) if terms.is_squared else (eps**0.6, 60)

    def advance(state: tuple[Array, ...]) -> Any:
        old, start, n_steps, is_settled, n_iter = state
        new = jnp.where(is_settled, old, update(start))
        n_steps = jnp.where(overshoots(terms, old, start, new) > 0, 0, n_steps + 1)
        is_settled |= ~(down(jnp.abs(new - start)) > tolerance * down(new))
        return new, ahead(terms, new, old, n_steps), n_steps, is_settled, n_iter + 1

    sums = sparse.row_sums(x) if is_sparse(x) else x.sum(axis=1)
    even = lax.stop_gradient(safe_divide(sums, h.sum()) * h.any(axis=1, keepdims=True))
    start = even, even, jnp.zeros(len(x), jnp.int32), jnp.zeros(len(x), bool), jnp.int32(0)
    w = lax.while_loop(
        lambda state: ~state[3].all() & (state[4] < n_most * h.itemsize // 4), advance, start
    )[0]
    return at_fixed_point(
        lambda given, w: _updater(given)(w), given, w, jnp.ones((), w.dtype), jnp.array(True)
    )


def _updater(given: Any) -> Callable[[Array], Array]:
    terms, x, mask, h = given
    return updater(terms, x, mask, h, is_of_rows=True)


@public
def transform(model: takes.Model[NMF], x: Rows, *, mask: Mask = None) -> Array:
    """The amounts (m, k) of the parts that best rebuild new rows (m, D), or their known entries."""
    if mask is not None:
        return _transform(model._terms, model.components, x, mask)
    return in_blocks(lambda rows: _transform(model._terms, model.components, rows, None), x, model)


@compiled
def _transform(terms: Terms, components: Array, x: Any, mask: Any) -> Array:
    root = jnp.sqrt(terms.unit)
    x, mask = jax.tree.map(lambda a: a.astype(root.dtype) if a.dtype.kind == "f" else a, (x, mask))
    return best_amounts(terms, scaled(x, terms.unit), mask, components / root).T * root


@public
def inverse_transform(model: takes.Model[NMF], embedding: takes.Points) -> Array:
    """WH, (m, D), for amounts (m, k). It fills the gaps of rows that had a mask."""
    n_bytes = len(embedding) * model._n_columns * embedding.dtype.itemsize
    check_room(n_bytes, "A dense WH", "Take a few rows at a time")
    return in_blocks(lambda block: compiled(matmul)(block, model.components), embedding, model)


def top_words(model: NMF, vocabulary: Sequence[str], n_words: int = 10) -> list[list[str]]:
    """The words that weigh most in each part, heaviest first. `vocabulary` names the columns."""
    check_class(model, "model", NMF)
    return heaviest_words(model.components, vocabulary, n_words)
