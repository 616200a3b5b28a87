"""Whether a clustering comes back on other samples of the same rows."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, Role, checks, compiled, record
from jaxdr.quality._agreement import adjusted_rand_index


@record(saved_as="quality.Stability")
class Stability:
    """The result of `stability`.

    Attributes:
        score: The mean adjusted Rand index of the refits with `labels`. It is NaN for a single
            cluster without noise, which any refit would repeat.
        per_cluster: (K,) each cluster's mean Jaccard index with its best match in a refit.
        per_row: (n,) the fraction of a row's refits in which it keeps its cluster, or stays noise.
        labels: (n,) the clustering of all the rows, from 0 to K - 1, with -1 for noise.
    """

    score: float
    per_cluster: np.ndarray
    per_row: np.ndarray
    labels: np.ndarray


def stability(
    fit: Callable[[Any, Array], Any],
    x: ArrayLike,
    *,
    key: Array | None = None,
    labels: ArrayLike | None = None,
    n_runs: int = 10,
    share: float = 0.5,
) -> Stability:
    """Refit on subsamples, and compare each refit with the clustering of all rows (Hennig 2007).

    Well-separated clusters score over 0.95, and arbitrary splits of one round cloud under 0.7. A
    high score does not prove separation: k-means cuts an elongated cloud at the same point every
    time. This costs `n_runs` fits, and cannot run inside `jit` or `vmap`.

    Args:
        fit: A function of rows and a key, which returns labels or a model with `labels`.
        x: (n, D) rows, dense or sparse, or a DataFrame. For a distance matrix, pass the row
            numbers as `x`, and index the matrix with them in `fit`.
        key: The random key for the subsamples and the refits.
        labels: (n,) the clustering to judge; by default `fit(x, key)`.
        n_runs: The number of refits. Each row is in at least one.
        share: The fraction of the rows in each subsample. Use 0.9 for a method whose settings count
            rows, such as DBSCAN's `min_samples`.

    Examples:
        >>> import jax
        >>> from jaxdr import quality
        >>> x = [[0.0], [1], [8], [9]] * 15
        >>> found = quality.stability(lambda rows, key: rows[:, 0] > 5, x, key=jax.random.key(0))
        >>> found.score, found.per_cluster.tolist()
        (1.0, [1.0, 1.0])
    """
    if not checks.is_concrete(x, key):
        raise TypeError("stability calls fit many times, so call it outside jit and vmap.")
    key, n_runs = checks.as_key(key, "quality.stability"), checks.as_count(n_runs, "n_runs")
    if not (0 < share < 1 and n_runs * share >= 1):
        raise ValueError("share must lie between 0 and 1, and n_runs * share must be at least 1.")
    checks.refuse_container(x, "x")
    rows: Any = np.asarray(x) if isinstance(x, list | tuple) else x
    rows = rows.tocsr() if hasattr(rows, "tocsr") else rows
    n = rows.shape[0]
    own, classes = _clusters_of(fit(rows, key) if labels is None else labels, n)

    keys, size = _split(key, n_runs), math.ceil(share * n)
    rng = np.random.default_rng(jax.device_get(jax.random.key_data(key)))
    per_order, scores = math.ceil(n / size), []
    overlaps, n_seen = np.zeros((2, len(classes)))
    n_stayed, n_drawn = np.zeros((2, n))
    for run, run_key in enumerate(keys):
        if run % per_order == 0:  # successive runs cover one shuffled order
            order = rng.permutation(n)
        chosen = np.sort(np.roll(order, -size * (run % per_order))[:size])
        new = _clusters_of(fit(getattr(rows, "iloc", rows)[chosen], run_key), size)[0]
        old = own[chosen]
        matches, overlap = _best_matches(old, new, len(classes))
        scores.append(float(adjusted_rand_index(old, new)))
        overlaps += overlap
        n_seen += np.isin(np.arange(len(classes)), old)
        n_stayed[chosen] += np.append(matches, -1)[old] == new
        n_drawn[chosen] += 1
    score = float(np.mean(scores)) if own.min() < own.max() else math.nan
    return Stability(score, overlaps / n_seen, n_stayed / n_drawn, own)


@compiled(Role.STAGE)
def _split(key: Array, n: int) -> tuple[Array, ...]:
    """Kept on disk. Splitting and unpacking eagerly would compile again in every process."""
    return tuple(jax.random.split(key, n))


def _clusters_of(result: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    return checks.as_clusters(result, "The result of fit", n)


def _best_matches(old: np.ndarray, new: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each old cluster, the new one with the highest Jaccard index (or -2), and that index."""
    is_paired, width = (old >= 0) & (new >= 0), max(int(new.max()) + 1, 1)
    pairs, shared = np.unique(old[is_paired] * np.int64(width) + new[is_paired], return_counts=True)
    olds, news = np.divmod(pairs, width)
    jaccard = shared / (np.bincount(old + 1)[olds + 1] + np.bincount(new + 1)[news + 1] - shared)
    order = np.lexsort((-jaccard, olds))
    best = order[np.unique(olds[order], return_index=True)[1]]
    matches, overlaps = np.full(k, -2), np.zeros(k)
    matches[olds[best]], overlaps[olds[best]] = news[best], jaccard[best]
    return matches, overlaps
