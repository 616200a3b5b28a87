"""The initialisation of the map."""

from jax import Array

from jaxdr._core import Metric, Role, arrays, compiled
from jaxdr.embedding import classical_scaling

_MOST_SCALED_ROWS = 4096


@compiled(Role.STAGE)
def classical_init(x: Array, metric: Metric, d: int, unit: Array) -> Array:
    """Classical scaling of the rows, or of a sample of them."""
    scale, place = classical_scaling.scaled, classical_scaling.placed
    stride = arrays.ceil_div(len(x), max(_MOST_SCALED_ROWS, 2 * d + 2))
    shrink = unit if metric.name in ("euclidean", "manhattan", "precomputed") else 1
    x = x / shrink  # or the eigenvalues could overflow
    if metric.name == "euclidean" or stride == 1:
        y = scale(x, metric, d).embedding
    else:  # a sample, since scaling all the rows would take six times the memory of the fit
        x = x[:, ::stride] if metric.name == "precomputed" else x
        y = place(scale(x[::stride], metric, d), x)
    # No force separates rows that start in one place, or lifts an axis that starts flat.
    return shrink * y + 1e-5 * unit * arrays.fixed_noise(y.shape, x.dtype)
