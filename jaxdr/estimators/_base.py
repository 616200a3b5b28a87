"""What every estimator shares: its arguments go to the method's `fit`, and NumPy comes back."""

import contextlib
import copy
import dataclasses
import re
import reprlib
import warnings
from collections.abc import Callable, Collection, Iterator
from types import ModuleType
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, dataclass_transform

import cloudpickle
import jax
import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxdr._core.checks.frames import Names, is_frame, matched, names_of, refuse_container
from jaxdr._core.checks.inputs import ArrayLike, with_nan_for_missing
from jaxdr._core.checks.metrics import from_peer
from jaxdr._core.checks.sparse_input import as_scipy, is_sparse
from jaxdr._core.runtime.process import refuse_fork
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.names import named
from jaxdr._core.values.status import FitWarning, Flag
from jaxdr.estimators._precision import with_floats

T = TypeVar("T")

RandomStateLike: TypeAlias = int | np.random.RandomState | None


@dataclass_transform(eq_default=False)
def settings(cls: type[T]) -> type[T]:
    """Give `cls` the constructor that scikit-learn asks for, which only stores each field."""
    made: Any = dataclasses.dataclass(repr=False, eq=False, match_args=False)(cls)
    made._arguments = dataclasses.fields(made)  # without those that a user's subclass adds
    return made


class lazy(property):
    """A fitted attribute that is computed when first read, and is then like any other."""

    def __set_name__(self, owner: Any, name: str) -> None:
        self._name, owner._lazy = name, (*owner._lazy, name)

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if self._name not in vars(estimator):
            estimator._own_model()
            vars(estimator)[self._name] = super().__get__(estimator, owner)
            estimator._remember([self._name])
        return vars(estimator)[self._name]

    def __set__(self, estimator: Any, value: object) -> None:
        vars(estimator)[self._name] = value

    def __delete__(self, estimator: Any) -> None:
        vars(estimator).pop(self._name, None)


def on_host(value: object) -> Any:
    """A Python number, or a NumPy array or CSR matrix that the caller may write to."""
    if isinstance(value, SparseRows):
        return as_configured(value.to_scipy())
    array = np.array(value)
    return array if array.ndim else array.item()


def handed_over(result: object) -> Any:
    """`on_host` for what a function has just returned, which may be the caller's own already."""
    is_own = isinstance(result, np.ndarray) and result.flags.writeable and result.ndim > 0
    return result if is_own else on_host(result)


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
    refuse_fork()
    generator = check_random_state(random_state)
    if isinstance(random_state, int | np.integer):
        return jax.random.key(int(random_state))
    return jax.random.key(generator.randint(2**31 - 1))


