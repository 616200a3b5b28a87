"""What every estimator shares: its arguments go to the method's `fit`, and NumPy comes back."""

import contextlib
import dataclasses
import re
import reprlib
import warnings
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, cast, dataclass_transform

import cloudpickle
import jax
import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxdr._core.checks.frames import Names, is_frame, matched, names_of, refuse_container
from jaxdr._core.checks.inputs import ArrayLike, with_nan_for_missing
from jaxdr._core.checks.metrics import from_peer
from jaxdr._core.checks.sparse_input import as_scipy, is_sparse
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.status import FitWarning, Flag

T = TypeVar("T")

RandomStateLike: TypeAlias = int | np.random.RandomState | None


@dataclass_transform(eq_default=False)
def settings(cls: type[T]) -> type[T]:
    """Give `cls` the constructor that scikit-learn asks for, which only stores each field."""
    return dataclasses.dataclass(repr=False, eq=False, match_args=False)(cls)


def on_host(value: object) -> Any:
    """A Python number, or a NumPy array or CSR matrix that the caller may write to."""
    if isinstance(value, SparseRows):
        return as_configured(value.to_scipy())
    array = np.array(value)
    return array if array.ndim else array.item()


def as_configured(matrix: Any) -> Any:
    """A SciPy matrix or a SciPy array, whichever scikit-learn is set to give."""
    wants_array = get_config().get("sparse_interface") == "sparray"
    return (scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix)(matrix)


@contextlib.contextmanager
def unwarned(*flags: Flag) -> Iterator[None]:
    """Leave these in the status alone, since for the peer's arguments they are no news."""
    with warnings.catch_warnings():
        for flag in flags:
            warnings.filterwarnings("ignore", re.escape(flag.message.split("$")[0]), FitWarning)
        yield


def plain(values: ArrayLike) -> Any:
    """What scikit-learn cannot convert, such as pandas' NA or bfloat16, in a form that it can."""
    if isinstance(values, np.matrix):  # from a SciPy matrix's `todense()`
        values = np.asarray(values)
    if isinstance(values, np.ndarray | jax.Array) and values.dtype.kind == "V":
        return values if values.dtype.names else np.asanyarray(values).astype(np.float32)
    is_plain = isinstance(values, list | np.ndarray) and not np.ma.isMaskedArray(values)
    holds_objects = is_plain and np.asarray(values).dtype == object
    return with_nan_for_missing(np.asarray(values)) if holds_objects else values


def own_copy(x: Any) -> Any:
    """Checked rows as an array or a CSR matrix that the caller cannot change."""
    if is_sparse(x):
        return as_scipy(x, "X").tocsr(copy=True)
    rows = np.array(x)
    return rows.astype(float) if rows.dtype == object else rows


def as_floats(x: Any) -> Any:
    """Rows to do arithmetic on, in which small or unsigned integers would wrap around."""
    rows = as_scipy(x, "X") if is_sparse(x) else np.asarray(x)
    return rows if rows.dtype.kind == "f" and rows.dtype.itemsize >= 4 else rows.astype(float)


def key_from(random_state: RandomStateLike) -> jax.Array:
    """An int gives `jax.random.key` of it. A generator, or NumPy's own for None, draws the int."""
    generator = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return jax.random.key(int(random_state))
    return jax.random.key(generator.randint(2**31 - 1))


