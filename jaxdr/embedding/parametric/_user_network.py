"""A user's network, as a pair of `init` and `apply` functions."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxdr._core import PyTree, checks

NetworkLike: TypeAlias = Any
"""`(init, apply)`, or an object that has those two methods, such as a Flax module."""


@dataclasses.dataclass(frozen=True)
class UserNetwork:
    """Its parameters are the arrays that `init` gives, with None in place of any other leaves.

    Those, such as an Equinox module's activation, are code: a trace of `init` gives them back.
    """

    init: Callable[[Array, Array], PyTree]
    apply: Callable[[PyTree, Array], Array]

    def first_params(self, key: Array, rows: Array) -> PyTree:
        return _arrays_of(self.init(key, rows))

    def outline(self, n_columns: int, dtype: DTypeLike) -> tuple[PyTree, PyTree]:
        """The shapes of the parameters, and the whole tree that holds them."""
        trees = []

        def traced(rows: Array) -> PyTree:
            trees.append(self.init(jax.random.key(0), rows))
            return _arrays_of(trees[0])

        return jax.eval_shape(traced, jax.ShapeDtypeStruct((2, n_columns), dtype)), trees[0]

    def __call__(self, params: PyTree, rows: Array) -> Array:
        whole, arrays = self.outline(rows.shape[1], rows.dtype)[1], iter(jax.tree.leaves(params))
        return self.apply(jax.tree.map(lambda a: next(arrays) if _is_array(a) else a, whole), rows)


def as_network(network: NetworkLike) -> Any:
    """The pair as one function `(params, rows)`."""
    is_module = hasattr(network, "init") and hasattr(network, "apply")
    pair = (network.init, network.apply) if is_module else network
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(map(callable, pair))):
        raise TypeError(
            "network must be a pair of functions, init(key, rows) -> params and "
            f"apply(params, rows) -> coordinates, but is a {type(network).__name__}."
        )
    return checks.as_function(UserNetwork(*pair), "network")


def check_output(network: Any, n_columns: int, dtype: DTypeLike, n_components: int) -> None:
    """Refuse a network that cannot be trained, or that gives other than (m, d) coordinates."""
    params = network.func.outline(n_columns, dtype)[0]
    kinds = [leaf.dtype for leaf in jax.tree.leaves(params)]
    if not kinds or not all(jnp.issubdtype(kind, jnp.floating) for kind in kinds):
        raise TypeError(
            f"The network's init must give float arrays to train, but gives {params}. Let its "
            "apply close over any other arrays."
        )
    output = jax.eval_shape(network.func, params, jax.ShapeDtypeStruct((7, n_columns), dtype))
    if getattr(output, "shape", None) != (7, n_components):
        raise ValueError(
            f"The network's apply must take (m, {n_columns}) rows to (m, {n_components}) "
            f"coordinates, but for 7 rows it gives {output}. Change its last layer or "
            "n_components, or wrap a function of one row in jax.vmap."
        )


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, Array | np.ndarray | np.floating | float)


def _arrays_of(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf) if _is_array(leaf) else None, tree)
