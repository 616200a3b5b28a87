"""Where the map starts."""

from typing import Any

from jax import Array

from jaxdr._core.arguments.public import unchecked
from jaxdr._core.execution.programs import compiled
from jaxdr._core.values.numerics import fixed_noise
from jaxdr._core.values.tracing import ceil_div
from jaxdr.embedding import classical_scaling

_MOST_SCALED_ROWS = 4096


@compiled
def classical_start(x: Array, metric: Any, d: int, unit: Array) -> Array:
    """Classical scaling of the rows, or of a sample of them."""
    scale, place = unchecked(classical_scaling.fit), unchecked(classical_scaling.transform)
    stride = ceil_div(len(x), max(_MOST_SCALED_ROWS, 2 * d + 2))
    shrink = unit if metric.name in ("euclidean", "manhattan", "precomputed") else 1
    x = x / shrink  # or the eigenvalues could overflow
    if metric.name == "euclidean" or stride == 1:
        y = scale(x, d, metric=metric).embedding
    else:  # a sample, since scaling all the rows would take six times the memory of the fit
        x = x[:, ::stride] if metric.name == "precomputed" else x
        y = place(scale(x[::stride], d, metric=metric), x)
    # No force parts rows that start in one place, or lifts an axis that starts flat.
    return shrink * y + 1e-5 * unit * fixed_noise(y.shape, x.dtype)