class Estimator(BaseEstimator):
    """A method behind scikit-learn's interface.

    Users edit fitted attributes. So the fit's own model is kept beside the values that it gave
    them, and `model_`, which predictions use, is that model with the attributes that now differ.
    """

    _method: ModuleType
    _arguments: ClassVar[tuple[dataclasses.Field, ...]] = ()
    _lazy: ClassVar[tuple[str, ...]] = ()
    _followed: ClassVar[dict[str, str | None]] = {}
    """The attributes that predictions follow, and the model's field that each equals, if any."""
    _fixed: ClassVar[dict[str, str]] = {}
    """Those that predictions depend on but cannot follow, and what to do instead."""
    _stands_for_fit: ClassVar[str | None] = None
    """The attribute from which, with the others, a model can be made without a fit."""
    _fitted_model: Any = None
    _unedited: dict[str, Any] | None = None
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
        self._forget()
        return self._keep(self._fitted(self._rows(X, reset=True), self._settings() | more))

    def _fitted(self, x: Any, given: dict[str, Any]) -> Any:
        """The model of checked rows. Arguments that need more than a new name are mapped here."""
        return self._method.fit(x, **given)

    def _keep(self, model: Any) -> Self:
        for name in self._lazy:
            self.__dict__.pop(name, None)
        self._fitted_model, self._unedited = model, None
        self._set_attributes(model)
        self._remember(self._watched())
        return self

    def _set_attributes(self, model: Any) -> None:
        for name, field in self._attributes.items():
            setattr(self, name, on_host(getattr(model, field)))

    def _forget(self) -> None:
        """A fit that fails must not leave the last model under the new columns' names."""
        for name in (*self._watched(), *self._lazy, "_fitted_model", "_unedited", "_stream"):
            if name.startswith("_") or name.endswith("_"):  # and so is no argument
                self.__dict__.pop(name, None)

    @property
    def model_(self) -> Any:
        """The module's fitted model, with any edits of the fitted attributes."""
        model, edits = self._fitted_model, self._edits()
        if model is None and self._stands_for_fit in edits:
            is_single = getattr(vars(self)[self._stands_for_fit], "dtype", None) == np.float32
            model = self._blank_model(np.dtype(np.float32 if is_single else float))
        elif model is None or not edits:
            return self._own_model()
        for name in edits & self._fixed.keys():
            raise self._cannot_follow(name, self._fixed[name])
        if followed := edits & self._followed.keys():
            model = self._edited(model, followed)
        names = self._column_names()
        return [named(m, names) for m in model] if isinstance(model, list) else named(model, names)

    @model_.setter
    def model_(self, model: Any) -> None:
        self._fitted_model, self._unedited = model, None
        self._remember(self._watched())

    def _own_model(self) -> Any:
        """The model as the fit left it."""
        if self._fitted_model is not None:
            return self._fitted_model
        title = f"jaxdr's {type(self).__name__}"
        given = [name for name in self._edits() - {"feature_names_in_"} if name.endswith("_")]
        if listed := " and ".join(sorted(given)):
            raise NotFittedError(f"{title} needs more than {listed} for this. Call fit first.")
        check_is_fitted(self)
        raise AttributeError(f"{title} has no model_.")

    def _watched(self) -> tuple[str, ...]:
        return (*self._followed, *self._fixed, "feature_names_in_")

    def _remember(self, names: Collection[str]) -> None:
        """Take these attributes' values for unedited. Where it can, the model's array serves."""
        self._unedited = dict(self._unedited or {})
        for name in vars(self).keys() & set(names) & set(self._watched()):
            value, field = vars(self)[name], self._followed.get(name)
            own = np.asarray(getattr(self._fitted_model, field or "", None))
            if isinstance(value, Estimator):  # which watches its own attributes
                self._unedited[name] = value
            else:
                self._unedited[name] = own if is_same(value, own) else copy.deepcopy(value)

    def _edits(self) -> set[str]:
        """The watched attributes that have been assigned, or changed in place."""
        now, before = vars(self), self._unedited or {}
        edits = {
            name
            for name in self._watched()
            if name in now and not (name in before and is_same(now[name], before[name]))
        }
        # Deleting any other attribute only frees its memory.
        return edits | ({"feature_names_in_"} & before.keys() - now.keys())

    def _edited(self, model: Any, edits: set[str]) -> Any:
        """`model` with these attributes in it. By default each must keep its field's shape."""
        fields = {name: self._followed[name] or "" for name in edits}
        values: dict[str, Any] = {
            field: self._values(name, *getattr(model, field).shape)
            for name, field in fields.items()
        }
        return with_floats(model, **values)

    def _blank_model(self, dtype: np.dtype) -> Any:
        """A model of no rows, for `_edited` to fill in, if there is a `_stands_for_fit`."""
        raise NotImplementedError

    def _values(self, name: str, *shape: Any) -> np.ndarray:
        """An attribute as finite floats of this shape, in which None stands for any length."""
        if not hasattr(self, name):
            raise NotFittedError(f"This {type(self).__name__} needs {name} too. Set it, or fit.")
        value = getattr(self, name)
        try:
            values = np.array(value.toarray() if scipy.sparse.issparse(value) else value, float)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if not np.isfinite(values).all():
            raise ValueError(f"{name} must hold finite numbers, but is {reprlib.repr(value)}.")
        if None not in shape and (values.ndim == 0 or values.shape == (1, *shape)):
            return np.broadcast_to(values.squeeze(0) if values.ndim else values, shape)
        is_right = values.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, values.shape, strict=True)
        )
        if not (is_right and values.size):
            raise ValueError(
                f"{name} must have shape {str(shape).replace('None', 'any')} to go with the fit "
                f"and the other attributes, but has {values.shape}."
            )
        return values

    def _cannot_follow(self, name: str, remedy: str) -> ValueError:
        return ValueError(
            f"jaxdr's {type(self).__name__} cannot follow this change of {name}. {remedy}"
        )

    @property
    def _n_inputs(self) -> int | None:
        return getattr(self, "n_features_in_", None)

    def _column_names(self) -> Names | None:
        """`feature_names_in_`, unless the fitted frame's names are such as it never holds."""
        if hasattr(self, "feature_names_in_"):
            return tuple(map(str, self.feature_names_in_))
        return None if "feature_names_in_" in (self._unedited or {}) else self._names

    def _settings(self) -> dict[str, Any]:
        """The arguments, by the names that the module knows, as far as all classes agree."""
        fields = self._arguments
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

    def _apply(self, function: Callable[..., Any], X: ArrayLike) -> Any:
        return handed_over(function(self.model_, self._rows(X, reset=False)))

    def _rows(self, X: ArrayLike, *, reset: bool) -> Any:
        """`X`, after its columns are recorded (`reset`) or compared with the record."""
        is_positive = self.__sklearn_tags__().input_tags.positive_only
        if not (reset or is_positive) and self._is_as_fitted(X):
            return X
        refuse_container(X, "X")
        if reset:
            self._names = names_of(X)
        X = matched(X, names_of(X) if reset else self._column_names(), "X")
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
            ensure_non_negative=is_positive,
            ensure_min_samples=self._min_rows if reset else 1,
        )

    def _is_as_fitted(self, X: Any) -> bool:
        """Whether scikit-learn's checks, which outlast one row's work, would let `X` pass."""
        is_matrix = type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size > 0
        return is_matrix and X.shape[1] == self._n_inputs and not hasattr(self, "feature_names_in_")

    def __getstate__(self) -> dict[str, object]:
        # pickle refuses the local functions of an optax optimiser, and a user's lambda.
        return {"by_value": cloudpickle.dumps(super().__getstate__())}

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(cloudpickle.loads(state["by_value"]) if "by_value" in state else state)
        if "model_" in vars(self):  # saved by 0.3.0
            self.model_ = self.__dict__.pop("model_")

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_model is not None or self._stands_for_fit in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        # Cross-validation then cuts the matrix along both axes.
        measures = (getattr(self, name, None) for name in ("metric", "kernel", "affinity"))
        tags.input_tags.pairwise = any(str(each).startswith("precomputed") for each in measures)
        return tags


