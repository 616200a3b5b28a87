"""Run several embeddings on the same rows, and score them side by side."""

import functools
import inspect
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import Array

from jaxdr import quality
from jaxdr._core.inputs import ArrayLike, as_labels, as_matrix, as_vector
from jaxdr._core.printing import printable, shown_width
from jaxdr._core.records import record, static
from jaxdr._core.settings import as_count, as_key
from jaxdr._core.status import Status, check
from jaxdr._core.tracing import is_concrete
from jaxdr.embedding import (
    autoencoder,
    classical_scaling,
    diffusion_map,
    isomap,
    kernel_pca,
    lle,
    pca,
    sammon,
    som,
    tsne,
)

__all__ = ["embeddings", "Report", "Result"]

_Method: TypeAlias = str | Callable[..., Any]
_Scorers: TypeAlias = dict[str, Callable[[Array], Array]]

_HEADINGS = {
    "trustworthiness": "trustworthiness",
    "continuity": "continuity",
    "nearest_neighbor_error": "1-NN error",
    "target_r2": "target R2",
}


@record
class Result:
    """What one method gave. All that it failed to give, or that was not asked for, is None.

    Attributes:
        seconds: The wall time of the fit, without the scores.
        embedding: (n, d).
        model: What the method returned.
        trustworthiness, continuity, nearest_neighbor_error, target_r2: As in `quality`.
        error: Why the method failed.
        warnings: The messages of its warnings.
    """

    seconds: float | None = None
    embedding: Array | None = None
    model: Any = None
    trustworthiness: float | None = None
    continuity: float | None = None
    nearest_neighbor_error: float | None = None
    target_r2: float | None = None
    error: str | None = static(default=None)
    warnings: tuple[str, ...] = static(default=())


@record
class Report(Mapping[str, Result]):
    """A `Result` for each title, in the order given. It reads as a dict, and prints as a table.

    Attributes:
        labels: (n,) as given, or None.
        target: (n,) as given, or None.
    """

    labels: np.ndarray | None
    target: Array | None
    _results: tuple[Result, ...]
    _titles: tuple[str, ...] = static()
    _scores: tuple[str, ...] = static()

    def __getitem__(self, title: str) -> Result:
        if title not in self._titles:
            raise KeyError(f"This report has no {title!r}; it has {list(self._titles)}.")
        return self._results[self._titles.index(title)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._titles)

    def __len__(self) -> int:
        return len(self._titles)

    def __repr__(self) -> str:
        has_notes = any(result.error or result.warnings for result in self._results)
        rows = [["method", "seconds", *map(_HEADINGS.get, self._scores), "notes" * has_notes]]
        for title, result in self.items():
            numbers = [(result.seconds, 2), *((getattr(result, each), 3) for each in self._scores)]
            cells = ["-" if value is None else f"{value:.{places}f}" for value, places in numbers]
            notes = [f"failed: {result.error}"] if result.error else []
            notes += [f"warning: {message}" for message in result.warnings]
            rows.append([title, *cells, " ".join(notes)])
        return _table([[printable(cell) for cell in row] for row in rows])


