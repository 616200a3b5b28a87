"""The checks that the LASSO's functions share."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, Rows, checks
from jaxdr.selection import _linear
from jaxdr.selection._target import Target
from jaxdr.selection.lasso._records import Problem
from jaxdr.selection.lasso._solve import default_alphas


def as_problem(
    inputs: checks.Inputs,
    x: Rows,
    target: Target,
    standardize: bool,
    refit: bool,
    sample_weight: ArrayLike | None,
    tol: float | Array,
    max_iter: int,
) -> Problem:
    """What the solvers take, for checked rows and a checked target."""
    weights, tol = inputs.weights(sample_weight), inputs.number(tol, "tol", positive=True)
    checks.keep_relations()
    _linear.check_room_for(x, target, 1, "Drop the columns that are unused")
    inputs.noted(target, checks.all_clear())
    x, _ = inputs.laid_out(x)
    target = replace(target, values=inputs.per_row(target.values))
    weights = inputs.per_row(weights, fill=0)
    return Problem(
        x, target, weights, tol, checks.as_max_iter(max_iter), bool(standardize), bool(refit)
    )


def as_alphas(
    inputs: checks.Inputs,
    problem: Problem,
    alphas: Any,
    min_ratio: float | Array | None,
    n_paths: int = 1,
) -> Array:
    """The given penalties, or so many of the default grid."""
    n_rows, n_columns, dtype = int(inputs.n), problem.x.shape[1], problem.x.dtype
    ratio = inputs.optional_number(min_ratio, "min_ratio", 1, positive=True)
    count = len(alphas) if np.ndim(alphas) else checks.as_count(alphas, "alphas")
    _linear.check_room_for(
        problem.x, problem.target, count * n_paths, "Ask for fewer alphas or folds"
    )
    if np.ndim(alphas) == 0:
        if ratio is None:
            ratio = jax.device_put(np.asarray(1e-3 if n_rows > n_columns else 1e-2, dtype))
        return default_alphas(problem, ratio, count)
    if min_ratio is not None:
        raise ValueError("min_ratio sets the default grid, but alphas are given. Drop one.")
    alphas = checks.as_vector(alphas, "alphas", len(alphas)).astype(dtype)
    if checks.is_concrete(alphas) and (least := np.asarray(alphas).min()) < 0:
        raise ValueError(f"alphas must be at least 0, but one is {least}.")
    return alphas
