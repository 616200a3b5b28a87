"""The start of a map, as umap-learn reads one."""

import numpy as np

from jaxdr._core.checks.inputs import ArrayLike, as_matrix

_RADIUS = 10


def in_umap_units(start: ArrayLike, name: str) -> np.ndarray:
    """Coordinates of any size, centred and scaled to the radius over which UMAP's forces act."""
    as_matrix(start, name, is_narrowed=False)
    offsets = np.asarray(start, float) - np.mean(np.asarray(start, float), axis=0)
    return np.float32(_RADIUS * offsets / (np.abs(offsets).max() or 1))
