"""From class labels of any kind to integer codes."""

import unicodedata
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.checks.frames import refuse_container
from jaxdr._core.checks.inputs import ArrayLike, is_missing_value, one_per_row
from jaxdr._core.runtime.devices import without_explicit_split
from jaxdr._core.values.status import listing, warn
from jaxdr._core.values.tracing import is_concrete


def as_labels(
    labels: ArrayLike, name: str, length: int | None = None, *, allow_missing: bool = False
) -> tuple[Array, Any]:
    """Labels of any kind as int32 codes, and the class of each code (None under a trace).

    Codes lie in `[0, len(labels))`, and keep the order of the sorted classes. A missing
    label, if that is allowed, gets -1.
    """
    refuse_container(labels, name)
    if not is_concrete(labels):
        labels = one_per_row(without_explicit_split(jnp.asarray(labels)), name, length)
        return jnp.searchsorted(jnp.sort(labels), labels).astype(jnp.int32), None
    codes, classes = _coded(labels, name, length, allow_missing)
    return jax.device_put(codes), classes


def _coded(
    labels: Any, name: str, length: int | None, allow_missing: bool
) -> tuple[np.ndarray, np.ndarray]:
    # As objects, so that NumPy does not turn the NaN in ["a", nan] into the text "nan".
    raw = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if raw.dtype.kind == "f" and "Int" in str(getattr(labels, "dtype", "")):
        raw = np.array(list(labels), object)  # beside gaps, long integers became equal floats
    array = one_per_row(raw, name, length)
    is_missing = np.vectorize(is_missing_value)(array) if array.dtype == object else array != array
    if np.ma.isMaskedArray(labels):
        is_missing |= np.ma.getmaskarray(labels).ravel()
    if is_missing.any() and not allow_missing:
        raise ValueError(
            f"{name} has missing values in rows {listing(np.flatnonzero(is_missing).tolist())}. "
            "Drop those rows, or give them a label of their own."
        )
    try:
        classes, known = np.unique(array[~is_missing], return_inverse=True)
    except TypeError:
        raise TypeError(f"{name} mixes text and numbers. Convert it to one type.") from None
    if classes.dtype == object:
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "U":
        _warn_of_lookalikes(classes.tolist(), name)
    codes = np.full(len(array), -1, np.int32)
    codes[~is_missing] = known
    return codes, classes


def _warn_of_lookalikes(classes: list[str], name: str) -> None:
    spellings: dict[str, str] = {}
    for label in classes:
        plain = unicodedata.normalize("NFKC", label).strip()
        # Short labels, such as genotypes, often differ by case on purpose.
        first = spellings.setdefault(plain.casefold() if len(plain) > 2 else plain, label)
        if first != label:
            warn(
                f"{name} has the classes {first!r} and {label!r}, which differ only in case, "
                "spaces or Unicode form. They count as two classes, unless you spell them alike."
            )
            return


def as_clusters(result: Any, name: str, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels or a model with them, as codes with -1 for noise and gaps; and each code's label.

    The labels are sorted, or in the order of their categories.
    """
    labels = getattr(result, "labels", getattr(result, "labels_", result))
    refuse_container(labels, name)
    codes, classes = _coded(labels, name, length, allow_missing=True)
    order = np.flatnonzero(classes >= 0 if classes.dtype.kind in "if" else np.ones(len(classes)))
    if (declared := _declared_order(labels)) is not None:
        positions = np.zeros(len(classes) + 1)
        positions[codes] = declared
        order = order[np.argsort(positions[order])]
    places = np.full(len(classes) + 1, -1, np.int32)
    places[order] = np.arange(len(order))
    return places[codes], classes[order]


def _declared_order(labels: Any) -> np.ndarray | None:
    """Each row's position among the categories of a pandas Categorical or a polars Enum."""
    kind = type(getattr(labels, "dtype", None)).__name__
    if kind == "CategoricalDtype":
        return np.asarray(getattr(labels, "array", labels).codes)
    return np.asarray(labels.to_physical()) if kind == "Enum" else None


def check_row_order(rows: Any, labels: Any, rows_name: str = "x", name: str = "labels") -> None:
    """Refuse pandas labels whose index shows that they do not go with the rows by position.

    A Series that was made from an array has an index that means nothing, so only the user knows
    whether to match by index or by position.
    """
    first: Any = getattr(rows, "index", None)
    second: Any = getattr(labels, "index", None)
    if not (hasattr(first, "equals") and hasattr(second, "equals")):
        return
    if len(first) != len(second) or first.equals(second):
        return
    is_shared = second.isin(first)
    is_numbering = any(list(index) == list(range(len(index))) for index in (first, second))
    if is_shared.all() or (is_shared.any() and not is_numbering):
        raise ValueError(
            f"The index of {name} is in another order than that of {rows_name}. To match them by "
            f"index, pass {name}.loc[{rows_name}.index]. To match by position, pass "
            f"{name}.to_numpy()."
        )
