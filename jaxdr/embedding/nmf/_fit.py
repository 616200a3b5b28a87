"""NMF: alternating updates of W and H, with momentum."""

from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias, cast

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Flag,
    Role,
    Work,
    arrays,
    checks,
    compiled,
    is_sparse,
    loop,
    sparse,
)
from jaxdr.embedding.nmf._initialization import first_factors
from jaxdr.embedding.nmf._inputs import as_initialization, as_rows_and_mask, rescale_rows
from jaxdr.embedding.nmf._records import NMF, Factors, Problem
from jaxdr.embedding.nmf._transform import best_amounts
from jaxdr.embedding.nmf._updates import ahead, misfit, overshoots, updater

State: TypeAlias = loop.State[Factors, tuple[Array, Array, Array, Array]]
"""It carries the factors before the last step, the steps of momentum, and the last loss seen."""

_EMPTY = Flag(
    "empty_components",
    "Some components are all 0. Lower l1 and l2, or n_components.",
)
_MOST_MOMENTUM = 30
"""As a number of steps. Each factor's target moves, so it may not grow without end."""
_CHECKED_EVERY = 10


@compiled
def loss(problem: Problem, params: Factors) -> Array:
    """How far WH is from X, with the penalties."""
    Problem.check(problem)
    return _unscaled(problem, _scaled_loss(problem, *_inside(problem, params)))