def embeddings(
    x: ArrayLike,
    methods: Iterable[_Method] | Mapping[str, _Method],
    n_components: int = 2,
    *,
    key: Array | None = None,
    labels: ArrayLike | None = None,
    target: ArrayLike | None = None,
    n_neighbors: int | None = None,
    max_rows: int | None = None,
    warm_up: bool = False,
) -> Report:
    """Fit each method, time it and score it. One that fails gets a row that says why.

    Beyond the fits, each method costs O(n²D) time for its scores, and the report keeps its model.

    Args:
        x: (n, D) rows.
        methods: A list, or a dict from titles. Each is the name of an embedding's module, which
            runs with its defaults, or a function of `x` that returns (n, d) rows or a model with
            an `embedding`. A function also gets `n_components` and `key` if it takes them.
        n_components: d.
        key: Every method that takes a key gets this one.
        labels: (n,) classes, for `quality.nearest_neighbor_error`.
        target: (n,) numbers, for `quality.target_r2`.
        n_neighbors: For trustworthiness and continuity; by default 12, or fewer for under 25 rows.
        max_rows: Estimate those two scores from this many rows, in O(max_rows · nD) time.
        warm_up: Fit twice and time the second, so that the time leaves out compiling.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import compare
        >>> x = np.random.default_rng(0).normal(size=(60, 5)) * [9, 9, 1, 1, 1]
        >>> report = compare.embeddings(x, {"PCA": "pca", "last two": lambda x: x[:, -2:]})
        >>> report["PCA"].trustworthiness > 0.95 > report["last two"].trustworthiness
        True
    """
    if not is_concrete(x, key, labels, target):
        raise TypeError("compare.embeddings times its methods, so call it outside jit and vmap.")
    x = as_matrix(x, min_rows=3 if target is None else 5)
    n_components = as_count(n_components, "n_components")
    key = None if key is None else as_key(key, "compare.embeddings")
    fits = {
        title: _bound(title, function, n_components, key)
        for title, function in _by_title(methods).items()
    }
    scorers = _neighborhood_scorers(x, n_neighbors, max_rows)
    if labels is not None:
        codes, classes = as_labels(labels, "labels", len(x))
        labels = classes[np.asarray(codes)]
        scorers["nearest_neighbor_error"] = lambda y: quality.nearest_neighbor_error(y, codes)
    if target is not None:
        target = as_vector(target, "target", len(x))
        if np.ptp(np.asarray(target)) == 0:
            raise ValueError("target is constant, so it has no variance to explain. Leave it out.")
        scorers["target_r2"] = lambda y: quality.target_r2(y, target, min(15, 4 * len(x) // 5))
    results = [_run(fit, x, n_components, scorers, warm_up) for fit in fits.values()]
    return Report(labels, target, tuple(results), tuple(fits), tuple(scorers))


def _fit_som(x: Array, n_components: int) -> som.SOM:
    """A grid of d equal sides, with about 5 sqrt(n) units."""
    if 2**n_components > len(x):
        raise ValueError(f"A grid of {n_components} sides has more units than x has rows.")
    side = max(round((5 * len(x) ** 0.5) ** (1 / n_components)), 2)
    return som.fit(x, (side,) * n_components)


_FITS: dict[str, Callable[..., Any]] = {
    "pca": pca.fit,
    "classical_scaling": classical_scaling.fit,
    "isomap": isomap.fit,
    "kernel_pca": kernel_pca.fit,
    "diffusion_map": diffusion_map.fit,
    "lle": lle.fit,
    "sammon": sammon.fit,
    "autoencoder": autoencoder.fit,
    "som": _fit_som,
    "tsne": tsne.fit,
}


def _by_title(methods: Any) -> dict[str, Callable[..., Any]]:
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        raise TypeError(f"methods must be a list or a dict, but is {methods!r}. Put it in a list.")
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        pairs = [(_name(method), method) for method in methods]
    functions: dict[str, Callable[..., Any]] = {}
    for name, method in pairs:
        if isinstance(method, str) and method not in _FITS:
            raise ValueError(f"There is no method {method!r}. Pass a function, or {list(_FITS)}.")
        if not isinstance(method, str) and not callable(method):
            raise TypeError(
                f"Each of methods must be a name or a function, but one is {method!r}. For a "
                "module pass its fit, and for an estimator its fit_transform."
            )
        title, count = str(name), 1
        while title in functions:
            count += 1
            title = f"{name} ({count})"
        functions[title] = _FITS[method] if isinstance(method, str) else method
    if not functions:
        raise ValueError(f"methods is empty. Pass functions, or some of {list(_FITS)}.")
    return functions


def _name(method: Any) -> str:
    while isinstance(method, functools.partial):
        method = method.func
    if isinstance(method, str):
        return method
    if inspect.ismethod(method):
        return type(method.__self__).__name__
    known = (name for name, fit in {**_FITS, "som": som.fit}.items() if fit is method)
    return next(known, getattr(method, "__name__", type(method).__name__))


def _bound(
    title: str, function: Callable[..., Any], n_components: int, key: Array | None
) -> Callable[[Array], Any]:
    """A function of the rows alone. What a `partial` has already set is left as it is."""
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
    options: dict[str, Any] = {}
    takes_size = len(needed) > 1 and needed[1] != "key"
    if "n_components" in parameters and not takes_size:
        options["n_components"] = n_components
    if (slot := parameters.get("key")) and (key is not None or slot.default is slot.empty):
        options["key"] = as_key(key, f"The method {title!r}")
    return lambda x: function(x, *[n_components] * takes_size, **options)


def _neighborhood_scorers(x: Array, n_neighbors: int | None, max_rows: int | None) -> _Scorers:
    most = (len(x) - 1) // 2
    k = min(12, most) if n_neighbors is None else n_neighbors
    k = as_count(k, "n_neighbors", 1, most, "under half the rows")
    max_rows = None if max_rows is None else as_count(max_rows, "max_rows")
    return {
        "trustworthiness": lambda y: quality.trustworthiness(x, y, k, max_rows=max_rows),
        "continuity": lambda y: quality.continuity(x, y, k, max_rows=max_rows),
    }


def _run(
    fit: Callable[[Array], Any], x: Array, n_components: int, scorers: _Scorers, warm_up: bool
) -> Result:
    found: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            for _ in range(2 if warm_up else 1):
                started = time.perf_counter()
                model = fit(x)
                jax.block_until_ready((model, getattr(model, "embedding", None)))
                seconds = time.perf_counter() - started
            embedding = _embedding_of(model, len(x), n_components)
            scores = {name: float(score(embedding)) for name, score in scorers.items()}
            found = {"seconds": seconds, "embedding": embedding, "model": model, **scores}
        except Exception as error:
            found = {"error": " ".join([f"{type(error).__name__}:", *str(error).split()])}
    messages = dict.fromkeys(" ".join(str(each.message).split()) for each in caught)
    return Result(**found, warnings=tuple(messages))


def _embedding_of(model: Any, n_rows: int, n_components: int) -> Array:
    if isinstance(getattr(model, "status", None), Status):
        check(model)  # a fit under jit could not
    is_model = hasattr(model, "embedding") and not hasattr(model, "columns")
    embedding = as_matrix(model.embedding if is_model else model, "embedding")
    if len(embedding) != n_rows:
        raise ValueError(f"The embedding has {len(embedding)} rows, but x has {n_rows}.")
    if embedding.shape[1] != n_components:
        message = f"The embedding has {embedding.shape[1]} columns, not {n_components}."
        warnings.warn(message, stacklevel=1)
    return embedding


def _table(rows: list[list[str]]) -> str:
    """Titles to the left, numbers to the right, and the notes as long as they come."""
    widths = [max(map(shown_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - shown_width(cell)) for cell, width in zip(row, widths, strict=True)]
        numbers = [gap + cell for gap, cell in zip(gaps[1:-1], row[1:-1], strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *numbers, row[-1]]).rstrip())
    return "\n".join(lines)
