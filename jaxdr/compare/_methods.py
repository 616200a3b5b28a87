"""From the names and functions that a user lists to functions of the rows alone."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from jax import Array

from jaxdr._core.checks.settings import as_key
from jaxdr.clustering import (
    auto_clustering,
    dbscan,
    gaussian_mixture,
    hdbscan,
    hierarchical,
    kmeans,
    leiden,
    spectral_clustering,
)
from jaxdr.embedding import (
    autoencoder,
    classical_scaling,
    diffusion_map,
    isomap,
    kernel_pca,
    lle,
    nmf,
    parametric,
    pca,
    sammon,
    som,
    spectral_embedding,
    tsne,
    umap,
)


def _fit_som(x: Array, n_components: int) -> som.SOM:
    """A grid of d equal sides, with about 5 sqrt(n) units."""
    if 2**n_components > len(x):
        raise ValueError(f"A grid of {n_components} sides has more units than x has rows.")
    side = max(round((5 * len(x) ** 0.5) ** (1 / n_components)), 2)
    return som.fit(x, (side,) * n_components)


FITS: dict[str, Callable[..., object]] = {
    "pca": pca.fit,
    "nmf": nmf.fit,
    "classical_scaling": classical_scaling.fit,
    "isomap": isomap.fit,
    "kernel_pca": kernel_pca.fit,
    "diffusion_map": diffusion_map.fit,
    "spectral_embedding": spectral_embedding.fit,
    "lle": lle.fit,
    "sammon": sammon.fit,
    "autoencoder": autoencoder.fit,
    "parametric": parametric.fit,
    "som": _fit_som,
    "tsne": tsne.fit,
    "umap": umap.fit,
}


def _fit_dbscan(x: Array) -> dbscan.DBSCAN:
    """With a radius that makes nine rows in ten core."""
    return dbscan.fit(x, float(np.quantile(dbscan.k_distances(x), 0.9)))


CLUSTERINGS: dict[str, Callable[..., object]] = {
    "auto_clustering": auto_clustering.fit,
    "kmeans": kmeans.fit,
    "gaussian_mixture": gaussian_mixture.fit,
    "dbscan": _fit_dbscan,
    "hdbscan": hdbscan.fit,
    "hierarchical": hierarchical.fit,
    "leiden": leiden.fit,
    "spectral_clustering": spectral_clustering.fit,
}


_ALWAYS_RANDOM = (
    autoencoder.fit,
    parametric.fit,
    umap.fit,
    leiden.fit,
    spectral_clustering.fit,
    auto_clustering.fit,
)


def by_title(
    methods: Any, fits: dict[str, Callable[..., object]]
) -> dict[str, Callable[..., object]]:
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        raise TypeError(f"methods must be a list or a dict, but is {methods!r}. Put it in a list.")
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        pairs = [(_name(method), method) for method in methods]
    functions: dict[str, Callable[..., object]] = {}
    for name, method in pairs:
        if isinstance(method, str) and method not in fits:
            raise ValueError(f"There is no method {method!r}. Pass a function, or {list(fits)}.")
        if not isinstance(method, str) and not callable(method):
            raise TypeError(
                f"Each of methods must be a name or a function, but one is {method!r}. For a "
                "module pass its fit, and for an estimator its fit_transform or fit_predict."
            )
        title, count = str(name), 1
        while title in functions:
            count += 1
            title = f"{name} ({count})"
        functions[title] = fits[method] if isinstance(method, str) else method
    if not functions:
        raise ValueError(f"methods is empty. Pass functions, or some of {list(fits)}.")
    return functions


def _unwrapped(method: object) -> object:
    while isinstance(method, functools.partial):
        method = method.func
    return method


def _name(method: object) -> str:
    method = _unwrapped(method)
    if isinstance(method, str):
        return method
    if inspect.ismethod(method):
        return type(method.__self__).__name__
    known = (
        name
        for name, fit in {**FITS, **CLUSTERINGS, "som": som.fit, "dbscan": dbscan.fit}.items()
        if fit is method
    )
    return next(known, getattr(method, "__name__", type(method).__name__))


def bound(
    title: str, function: Callable[..., object], sizes: dict[str, int | None], key: Array | None
) -> Callable[[Array], object]:
    """A function of the rows alone, which has those `sizes` that it names.

    What a `partial` has already set is left as it is. A lone size also serves as a second argument.
    """
    try:
        parameters = dict(inspect.signature(function).parameters)
    except ValueError:  # some compiled functions have no signature
        return function
    for name in getattr(function, "keywords", {}):
        parameters.pop(name, None)
    needed = [
        name
        for name, each in parameters.items()
        if each.default is each.empty and each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
    ]
    takes_size = len(sizes) == 1 and len(needed) > 1 and needed[1] != "key"
    options: dict[str, Any] = {
        name: size for name, size in sizes.items() if name in parameters and not takes_size
    }
    if None in options.values():
        raise ValueError(f"The method {title!r} needs a number of clusters. Pass n_clusters.")
    slot = parameters.get("key")
    is_random = _unwrapped(function) in _ALWAYS_RANDOM
    if slot and (key is not None or slot.default is slot.empty or is_random):
        options["key"] = as_key(key, f"The method {title!r}")
    return lambda x: function(x, *list(sizes.values()) * takes_size, **options)
