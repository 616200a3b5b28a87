"""The principal axes of a fit, which are found again with care if rounding has blurred them."""

from typing import Any, NamedTuple

import numpy as np

from jaxdr._core import sparse
from jaxdr._core.checks.detail import keep_axes
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.linalg.principal import MOST_DENSE, PrincipalAxes, principal_axes, sparse_axes
from jaxdr._core.runtime.memory import check_room
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import Count, float_for
from jaxdr._core.values.tracing import is_traced


class _Scaling(NamedTuple):
    center: bool
    standardize: bool


def top_axes(
    x: Rows, n: Count, k: Count, capacity: int, *, center: bool = True, standardize: bool = False
) -> PrincipalAxes:
    """The top k axes of the first n rows, dense or sparse. Those up to the `capacity` are 0."""
    transposed = _transposed(x)
    axes = _sharp_axes(x, transposed, n, k, capacity, _Scaling(center, standardize))
    keep_axes(axes.components, axes.deviations, axes.scale, k)
    return axes


def axes_for_share(
    x: Rows, n: Count, share: float, most: int, *, center: bool = True, standardize: bool = False
) -> PrincipalAxes:
    """The fewest axes that explain more than this `share` of the variance, and at `most` so many.

    A dense solver finds all axes at once. A matrix-free one is asked for ever more.
    """
    transposed = _transposed(x)
    k = most if most <= (64 if is_sparse(x) else MOST_DENSE) else 64
    while True:
        axes = _sharp_axes(x, transposed, n, k, k, _Scaling(center, standardize))
        shares = np.asarray(axes.shares, float)
        if k == most or not (shares.sum() <= share and shares[-1] > 0):
            break
        k = min(3 * k, most)
    axes = axes.first(max(int(np.sum((np.cumsum(shares) - shares <= share) & (shares > 0))), 1))
    keep_axes(axes.components, axes.deviations, axes.scale)
    return axes


def _transposed(x: Rows) -> Rows | None:
    if not is_sparse(x):
        return None
    _check_room(x, 1)  # first, since the transpose of very wide rows is large itself
    return sparse.transpose(x)


def _check_room(x: Rows, k: int) -> None:
    n_numbers = 2 * sum(x.shape) * k + 10 * x.shape[1]
    remedy = "Lower n_components, or drop the columns that are unused"
    check_room(n_numbers * float_for(x.dtype).itemsize, "This PCA", remedy)


def _sharp_axes(
    x: Rows, transposed: Rows | None, n: Count, k: Count, capacity: int, scaling: _Scaling
) -> PrincipalAxes:
    """Few inputs need care, so an eager call compiles that only after the quick form has failed."""
    _check_room(x, capacity)
    if not is_traced():
        axes = _axes(x, transposed, n, k, capacity, scaling, False)
        if not axes.is_blurred:
            return axes
    return _axes(x, transposed, n, int(k), int(k), scaling, True)


@compiled(Role.STAGE)
def _axes(
    x: Any, transposed: Any, n: Count, k: Count, capacity: int, scaling: _Scaling, is_careful: bool
) -> PrincipalAxes:
    center, standardize = scaling
    if transposed is None:
        return principal_axes(x, capacity, standardize, n, is_careful, k, center)
    return sparse_axes(x, transposed, capacity, standardize, n, is_careful, center)
