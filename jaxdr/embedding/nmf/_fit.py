"""NMF's loss, its step, and `fit`."""

from dataclasses import replace
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import can_pad, padded, resized
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.execution.memory import check_room
from jaxdr._core.execution.programs import compiled
from jaxdr._core.method import loop
from jaxdr._core.method.iterative import iterative_method
from jaxdr._core.method.states import State
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import are_real, power_of_two, safe_divide, safe_sqrt
from jaxdr._core.values.status import OVERFLOW, UNDERFLOW, Trouble, status_of
from jaxdr.embedding.nmf._inputs import Mask, Rows, Start
from jaxdr.embedding.nmf._records import NMF, Factors, Terms
from jaxdr.embedding.nmf._start import first_factors
from jaxdr.embedding.nmf._transform import best_amounts, scaled
from jaxdr.embedding.nmf._updates import ahead, misfit, overshoots, updater

_EMPTY = Trouble(
    "empty_components",
    "Some components are all 0. Lower l1 and l2, or n_components.",
)
_UNSEEN = Trouble(
    "unknown_rows_or_columns",
    "mask leaves a row or a column without any known entry, so it is fitted as 0.",
)
_MOST_MOMENTUM = 30
"""As a number of steps. Each factor's target moves, so it may not grow without end."""
_CHECKED_EVERY = 10


def _inside(problem: Bundle, factors: Factors) -> tuple[Array, Array]:
    root = jnp.sqrt(problem.terms[0].unit)
    return factors.embedding.T / root, factors.components / root


def _outside(problem: Bundle, w: Array, h: Array) -> Factors:
    root = jnp.sqrt(problem.terms[0].unit)
    return Factors(w.T * root, h * root)


def _scaled_loss(problem: Bundle, w: Array, h: Array) -> Array:
    penalties = [
        (terms.l1 * part + terms.l2 / 2 * part**2).sum()
        for terms, part in zip(problem.terms, (w, h), strict=True)
    ]
    return misfit(problem.loss == "squared", problem.x, problem.mask, w, h) + sum(penalties)


def _unscaled(problem: Bundle, value: Array) -> Array:
    unit = problem.terms[0].unit
    return lax.optimization_barrier(value * unit) * (unit if problem.loss == "squared" else 1)


def _loss(problem: Bundle, factors: Factors) -> Array:
    return _unscaled(problem, _scaled_loss(problem, *_inside(problem, factors)))


