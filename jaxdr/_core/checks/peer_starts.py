"""The start of a map, as umap-learn reads one."""

import numpy as np

from jaxdr._core.checks.inputs import ArrayLike, as_host_matrix

_RADIUS = 10


def in_umap_units(start: ArrayLike, name: str) -> np.ndarray:
    """Coordinates of any size, centred and scaled to the radius over which UMAP's forces act."""
    points = as_host_matrix(start, name).astype(float)
    offsets = points - points.mean(axis=0)
    return (_RADIUS * offsets / (np.abs(offsets).max() or 1)).astype(np.float32)
