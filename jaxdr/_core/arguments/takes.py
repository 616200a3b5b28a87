"""The kinds of argument that methods take. One annotation declares a setting, with its limits.

A function that the frame wraps gets each argument in its checked form.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments import metrics
from jaxdr._core.arguments.given import Check, Given, rows_check
from jaxdr._core.arguments.inputs import as_matrix, with_shape
from jaxdr._core.arguments.metrics import EUCLIDEAN, as_metric, as_rows
from jaxdr._core.arguments.optimizers import as_optimizer
from jaxdr._core.arguments.settings import (
    as_choice,
    as_count,
    as_function,
    as_key,
    as_number,
    check_class,
    out_of_range,
)
from jaxdr._core.arguments.sparse_input import as_dense_or_sparse, is_sparse
from jaxdr._core.arguments.sparse_metrics import as_any_rows, n_stored
from jaxdr._core.arguments.weights import as_weights
from jaxdr._core.values.status import all_clear, listing, status_of
from jaxdr._core.values.tracing import is_concrete

Fitted = TypeVar("Fitted")

MOST_NUMBERED = 16_000_000
"""The most rows of a method whose row numbers ride in float32."""


def metric_of(given: Given) -> metrics.Metric:
    """The call's `metric` argument, if it has declared one."""
    return given["metric"] if isinstance(given["metric"], metrics.Metric) else EUCLIDEAN


def rows(
    least: int = 1,
    *,
    sparse: bool = False,
    metric: Callable[[Given], Any] = metric_of,
    most: int | None = None,
) -> Check:
    """A data set that suits its metric."""

    def run(x: Any, name: str, given: Given) -> Any:
        x, status = (as_any_rows if sparse else as_rows)(x, metric(given), name, min_rows=least)
        if most and len(x) > most:
            raise ValueError(
                f"{name} has {len(x):,} rows, but this takes at most {most:,}. Merge near "
                "rows, and pass their counts as sample_weight if it takes that."
            )
        given.finite.append(x)
        return given.noting(x, status)

    return rows_check("dense or sparse rows" if sparse else "rows", run)


def metric_check(run: Callable[[Any, str, Given], Any], *, is_symmetric: bool = False) -> Check:
    """A metric. A user's function is tried on the rows."""

    def tried(metric: metrics.Metric, given: Given) -> metrics.Metric:
        if metric.name != "function":
            return metric
        return given.noting(*metrics.surveyed(metric, given.rows, is_symmetric))

    return Check("a metric's name or a function", run, at_last=tried)


def count(low: int = 1, high: Callable[[Given], int] | None = None, why: str = "") -> Check:
    """A static whole number. `why` says where the upper limit comes from."""
    return Check(
        "a whole number",
        lambda value, name, given: as_count(value, name, low, high and high(given), why),
    )


def number(
    low: float | None = 0, high: Any = None, why: str = "", *, positive: bool = False
) -> Check:
    """A traced number of the rows' type. Out of range, it raises or sets `invalid_<name>`.

    `high` may be a function of the other arguments, which `why` then puts in words.
    """
    least = "above 0" if positive else None if low is None else f"at least {low}"
    limits = " and ".join(filter(None, ["finite", least, high and f"at most {why or high}"]))

    def run(value: Any, name: str, given: Given) -> Array:
        most = high(given) if callable(high) else high
        value = as_number(value, name, given.rows.dtype, low, most, why, positive=positive)
        if is_concrete(value):
            return clear(value, name, given)
        is_valid = (
            jnp.isfinite(value) & (value == value.clip(low, most)) & (not positive or value > 0)
        )
        return given.noting(value, status_of({out_of_range(name, limits): ~is_valid}))

    def clear(value: Any, name: str, given: Given) -> Any:
        return given.noting(value, all_clear(out_of_range(name, limits)))

    return Check(f"a number, {limits}", run, clear)


def start(*names: str) -> Check:
    """One of the named starts of a map, or the map itself."""

    def run(init: Any, name: str, given: Given) -> Any:
        if isinstance(init, str):
            return as_choice(init, name, names)
        shape = len(given.rows), given["n_components"]
        return with_shape(as_matrix(init, name), name, shape).astype(given.rows.dtype)

    return Check(f"one of {names}, or an array", run)


def _model(model: Any, name: str, given: Given) -> Any:
    check_class(model, name, given.bound.signature.parameters[name].annotation.__origin__)
    status = getattr(model, "status", all_clear())
    if any(np.ndim(flag) for flag in status.flags.values()):
        raise ValueError(f"{name} is a batch of models. Apply it with jax.vmap, one at a time.")
    given.names = getattr(model, "feature_names", None)
    return given.noting(model, status)