def _step(problem: Bundle, state: State) -> State:
    """Update W and then H, each from a point ahead of it. Momentum falls where it has overshot."""
    factors, (*last, n_steps, last_loss), terms = (
        _inside(problem, state.params),
        state._memory,
        problem.terms,
    )
    # A multiplicative update never leaves 0, so it starts from just above.
    floor = (
        0 if problem.loss == "squared" else jnp.finfo(last_loss.dtype).eps ** 0.7 * problem.level
    )
    start_w, start_h = (
        jnp.maximum(ahead(terms[0], *both, n_steps), floor)
        for both in zip(factors, last, strict=True)
    )
    w = updater(terms[0], problem.x, problem.mask, start_h, True)(start_w)
    columns = (
        problem.x if problem.loss == "kl" or problem.transposed is None else problem.transposed
    )
    h = updater(terms[1], columns, problem.mask, w, False)(start_h)

    is_checked = state.n_iter % _CHECKED_EVERY == _CHECKED_EVERY - 1
    value = lax.cond(
        is_checked, lambda: lax.stop_gradient(_scaled_loss(problem, w, h)), lambda: last_loss
    )
    has_overshot = (overshoots(terms[0], factors[1], start_h, h).sum() > 0) | (value > last_loss)
    n_steps = jnp.where(has_overshot, n_steps // 4, jnp.minimum(n_steps + 1, _MOST_MOMENTUM))
    is_settled = is_checked & ~(jnp.abs(last_loss - value) > problem.tol * value + problem.rounding)
    return replace(
        state,
        params=_outside(problem, w, h),
        converged=is_settled,
        _memory=(*factors, n_steps, value),
    )


def _init(problem: Bundle, key: Array | None) -> State:
    factors = problem.init
    if isinstance(factors, str):
        factors = _outside(problem, *first_factors(lax.stop_gradient(problem), key))
    return State(
        factors,
        _memory=(*_inside(problem, factors), jnp.int32(0), jnp.array(jnp.inf, problem.x.dtype)),
    )


def _prepare(given: Bundle) -> dict[str, Any]:
    (n_rows, d), k, mask, init = given.x.shape, given.n_components, given.mask, given.init
    n_numbers = (n_rows + d) * k * (4 + k * (mask is not None and given.loss == "squared"))
    check_room(n_numbers * given.x.dtype.itemsize, "This NMF", "Lower n_components")
    x, n = padded(given.x, where=given.may_pad and can_pad(given))
    mask = None if mask is None else resized(mask, len(x), fill=0)
    data = _surveyed(x, n, mask, given.l1, given.l2, k, given.loss == "squared")
    return data | {
        "n": n,
        "transposed": sparse.transpose(data["x"]) if is_sparse(x) else None,
        "init": init
        if isinstance(init, str)
        else replace(init, embedding=resized(init.embedding, len(x), fill=0)),
        "sizes": {"embedding": n_rows},
    }


@compiled
def _surveyed(
    x: Any, n: Any, mask: Any, l1: Array, l2: Array, k: int, is_squared: bool
) -> dict[str, Any]:
    """The rows in a safe unit, and the penalties that their size and shape call for."""
    x = x if is_sparse(x) else jnp.where(are_real(x, n)[:, None], x, 0)
    values = sparse.entries(x)[0] if is_sparse(x) else x
    unit, n_rows = power_of_two(jnp.sqrt(values.max())) ** 2, jnp.asarray(n, x.dtype)
    mask = None if mask is None else mask.astype(x.dtype)
    n_known = n_rows * x.shape[1] if mask is None else mask.sum()
    size = safe_sqrt(safe_divide(jnp.square(values / unit).sum(), n_known))
    size_of_loss = size if is_squared else 1
    l1, l2 = l1 * size_of_loss * safe_sqrt(size), l2 * size_of_loss
    terms = [
        Terms(unit, l1 * n_known / count, l2 * n_known / count, is_squared)
        for count in (n_rows, x.shape[1])
    ]
    is_unseen = (
        mask is not None and (~mask.any(axis=1) & are_real(x, n)).any() | ~mask.any(axis=0).all()
    )
    return {
        "x": scaled(x, unit),
        "mask": mask,
        "terms": terms,
        "level": safe_sqrt(
            safe_divide((values / unit).sum(), k * n_known)
        ),  # of a factor's entries
        "rounding": jnp.finfo(x.dtype).eps / 100 * ((values / unit) ** (1 + is_squared)).sum(),
        "status": status_of({_UNSEEN: is_unseen}),
    }


def _result(problem: Bundle, state: State) -> NMF:
    h = _inside(problem, state.params)[1]
    w = best_amounts(problem.terms[0], problem.x, problem.mask, h)
    value = _unscaled(problem, small := _scaled_loss(problem, w, h))
    flags = {
        OVERFLOW: ~jnp.isfinite(value),
        UNDERFLOW: (value == 0) & (small > 0),
        _EMPTY: ~(w.any(axis=1) & h.any(axis=1)).all(),
    }
    factors = _outside(problem, w, h)
    results = factors.embedding, factors.components, value, state.n_iter, state.converged
    return NMF(*results, status_of(flags), problem.terms[0])


def fit(
    x: Rows,
    n_components: takes.Count,
    *,
    key: Array | None = None,
    loss: Literal["squared", "kl"] = "squared",
    init: Start = "nndsvd",
    mask: Mask = None,
    l1: takes.NotNegative = 0.0,
    l2: takes.NotNegative = 0.0,
    max_iter: takes.Steps = 1000,
    tol: takes.NotNegative = 1e-4,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> NMF:
    """Find W and H, with nothing negative, whose product is near X (Lee and Seung 1999).

    The loss is |X - WH|² / 2, by HALS, or Σ x ln(x / y) - x + y for y in WH, by multiplicative
    updates; both with momentum. A step takes O(k · nonzeros + (n + D)k²) time, and memory is that
    of X and the factors. With a mask, the squared loss takes O(nDk²) time and O((n + D)k²) memory.

    Args:
        x: (n, D) rows, dense or sparse, with nothing negative.
        n_components: k.
        key: Needed for `init="random"`.
        loss: `"squared"`, or `"kl"`, the Kullback-Leibler divergence, which suits counts.
        init: `"nndsvd"`, from the singular vectors; `"random"`; or a tuple of W and H.
        mask: (n, D), true where an entry is known. The others are left out, and may be NaN.
        l1: Makes both factors sparse. For X of root mean square 1, it adds l1 (D ΣW + n ΣH). On
            other scales it has the same effect, and a mask lowers it by the share that is known.
        l2: Shrinks both, by adding l2 (D |W|² + n |H|²) / 2 in the same way.
        max_iter: The most steps.
        tol: Stop once ten steps change the loss by less than this share of it.
        max_time: Stop after this many seconds of steps.
        callback: Sees the state after each step, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import nmf
        >>> x = np.array([[1, 2, 3], [2, 4, np.nan], [3, 6, 9]])
        >>> model = nmf.fit(x, 1, mask=~np.isnan(x))
        >>> print(nmf.inverse_transform(model, model.embedding)[1].round(1))
        [2. 4. 6.]
    """
    return _NMF.fit(**locals())


_NMF = iterative_method(
    _prepare,
    _init,
    _step,
    _loss,
    finish=_result,
    derivative="Its factors are not unique. Differentiate nmf.transform, or a scan of nmf.step.",
    settings=fit,
    name="NMF",
)
prepare, init, step = _NMF.prepare, _NMF.init, _NMF.step
loss, finish = _NMF.loss, _NMF.finish
