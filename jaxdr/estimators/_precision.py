"""A user's numbers in a model: in its own type of float, unless that loses detail that matters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from scipy.spatial.distance import cdist

_TOLERANCE = 1e-4
"""As a share of the detail: the rounding that a prediction does not show."""


def with_floats(model: Any, details: Mapping[str, Any] | None = None, **fields: Any) -> Any:
    """`model` with these fields. If its floats are too coarse for one, all become float64.

    `details` gives the least length that matters in a field of positions, or in each column of it.
    """
    if any(
        _is_blurred(values, getattr(model, name).dtype, (details or {}).get(name, np.inf))
        for name, values in fields.items()
    ):
        model = jax.tree.map(_widened, model, is_leaf=lambda node: isinstance(node, Partial))
    typed = {name: np.array(values, getattr(model, name).dtype) for name, values in fields.items()}
    return replace(model, **typed)


def least_gap(centers: np.ndarray) -> float:
    """The least distance between distinct centres. Among many, a sample of them stands for all."""
    gaps = cdist(centers[:: len(centers) // 256 + 1], centers, "chebyshev")
    return gaps.min(initial=np.inf, where=gaps > 0)


def _is_blurred(values: np.ndarray, dtype: np.dtype, detail: Any) -> bool:
    with np.errstate(over="ignore"):
        errors = np.abs(np.asarray(values).astype(dtype) - values)
    return bool((errors > _TOLERANCE * np.minimum(detail, np.abs(values).max(initial=0))).any())


def _widened(leaf: Any) -> Any:
    return np.asarray(leaf, float) if getattr(leaf, "dtype", None) == np.float32 else leaf
