"""The checks of one public call, and what they leave for its result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxdr._core.checks import detail
from jaxdr._core.checks.boundary import with_flags
from jaxdr._core.checks.frames import Names, matched, names_of, refuse_container
from jaxdr._core.checks.inputs import ArrayLike, as_matrix, with_shape
from jaxdr._core.checks.labels import as_labels
from jaxdr._core.checks.masks import (
    TOO_FEW_KEPT,
    as_fitted,
    as_mask,
    kept_rows_of,
    put_back,
    refuse_mask,
    unmasked,
)
from jaxdr._core.checks.metrics import (
    EUCLIDEAN,
    Metric,
    MetricLike,
    as_metric,
    as_rows,
    probe_metric,
)
from jaxdr._core.checks.narrow import as_narrow_rows, is_large_and_narrow
from jaxdr._core.checks.new_rows import in_blocks
from jaxdr._core.checks.padding import blanked, can_pad, padded, resized, unpadded, with_columns
from jaxdr._core.checks.settings import (
    as_choice,
    as_number,
    check_class,
    count_up_to_rows,
    out_of_range,
)
from jaxdr._core.checks.sizes import Work, capacity, has_padded_columns
from jaxdr._core.checks.sparse_input import as_dense_or_sparse, is_sparse
from jaxdr._core.checks.sparse_metrics import as_any_rows, n_stored
from jaxdr._core.checks.weights import as_weights
from jaxdr._core.sparse import SparseRows
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.names import named
from jaxdr._core.values.numerics import Count, float_for, valid_mask
from jaxdr._core.values.records import with_fields
from jaxdr._core.values.status import (
    Flag,
    Status,
    all_clear,
    checked,
    listing,
    refuse_failure,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete

T = TypeVar("T")
Model = TypeVar("Model")
Data = TypeVar("Data", bound=Rows)

MOST_NUMBERED = 16_000_000
"""The most rows of a method whose row numbers ride in float32."""


class Inputs:
    """Checks a call's arguments, and remembers what its result needs of them.

    A concrete argument that is bad raises at once. A traced one cannot, so its flag is kept, and
    `result` turns the result into NaN. The names of a frame's columns and the number of rows
    before padding are kept too. A call on a fitted model starts with that, and its class. One that
    names its kind of `work` has its rows padded for that. With `where`, it works on the rows that
    are `kept`.
    """

    def __init__(
        self,
        model: Any = None,
        expected: type | None = None,
        name: str = "model",
        *,
        work: Work | None = None,
        where: ArrayLike | None = None,
    ) -> None:
        self.names: Names | None = None
        """Those of the model's columns, or else of the first frame's."""
        self.dtype: DTypeLike = np.float32
        """The rows' type, which numbers take too."""
        self.n: Count = 0
        """The rows that are not padding."""
        self.n_rows = 0
        """The length of the checked rows, before they are `laid_out`."""
        self.n_columns: Count | None = None
        """The columns that are not padding, if any may be."""
        self.n_components: Count | None = None
        """The clusters or components that are not padding, if any may be."""
        self.mask = as_mask(where)
        self._work, self._metric = work, "euclidean"
        self._shape: tuple[int, ...] = ()
        self._capacity = 0
        self._stages: list[Status] = []
        self._values: list[object] = []
        if expected is not None:
            check_class(model, name, expected)
            status = getattr(model, "status", all_clear())
            if any([flag.ndim for flag in status.flags.values()]):
                raise ValueError(
                    f"{name} is a batch of models. Apply it with jax.vmap, one at a time."
                )
            self.names = self.noted(model, status).feature_names

    def noted(self, value: T, status: Status) -> T:
        """`value`, once its status is kept for the result."""
        self._stages.append(status)
        self._values.append(value)
        return value

    def by_name(self, x: ArrayLike, name: str = "x") -> ArrayLike:
        """A frame's columns in the order of those seen first. An array stays as it is."""
        refuse_container(x, name)
        x = matched(x, self.names, name)
        self.names = self.names or names_of(x)
        return x

    def kept(self, values: Any, name: str = "x") -> Any:
        """An unchecked argument with an entry for each row, for the rows that `where` keeps."""
        return kept_rows_of(self.mask, values, name)

    def kept_data(self, x: Any, metric: Metric = EUCLIDEAN, name: str = "x") -> Any:
        """The unchecked data set, `by_name` and `kept`."""
        if metric.name == "precomputed":
            self.refuse_mask('metric="precomputed"', "Pass the rows, or x[where][:, where]")
        return self.kept(self.by_name(x, name), name)

    @property
    def n_kept(self) -> Array | None:
        """Under a traced `where`, how many of the first rows count. Otherwise all of them do."""
        return self.mask.count if self.mask and self.mask.is_padded else None

    def needs_rows(self, least: Count) -> None:
        """Flag a traced `where` that keeps fewer rows. A check of the shapes covers any other."""
        if self.mask and self.mask.is_padded:
            are_few = self.mask.is_kept.sum() < least
            self.noted(None, refuse_failure(status_of({TOO_FEW_KEPT: are_few})))

    def counted(self, n_rows: int, less: int = 0) -> Count:
        """How many of these `kept` rows count, `less` a few, as a number that programs trace."""
        return np.asarray(n_rows - less, np.int32) if self.n_kept is None else self.n_kept - less

    def refuse_mask(self, what: str, remedy: str) -> None:
        """For an argument that `where` cannot be applied to."""
        refuse_mask(self.mask, what, remedy)

    def refuse_traced_mask(self, what: str) -> None:
        """For an argument that cannot skip padding."""
        if self.n_kept is not None:
            raise ValueError(
                f"A traced where cannot be combined with {what}. Leave one of the two out, or pass "
                "the mask as a NumPy array that the traced function closes over."
            )

    def as_fitted(self, model: Model) -> Model:
        """A model with only the rows that it was fitted on. The result gets all of them again."""
        self.mask = getattr(model, "_mask", None)
        return as_fitted(model)

    def labels(self, labels: ArrayLike, name: str, length: int | None) -> tuple[Array, Any]:
        """`as_labels` of the `kept` rows. Their codes are less than the number that count."""
        codes, classes = as_labels(self.kept(labels, name), name, length)
        if self.n_kept is None:
            return codes, classes
        return as_labels(jnp.where(valid_mask(codes, self.n_kept), codes, len(codes)), name)

    def count_up_to_rows(self, value: object, name: str, x: Rows) -> int:
        """A whole number from 1 to the rows that count."""
        self.needs_rows(count := count_up_to_rows(value, name, x))
        return count

    def as_data(self, x: Data, status: Status | None = None) -> Data:
        """Take checked rows for those that later weights, numbers and padding go by."""
        self.dtype = x.dtype if x.dtype.itemsize >= 4 else float_for(x.dtype)
        self.n, self._shape = x.shape[0], x.shape  # jax.export has no len
        self.n_rows = x.shape[0]
        self.needs_rows(1)
        return self.noted(x, status or all_clear())

    def rows(
        self,
        x: ArrayLike,
        name: str = "x",
        *,
        metric: Metric = EUCLIDEAN,
        min_rows: int = 1,
        max_rows: int | None = None,
        sparse: bool = False,
    ) -> Any:
        """A data set that suits its metric, as a float matrix; or if allowed, as `SparseRows`."""
        check = as_any_rows if sparse else as_rows
        x, status = check(self.kept_data(x, metric, name), metric, name, min_rows=min_rows)
        self.needs_rows(min_rows)
        if max_rows and len(x) > max_rows:
            raise ValueError(
                f"{name} has {len(x):,} rows, but this takes at most {max_rows:,}. Merge near "
                "rows into one, and pass their counts as sample_weight if the method accepts it."
            )
        return self.as_data(x, status)

    def narrow_rows(self, x: ArrayLike) -> Array | None:
        """`rows` in their own 8-bit or 16-bit type, if they have one and are many, or None."""
        if self.mask or not is_large_and_narrow(x):
            return None
        return self.as_data(*as_narrow_rows(x, "x"))

    def metric(self, metric: Metric, x: Rows, *, symmetric: bool = False) -> Metric:
        """A user's function, once it has been tried on the rows. Other metrics as they are."""
        if metric.name != "function":
            return metric
        return self.noted(*probe_metric(metric, cast(Array, x), symmetric))

    def rows_and_metric(
        self,
        x: ArrayLike,
        metric: MetricLike,
        *,
        min_rows: int = 1,
        max_rows: int | None = None,
        sparse: bool = False,
        symmetric: bool = False,
        by_radius: bool = False,
    ) -> tuple[Any, Metric]:
        """`rows`, and the `metric` that measures them.

        The distance to a row's neighbours has to keep its digits, unless a method goes `by_radius`.
        """
        measure = as_metric(metric)
        x = self.rows(x, metric=measure, min_rows=min_rows, max_rows=max_rows, sparse=sparse)
        detail.keep_distances(measure, between_neighbors=not by_radius)
        return x, self.metric(measure, x, symmetric=symmetric)

    def more_rows(self, y: ArrayLike, name: str, x: Rows, metric: Metric = EUCLIDEAN) -> Array:
        """Dense rows with the columns and the type of the data set `x`."""
        y = self.noted(*as_rows(self.by_name(y, name), metric, name, n_columns=x.shape[1]))
        return y.astype(x.dtype)

    def queries(self, y: Any, name: str, x: Rows, metric: Metric) -> Any:
        """Dense or sparse rows, whose distances to the data set `x` are the result."""
        y = self.noted(*as_any_rows(self.by_name(y, name), metric, name, n_columns=x.shape[1]))
        detail.keep_distances(metric)
        return y

    def new_rows(
        self,
        x: Any,
        width: int | None,
        metric: Metric | None = None,
        *,
        name: str = "x",
        sparse: bool = False,
        may_be_far: bool = False,
    ) -> Any:
        """Rows for a model. Only if they `may_be_far` can sparse distances leave a row empty."""
        x = self.by_name(x, name)
        if metric is None:  # a traced NaN then reaches only its own row's result, by arithmetic
            return self.as_data(
                (as_dense_or_sparse if sparse else as_matrix)(x, name, n_columns=width)
            )
        is_precomputed = metric.name == "precomputed"
        if is_precomputed and getattr(x, "shape", ())[1:] not in ((), (width,)):
            raise ValueError(
                f"This model was fitted without rows, so {name} must hold {width} columns: the "
                f"distances to the training rows. It has {x.shape[1]}."
            )
        x = self.as_data(*(as_any_rows if sparse else as_rows)(x, metric, name, n_columns=width))
        if is_precomputed and is_sparse(x) and is_concrete(x) and not may_be_far:
            _refuse_far_rows(x, name)
        return x

    def coordinates(self, y: ArrayLike, embedding: Array) -> Array:
        """Points in the space of a model's embedding."""
        return self.as_data(as_matrix(y, "embedding", n_columns=embedding.shape[1]))

    def weights(self, sample_weight: ArrayLike | None) -> Array:
        """One for each row; by default 1."""
        weights = self.kept(sample_weight, "sample_weight")
        return self.noted(*as_weights(weights, self.n_rows, np.dtype(self.dtype)))

    def number(
        self,
        value: float | Array,
        name: str,
        low: float | None = 0,
        high: float | None = None,
        why: str = "",
        *,
        positive: bool = False,
    ) -> Array:
        """A continuous setting. Out of range it raises, or if traced sets `invalid_<name>`."""
        value = as_number(value, name, self.dtype, low, high, why, positive=positive)
        flag = _invalid(name, low, why or high, positive)
        if is_concrete(value):
            return self.noted(value, all_clear(flag))
        is_valid = jnp.isfinite(value) & (value == value.clip(low, high))
        return self.noted(value, status_of({flag: ~(is_valid & (not positive or value > 0))}))

    def number_up_to(self, value: float | Array, name: str, limit: Array, limit_name: str) -> Array:
        """A `number` from 0 up to another setting, which may be traced too."""
        if is_concrete(limit):
            return self.number(value, name, 0, float(str(np.asarray(limit))), limit_name)
        value = as_number(value, name, self.dtype)
        is_valid = (value >= 0) & (value <= limit)
        return self.noted(value, status_of({_invalid(name, 0, limit_name, False): ~is_valid}))

    def optional_number(
        self,
        value: float | Array | None,
        name: str,
        high: float | None = None,
        *,
        positive: bool = False,
    ) -> Array | None:
        """A `number` that is not negative, or None."""
        if value is None:
            return self.noted(None, all_clear(_invalid(name, 0, high, positive)))
        return self.number(value, name, 0, high, positive=positive)

    def initialization(
        self, init: str | ArrayLike, choices: tuple[str, ...], n_components: int
    ) -> tuple[str, Array | None]:
        """The name of a map's initialisation, or else `"given"` and the (n, d) coordinates."""
        if isinstance(init, str):
            return as_choice(init, "init", choices), None
        start = with_shape(
            as_matrix(self.kept(init, "init"), "init"), "init", (self.n_rows, n_components)
        )
        return "given", self.noted(start.astype(self.dtype), all_clear())

    def laid_out(
        self, x: Data, metric: Metric = EUCLIDEAN, n_centers: int = 0
    ) -> tuple[Data, Count]:
        """The rows as the programs take them, and how many of the first ones count.

        The others are copies, and any further columns are 0. `n_centers` are those of all restarts.
        """
        self._metric = metric.name
        if metric.name == "precomputed" or not can_pad(x, self._values):
            self._work = None
        if self._work is None:
            self.n, self._shape = len(x) if self.n_kept is None else self.n_kept, x.shape
            return x, self.n
        width = x.shape[-1]
        x, self.n = padded(x, self._work, metric.name, n_centers)
        if not is_sparse(x) and has_padded_columns(self._work, metric.name, n_centers):
            self.n_columns = np.asarray(width, np.int32)
        self._shape = x.shape
        return x, self.n

    def per_row(self, values: T, fill: float | None = None) -> T:
        """Values for each row, or None, as long as the rows that are `laid_out`."""
        if values is None or fill is None or self.n_kept is None:
            return values if values is None else resized(values, self._shape[0], fill)
        rows = cast(Any, values)
        filled = jnp.where(valid_mask(rows, self.n_kept), rows.T, jnp.asarray(fill, rows.dtype))
        return cast(T, filled.T)

    def capacity(self, k: int) -> tuple[int, Count]:
        """The length of the arrays that hold k clusters or the like, and k as programs take it."""
        if self._work is None or not can_pad(self._values):
            self._capacity = k
            return k, k
        self.n_components = np.asarray(k, np.int32)
        self._capacity = capacity(self._work, k, int(self.n), self._shape, self._metric)
        return self._capacity, self.n_components

    def per_component(self, values: T, fill: float | None = None) -> T:
        """Values for each cluster, or None, as long as the `capacity` and as wide as the rows."""
        longer = values if values is None else resized(values, self._capacity, fill)
        return longer if self.n_columns is None else with_columns(longer, self._shape[-1])

    def result(self, result: T, *, n_rows: int | None = None) -> T:
        """`result` with the flags and the names of the input; NaN and -1 if that was bad."""
        result = result if n_rows is None else put_back(self.mask, resized(result, n_rows))
        return named(with_flags(result, *self._stages), self.names)

    def fitted(self, model: Model, **sizes: Count) -> Model:
        """The `result` of a fit, without padding. It raises or warns for the flags that are set."""
        axes = {"rows": self.n, "columns": self.n_columns, "components": self.n_components}
        if self.n_kept is not None:
            model = blanked(model, sizes)
        return checked(self.result(unmasked(unpadded(model, axes, **sizes), self.mask)))

    def prepared(self, problem: Model) -> Model:
        """An iterative method's problem, with the flags, the names and the number of rows."""
        status = refuse_failure(status_of({}, *self._stages))
        sizes = {"n": self.n, "n_columns": self.n_columns, "row_mask": self.mask}
        return replace(cast(Any, problem), status=status, feature_names=self.names, **sizes)

    def in_blocks(self, function: Callable[[Any], T], x: Rows) -> T:
        """`function(x)`, which treats each row alone, in blocks of a few sizes."""
        return in_blocks(function, x, self._values)

    def by_row(
        self, function: Callable[[Model, Any], T], model: Model, x: Rows, unused: Sequence[str] = ()
    ) -> T:
        """The `result` of `function(model, x)`, which treats each row alone, in blocks of rows.

        It gets the model without its `unused` fields, so that models of other sizes share its code.
        """
        needed = with_fields(as_fitted(model), **dict.fromkeys(["status", *unused]))
        return self.result(in_blocks(lambda block: function(needed, block), x, model))


def _invalid(name: str, low: float | None, high: float | str | None, positive: bool) -> Flag:
    least = "above 0" if positive else None if low is None else f"at least {low}"
    most = f"at most {high}" if high else None
    return out_of_range(name, " and ".join(filter(None, ["finite", least, most])))


def _refuse_far_rows(distances: SparseRows, name: str) -> None:
    if rows := np.flatnonzero(n_stored(distances) == 0).tolist():
        raise ValueError(
            f"Rows {listing(rows)} of {name} hold no distance, so they cannot be placed. Store "
            "the distances to their nearest training rows."
        )