class Estimator(BaseEstimator):
    """A method behind scikit-learn's interface."""

    _method: ModuleType
    _attributes: ClassVar[dict[str, str]] = {}
    """Each fitted attribute, and the model's field that it copies."""
    _renamed: ClassVar[dict[str, str]] = {}
    """Settings that the method's `fit` knows by another name."""
    _solver_only: ClassVar[tuple[str, ...]] = ()
    """The peer's arguments that only say how it computes, and so have no effect here."""
    _refused: ClassVar[dict[str, str]] = {}
    """The peer's arguments that must keep their defaults, and what to use instead."""
    _takes_sparse: bool = False
    _min_rows: int = 1
    _stream: Any = None
    """The module's stream, between the calls of `partial_fit`."""
    _names: Names | None = None
    """Unlike `feature_names_in_`, these need not be strings."""

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit the method to the rows of `X`, and keep its model as `model_`. `y` is ignored."""
        return self._fit(X)

    def _fit(self, X: ArrayLike, **more: object) -> Self:
        # A fit that fails must not leave the last model under the new columns' names.
        self.__dict__.pop("model_", None)
        return self._keep(self._fitted(self._rows(X, reset=True), self._settings() | more))

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        """The model of checked rows. Arguments that need more than a new name are mapped here."""
        return self._method.fit(x, **given)

    def _keep(self, model: Any) -> Self:
        self.model_ = model
        for name, field in self._attributes.items():
            setattr(self, name, on_host(getattr(model, field)))
        return self

    def _settings(self) -> dict[str, Any]:
        """The arguments, by the names that the module knows, as far as all classes agree."""
        fields = dataclasses.fields(cast(Any, self))
        given = {each.name: getattr(self, each.name) for each in fields}
        for each in fields:
            value = given[each.name]
            is_default = value is each.default or (np.isscalar(value) and value == each.default)
            if each.name in self._refused and not is_default:
                raise self._refusal(each.name, self._refused[each.name])
        for name in (*self._solver_only, *self._refused):
            del given[name]
        if "random_state" in given:
            given["key"] = key_from(given.pop("random_state"))
        if given.pop("verbose", False):
            given["progress"] = True
        given = {self._renamed.get(name, name): value for name, value in given.items()}
        if "metric" in given:
            details = given.pop("p", None), given.pop("metric_params", None)
            given["metric"] = from_peer(given["metric"], *details)
        return given

    def _refusal(self, name: str, remedy: str) -> ValueError:
        value = reprlib.repr(getattr(self, name))
        return ValueError(f"jaxdr's {type(self).__name__} has no {name}={value}. {remedy}")

    def _checked_model(self) -> Any:
        check_is_fitted(self)
        return self.model_

    def _apply(self, function: Callable[..., Any], X: ArrayLike) -> Any:
        return on_host(function(self._checked_model(), self._rows(X, reset=False)))

    def _rows(self, X: ArrayLike, *, reset: bool) -> Any:
        """`X`, after its columns are recorded (`reset`) or compared with the record."""
        refuse_container(X, "X")
        if reset:
            self._names = names_of(X)
        X = matched(X, self._names, "X")
        X = plain(X)
        # scikit-learn's conversion would lose a frame's names, which errors cite, or a mask.
        is_left_alone = is_frame(X) or np.ma.isMaskedArray(X)
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_left_alone or (is_sparse(X) and not scipy.sparse.issparse(X)),
            accept_sparse=self._takes_sparse and "csr",
            ensure_all_finite=False,
            ensure_non_negative=self.__sklearn_tags__().input_tags.positive_only,
            ensure_min_samples=self._min_rows if reset else 1,
        )

    def __getstate__(self) -> dict[str, object]:
        # pickle refuses the local functions of an optax optimiser, and a user's lambda.
        return {"by_value": cloudpickle.dumps(super().__getstate__())}

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(cloudpickle.loads(state["by_value"]) if "by_value" in state else state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        # Cross-validation then cuts the matrix along both axes.
        measures = (getattr(self, name, None) for name in ("metric", "kernel", "affinity"))
        tags.input_tags.pairwise = any(str(each).startswith("precomputed") for each in measures)
        return tags


@settings
class Iterative(Estimator):
    """A method that runs on the loop driver."""

    _: dataclasses.KW_ONLY
    random_state: RandomStateLike = None
    max_time: float | None = None
    callback: Callable[[Any], Any] | None = None
    progress: bool | None = None


class Transformer(TransformerMixin, Estimator):
    """A method with `transform`."""

    def transform(self, X: ArrayLike) -> Any:
        """The method's `transform` of new rows."""
        return self._apply(self._method.transform, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class Invertible(Transformer):
    """A method with `inverse_transform`."""

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The method's `inverse_transform`: rows in the original columns and units."""
        return on_host(self._method.inverse_transform(self._checked_model(), X))


class Predictor(Estimator):
    """A method with `predict`."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The method's `predict` for new rows."""
        return self._apply(self._method.predict, X)


class Weighted(Predictor):
    """A clustering whose rows may have weights."""

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Cluster the rows of `X`, and keep the model as `model_`. `y` is ignored."""
        return self._fit(X, sample_weight=sample_weight)


class Embedder(ClassNamePrefixFeaturesOutMixin, Transformer):
    """A method whose model holds the training rows' `embedding`."""

    _min_rows = 2

    def _keep(self, model: Any) -> Self:
        self.embedding_ = on_host(model.embedding)
        return super()._keep(model)

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return the coordinates that the fit gave the rows of `X`."""
        return on_host(self.fit(X, y).model_.embedding)

    @property
    def _n_features_out(self) -> int:
        return self.model_.embedding.shape[1]


@settings
class WithProgress(Estimator):
    """A method that runs without the loop driver, and may take long."""

    _: dataclasses.KW_ONLY
    progress: bool | None = None