def is_same(value: Any, before: Any) -> bool:
    """Whether an attribute, of any kind, still has this value."""
    if isinstance(before, Estimator):
        return value is before and not before._edits()
    if scipy.sparse.issparse(before) and scipy.sparse.issparse(value):
        return value.shape == before.shape and (value != before).nnz == 0
    if scipy.sparse.issparse(before) or scipy.sparse.issparse(value):
        return False
    return np.array_equal(value, before)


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
        return handed_over(self._method.inverse_transform(self.model_, X))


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


class Labelled(Predictor):
    """A clustering that gives a new row the label of training rows near it."""

    _followed: ClassVar = {"labels_": "labels"}

    def _edited(self, model: Any, edits: set[str]) -> Any:
        model = super()._edited(model, edits - {"labels_"})
        labels = self._values("labels_", len(model.labels)) if "labels_" in edits else model.labels
        if (labels % 1).any() or not -1 <= labels.min() <= labels.max() < 2**24:
            raise self._cannot_follow("labels_", "Number the clusters from 0, and noise as -1.")
        if hasattr(model, "n_clusters"):
            model = dataclasses.replace(model, n_clusters=np.int32(labels.max() + 1))
        return dataclasses.replace(model, labels=np.array(labels, np.int32))


class Embedder(ClassNamePrefixFeaturesOutMixin, Transformer):
    """A method whose model holds the training rows' `embedding`."""

    _min_rows = 2

    def _set_attributes(self, model: Any) -> None:
        self.embedding_ = on_host(model.embedding)
        super()._set_attributes(model)

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return the coordinates that the fit gave the rows of `X`."""
        return on_host(self.fit(X, y).embedding_)

    @property
    def _n_features_out(self) -> int:
        return self.model_.embedding.shape[1]


class Anchored(Embedder):
    """A map that places a new row by the coordinates of the training rows."""

    _followed: ClassVar = {"embedding_": "embedding"}

    def _edited(self, model: Any, edits: set[str]) -> Any:
        places = self._values("embedding_", len(model.embedding), None)
        return with_floats(model, {"embedding": places.std(axis=0).max()}, embedding=places)


BY_FORMULA = {"embedding_": "Edit a copy, and apply the same change to the result of transform."}
"""The `_fixed` of a map whose `transform` does not read the training rows' coordinates."""


# A subclass that overrides `fit` and `fit_transform` expects them to call each other as the peer's
# do. With the next two classes, `fit_transform` does not call `fit`.
class Direct(Transformer):
    """A method whose `fit` and `fit_transform` do not call each other."""

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return the coordinates that the fit gave the rows of `X`."""
        return on_host(self._fit(X)._fitted_model.embedding)


class ByFitTransform(Direct):
    """A method whose `fit` calls `fit_transform`."""

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit the method to the rows of `X`, and keep its model as `model_`. `y` is ignored."""
        self.fit_transform(X)
        return self


def given_only(**arguments: object) -> dict[str, Any]:
    """Those that are not None, for a method that a subclass may have defined without them."""
    return {name: value for name, value in arguments.items() if value is not None}


@settings
class WithProgress(Estimator):
    """A method that runs without the loop driver, and may take long."""

    _: dataclasses.KW_ONLY
    progress: bool | None = None