def update_factors(problem: Problem, state: State) -> State:
    """Update W and then H, each from a point ahead of it. Momentum falls where it has overshot."""
    factors, terms = _inside(problem, state.params), problem.terms
    *last, n_steps, last_loss = state.opt_state
    # A multiplicative update never leaves 0, so it starts from just above.
    floor = 0 if problem.is_squared else jnp.finfo(last_loss.dtype).eps ** 0.7 * problem.level
    start_w, start_h = (
        jnp.maximum(ahead(terms[0], *both, n_steps), floor)
        for both in zip(factors, last, strict=True)
    )
    w = updater(terms[0], problem.x, problem.mask, start_h, True)(start_w)
    columns = (
        problem.x if not problem.is_squared or problem.transposed is None else problem.transposed
    )
    h = updater(terms[1], columns, problem.mask, w, False)(start_h)

    is_checked = state.n_iter % _CHECKED_EVERY == _CHECKED_EVERY - 1
    value = lax.cond(
        is_checked, lambda: lax.stop_gradient(_scaled_loss(problem, w, h)), lambda: last_loss
    )
    has_overshot = (overshoots(terms[0], factors[1], start_h, h).sum() > 0) | (value > last_loss)
    n_steps = jnp.where(has_overshot, n_steps // 4, jnp.minimum(n_steps + 1, _MOST_MOMENTUM))
    is_settled = is_checked & ~(
        jnp.abs(last_loss - value) > cast(Array, problem.tol) * value + problem.rounding
    )
    return loop.next_state(
        problem, state, _outside(problem, w, h), (*factors, n_steps, value), is_settled
    )


@compiled
def step(problem: Problem, state: State) -> State:
    """`update_factors` once. A converged state is unchanged, so it suits `lax.scan`."""
    Problem.check(problem, state)
    return loop.unless_converged(update_factors, problem, state)


@compiled(Role.STAGE)
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first step."""
    Problem.check(problem)
    factors = problem.start or _outside(problem, *first_factors(lax.stop_gradient(problem), key))
    carried = *_inside(problem, factors), jnp.int32(0), jnp.array(jnp.inf, problem.x.dtype)
    return loop.first_state(problem, factors, carried)


@checks.public
def fit(
    x: ArrayLike,
    n_components: int,
    *,
    key: Array | None = None,
    loss: Literal["squared", "kl"] = "squared",
    init: str | tuple[ArrayLike, ArrayLike] = "nndsvd",
    mask: ArrayLike | None = None,
    where: ArrayLike | None = None,
    l1: float | Array = 0.0,
    l2: float | Array = 0.0,
    max_iter: int = 1000,
    tol: float | Array = 1e-4,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> NMF:
    """Find non-negative W and H whose product approximates X (Lee and Seung 1999).

    The loss is |X - WH|² / 2, by HALS, or Σ x ln(x / y) - x + y for y in WH, by multiplicative
    updates; both with momentum. A step takes O(k · nonzeros + (n + D)k²) time, and memory is that
    of X and the factors. With a mask, the squared loss takes O(nDk²) time and O((n + D)k²) memory.

    Args:
        x: (n, D) non-negative rows, dense or sparse.
        n_components: k.
        key: Needed for `init="random"`.
        loss: `"squared"`, or `"kl"`, the Kullback-Leibler divergence, which suits counts.
        init: `"nndsvd"`, from the singular vectors; `"random"`; or a tuple of W and H.
        mask: (n, D), true where an entry is known. The others are left out, and may be NaN.
        where: (n,) booleans, which may be traced. The other rows are ignored, and get zeros.
        l1: Makes both factors sparse. For X of root mean square 1, it adds l1 (D ΣW + n ΣH). On
            other scales it has the same effect, and a mask scales it by the fraction of entries
            that are observed.
        l2: Shrinks both, by adding l2 (D |W|² + n |H|²) / 2 in the same way.
        max_iter: The maximum number of steps.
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
    problem = partial(
        prepare,
        x,
        n_components,
        loss=loss,
        init=init,
        mask=mask,
        where=where,
        l1=l1,
        l2=l2,
        max_iter=max_iter,
        tol=tol,
    )
    why = "Its factors are not unique. Differentiate nmf.transform, or a scan of nmf.step."
    return loop.fit(
        problem,
        _init,
        update_factors,
        finish,
        key=key,
        max_time=max_time,
        callback=callback,
        progress=progress,
        derivative=why,
    )


@loop.piece
def prepare(
    x: ArrayLike,
    n_components: int,
    *,
    loss: Literal["squared", "kl"] = "squared",
    init: str | tuple[ArrayLike, ArrayLike] = "nndsvd",
    mask: ArrayLike | None = None,
    where: ArrayLike | None = None,
    l1: float | Array = 0.0,
    l2: float | Array = 0.0,
    max_iter: int = 1000,
    tol: float | Array = 1e-4,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs = loop.inputs(Work.ROWS, where=where)
    x, mask = as_rows_and_mask(inputs, inputs.kept_data(x), inputs.kept_data(mask, name="mask"))
    k = checks.as_count(n_components, "n_components")
    is_squared = checks.as_choice(loss, "loss", ("squared", "kl")) == "squared"
    init, start = as_initialization(inputs, init, x, k)
    l1, l2, tol = inputs.number(l1, "l1"), inputs.number(l2, "l2"), inputs.number(tol, "tol")
    n_numbers = sum(x.shape) * k * (4 + k * (mask is not None and is_squared))
    checks.check_room(n_numbers * x.dtype.itemsize, "This NMF", "Lower n_components")

    x, n = inputs.laid_out(x)
    x, mask, terms, level, rounding, status = rescale_rows(
        x, n, inputs.per_row(mask, fill=0), l1, l2, k, is_squared
    )
    problem = Problem(
        x=inputs.noted(x, status),
        transposed=sparse.transpose(x) if is_sparse(x) else None,
        mask=mask,
        terms=terms,
        level=level,
        rounding=rounding,
        start=start and replace(start, embedding=inputs.per_row(start.embedding, fill=0)),
        n_components=k,
        init=init,
        max_iter=checks.as_max_iter(max_iter),
        tol=tol,
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> NMF:
    """The model at this state, with the best W for its H."""
    Problem.check(problem, state)
    return loop.conclude(problem, _model(problem, state))


_init = init  # inside `fit`, that name is an argument's


def _inside(problem: Problem, factors: Factors) -> tuple[Array, Array]:
    """W' and H for the scaled rows, as the updates take them."""
    root = jnp.sqrt(problem.terms[0].unit)
    return factors.embedding.T / root, factors.components / root


def _outside(problem: Problem, w: Array, h: Array) -> Factors:
    root = jnp.sqrt(problem.terms[0].unit)
    return Factors(w.T * root, h * root)


def _scaled_loss(problem: Problem, w: Array, h: Array) -> Array:
    penalties = [
        (terms.l1 * part + terms.l2 / 2 * part**2).sum()
        for terms, part in zip(problem.terms, (w, h), strict=True)
    ]
    return misfit(problem.is_squared, problem.x, problem.mask, w, h) + sum(penalties)


def _unscaled(problem: Problem, value: Array) -> Array:
    unit = problem.terms[0].unit
    return arrays.times_square(value, unit) if problem.is_squared else value * unit


@compiled(Role.STAGE)
def _model(problem: Problem, state: State) -> NMF:
    h = _inside(problem, state.params)[1]
    w = best_amounts(problem.terms[0], problem.x, problem.mask, h)
    value = _unscaled(problem, small := _scaled_loss(problem, w, h))
    flags = {
        checks.OVERFLOW: ~jnp.isfinite(value),
        checks.UNDERFLOW: (value == 0) & (small > 0),
        _EMPTY: ~(w.any(axis=1) & h.any(axis=1)).all(),
    }
    factors = _outside(problem, w, h)
    results = factors.embedding, factors.components, value, state.n_iter, state.converged
    return NMF(*results, loop.final_status(state, flags), problem.terms[0])
