"""How alike two points of the map are, as a function of their squared distance s."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxdr._core import (
    Flag,
    Graph,
    Scalar,
    Status,
    arrays,
    checks,
    compiled,
    ops,
    record,
    status_of,
)

_BAD_KERNEL = Flag(
    "bad_kernel",
    "kernel must be finite and above 0 at s = 0, never rise or turn negative, and fall off "
    "somewhere between s = 1e-12 and 1e12, as 1 / (1 + s) does.",
    fatal=True,
)


@record(saved_as="tsne.MapKernel")
class MapKernel:
    """The user's function, or (1 + s / dof) ** -dof, or with neither of them 1 / (1 + s)."""

    kernel: Partial | None = None
    dof: Array | None = None
    scale: Array | None = None

    @property
    def width(self) -> Scalar:
        """The distance that plays the part which 1 plays for the default."""
        return 1.0 if self.scale is None else self.scale

    def zoomed(self, factor: Array) -> "MapKernel":
        """For a map whose distances are `factor` times as long. A user's function is kept."""
        return self if self.kernel else MapKernel(dof=self.dof, scale=self.width * factor)

    def __call__(self, s: Array) -> Array:
        if self.kernel is None:
            return 1 / (1 + self._in_widths(s)) if self.dof is None else jnp.exp(-self.cost(s))
        return self._on(self.kernel, s)

    def cost(self, s: Array) -> Array:
        """-ln kernel(s)."""
        if self.kernel is not None:
            return -self._on(functools.partial(_logarithm, self.kernel), s)
        s = self._in_widths(s)
        return jnp.log1p(s) if self.dof is None else self.dof * jnp.log1p(s / self.dof)

    def _in_widths(self, s: Array) -> Array:
        return s if self.scale is None else s / self.scale**2

    def _on(self, function: Callable[[Array], Array], s: Array) -> Array:
        # Kept off 0, where a kernel of the distance itself would have an infinite derivative.
        return jnp.vectorize(function)(jnp.maximum(s, 1e-12 * self.width**2)).astype(s.dtype)


def underflows(kernel: MapKernel, p: Graph, y: Array) -> Array:
    """Whether a user's kernel is 0 for some neighbours, which then no longer attract each other."""
    if kernel.kernel is None:
        return jnp.array(False)
    s = ops.edge_squares(lax.stop_gradient(y), p)
    return ((kernel(s) < _least_value(y.dtype)) & (arrays.derivative(kernel.cost, s) == 0)).any()


def _least_value(dtype: np.dtype) -> float:
    """A kernel's values below this count as this."""
    return jnp.finfo(dtype).tiny ** 0.9


def _logarithm(kernel: Callable[[Array], Array], s: Array) -> Array:
    """ln kernel(s). A kernel that ends in `exp` stops short of it, and so cannot underflow."""
    traced = jax.make_jaxpr(kernel)(s)
    *steps, last = traced.jaxpr.eqns
    if last.primitive is lax.exp_p and list(last.outvars) == list(traced.jaxpr.outvars):
        exponent = traced.jaxpr.replace(eqns=steps, outvars=last.invars)
        return jax.core.eval_jaxpr(exponent, traced.consts, s)[0]
    return jnp.log(jnp.maximum(kernel(s), _least_value(s.dtype)))


def as_map_kernel(inputs: checks.Inputs, kernel: Callable | None, dof: float | Array) -> MapKernel:
    """The checked kernel that the two settings stand for."""
    function, dof = checks.as_function(kernel, "kernel"), inputs.number(dof, "dof", positive=True)
    is_cauchy = checks.is_exactly(dof, 1)
    if function is None:
        return inputs.noted(
            MapKernel(dof=None if is_cauchy else dof), checks.all_clear(_BAD_KERNEL)
        )
    if not is_cauchy:
        raise ValueError("kernel and dof each set the map's kernel. Pass only one of them.")
    checks.check_function(
        function, "kernel", "a squared distance", jax.ShapeDtypeStruct((), dof.dtype)
    )
    width, status = _probe_kernel(function, dof)
    return inputs.noted(MapKernel(function, scale=width), checks.refuse_failure(status))


@compiled
def _probe_kernel(function: Partial, one: Array) -> tuple[Array, Status]:
    squares = jnp.asarray(ops.PROBES, one.dtype)
    values = lax.stop_gradient(jax.vmap(function)(squares)).astype(one.dtype)
    is_near = values > 0.85 * values[0]
    is_falling = (values >= 0).all() & (jnp.diff(values) <= 1e-5 * values[0]).all()
    is_valid = is_falling & jnp.isfinite(values[0]) & is_near[1] & ~is_near[-1]
    return ops.width_of(jax.vmap(function), one), status_of({_BAD_KERNEL: ~is_valid})