def new_rows(*, sparse: bool = False, may_be_far: bool = False) -> Check:
    """Rows for a fitted model. Only if they `may_be_far` can sparse distances leave a row empty."""

    def run(x: Any, name: str, given: Given) -> Any:
        model = given["model"] or given["state"]
        width = model._n_columns if hasattr(model, "_n_columns") else model._rows.shape[1]
        if not hasattr(model, "_metric"):  # a traced NaN then spoils its own row, by arithmetic
            return (as_dense_or_sparse if sparse else as_matrix)(x, name, n_columns=width)
        is_precomputed = model._metric.name == "precomputed"
        if is_precomputed and getattr(x, "shape", ())[1:] not in ((), (width,)):
            raise ValueError(
                f"This model was fitted without rows, so {name} must hold {width} columns: the "
                f"distances to the training rows. It has {x.shape[1]}."
            )
        check = as_any_rows if sparse else as_rows
        x = given.noting(*check(x, model._metric, name, n_columns=width))
        if is_precomputed and is_sparse(x) and is_concrete(x) and not may_be_far:
            _refuse_far_rows(x, name)
        return x

    return rows_check("rows with the model's columns", run)


def _refuse_far_rows(distances: Any, name: str) -> None:
    if rows := np.flatnonzero(n_stored(distances) == 0).tolist():
        raise ValueError(
            f"Rows {listing(rows)} of {name} hold no distance, so they have no place. Store "
            "those to their nearest training rows."
        )


def _points(y: Any, name: str, given: Given) -> Array:
    return as_matrix(y, name, n_columns=given["model"].embedding.shape[1])


def more_rows(x: Any, name: str, given: Given) -> Array:
    """Rows that are measured against the data set, in its type."""
    first = given.rows
    x = given.noting(*as_rows(x, metric_of(given), name, n_columns=first.shape[1]))
    return x.astype(first.dtype)


def _weights(weights: Any, name: str, given: Given) -> Array:
    return given.noting(*as_weights(weights, len(given.rows), given.rows.dtype))


def _key(key: Any, name: str, given: Given) -> Array:
    return as_key(key, "This method")


def _steps(value: Any, name: str, given: Given) -> Array:
    """As an array, so that another limit compiles nothing."""
    return jax.device_put(np.int32(as_count(value, name, 0, 2**31 - 1)))


Rows = Annotated[Any, rows()]
SeveralRows = Annotated[Any, rows(2)]
AnyRows = Annotated[Any, rows(sparse=True)]
SeveralAnyRows = Annotated[Any, rows(2, sparse=True)]
MoreRows = Annotated[Any, rows_check("rows with the same columns", more_rows)]
Model = Annotated[Fitted, Check("a fitted model", _model)]
NewRows = Annotated[Any, new_rows()]
NewAnyRows = Annotated[Any, new_rows(sparse=True)]
FarRows = Annotated[Any, new_rows(sparse=True, may_be_far=True)]
Points = Annotated[Any, Check("rows in the model's embedding", _points)]
Weights = Annotated[Any, Check("a weight for each row", _weights, _weights)]
Key = Annotated[Any, Check("a key, which is needed", _key, _key)]

Count = Annotated[int, count()]
UpToRows = Annotated[int, count(1, lambda given: len(given.rows), "the number of rows")]
UpToColumns = Annotated[int, count(1, lambda given: given.rows.shape[1], "the number of columns")]
UnderRows = Annotated[
    int, count(1, lambda given: len(given.rows) - 1, "one less than the rows of x")
]
Landmarks = Annotated[
    int,
    Check(
        "a whole number",
        lambda m, name, given: as_count(
            m, name, given["n_components"] + 1, len(given.rows), "len(x)"
        ),
    ),
]
Steps = Annotated[Any, Check("a whole number", _steps)]
Bytes = Annotated[float, Check("a size in bytes", lambda size, *_: int(min(size, 2**63)))]

Number = Annotated[Any, number(None)]
NotNegative = Annotated[Any, number()]
Positive = Annotated[Any, number(positive=True)]
Share = Annotated[Any, number(0, 1)]

Metric = Annotated[Any, metric_check(lambda each, *_: as_metric(each))]
SymmetricMetric = Annotated[Any, metric_check(lambda each, *_: as_metric(each), is_symmetric=True)]
Function = Annotated[Any, Check("a function", lambda each, name, _: as_function(each, name))]
Optimizer = Annotated[Any, Check("an optax optimiser", lambda each, *_: as_optimizer(each))]
