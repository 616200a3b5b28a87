"""The trees of the hierarchical clusterings."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxdr._core.checks.masks import without_masked_rows
from jaxdr._core.checks.settings import as_count
from jaxdr.clustering.auto_clustering import AutoClustering
from jaxdr.clustering.hdbscan import HDBSCAN
from jaxdr.clustering.hdbscan._condense import condensed
from jaxdr.clustering.hierarchical import Hierarchical
from jaxdr.plot._axes import Axes, axes, check_model, wrapped
from jaxdr.plot._colors import GREY, by_labels
from jaxdr.plot._points import explain_classes

_DARK = 0.3, 0.3, 0.3, 1.0
_MOST_STEPS = 200


def dendrogram(
    model: Hierarchical,
    names: Sequence[Hashable] | None = None,
    *,
    n_leaves: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw the last merges of a hierarchical clustering, in the colours of its labels.

    Args:
        model: From `hierarchical.fit`.
        names: (n,) names of the rows; by default their row numbers.
        n_leaves: Draw at most this many leaves. A leaf with several rows shows their number.
        ax: The axes to draw on; by default those of a new figure.
    """
    from matplotlib.collections import LineCollection

    check_model(model, Hierarchical, "hierarchical")
    model = without_masked_rows(model, "model")
    merges, n = model.to_scipy(), len(model.labels)
    names = list(range(n) if names is None else names)
    if len(names) != n:
        raise ValueError(f"names must hold one for each of {n} rows, not {len(names)}.")
    pairs, first = merges[:, :2].astype(int), n - min(as_count(n_leaves, "n_leaves", 2), n)
    heights = np.minimum(merges[:, 2], 1.2 * merges[np.isfinite(merges[:, 2]), 2].max(initial=0))
    colors = by_labels(model.labels, n)
    tints = list(map(tuple, np.asarray(colors.of_rows)))
    for left, right in pairs:
        tints.append(tints[left] if tints[left] == tints[right] else _DARK)

    leaves = _leaves_below(2 * n - 2, {n + step: pairs[step] for step in range(first, n - 1)})
    positions: dict[int, tuple] = {leaf: (place, 0.0) for place, leaf in enumerate(leaves)}
    lines: list[Any] = []
    shades = []
    for step in range(first, n - 1):
        positions[n + step] = top = (
            np.mean([positions[each][0] for each in pairs[step]]),
            heights[step],
        )
        lines += [[positions[each], (positions[each][0], top[1]), top] for each in pairs[step]]
        shades += [tints[each] for each in pairs[step]]
    ax = axes(ax, (min(3 + 0.14 * len(leaves), 20), 4.4))
    ax.add_collection(LineCollection(lines, colors=shades))
    texts = [
        wrapped(names[leaf]) if leaf < n else f"({merges[leaf - n, 3]:.0f})" for leaf in leaves
    ]
    ax.set_xticks(range(len(leaves)), texts, rotation=90, fontsize="small")
    ax.set(xlim=(-1, len(leaves)), ylim=(0, 1.05 * heights[-1] or 1), ylabel="distance")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def condensed_tree(model: HDBSCAN, *, ax: Axes | None = None) -> Axes:
    """Draw HDBSCAN's condensed tree. A cluster's width is its number of rows at each distance.

    The selected clusters and their descendants have the colours of their labels.

    Args:
        model: From `hdbscan.fit` or `hdbscan.recut`.
        ax: The axes to draw on; by default those of a new figure.
    """
    from matplotlib.collections import LineCollection, PolyCollection

    check_model(model, HDBSCAN, "hdbscan")
    model = without_masked_rows(model, "model")
    tree, n = condensed(model._tree, model._min_cluster_size), len(model.labels)
    parents, births = (np.array(part)[: int(tree.n_clusters)] for part in tree[:2])
    owners, exits, weights = (
        np.asarray(a)[:n] for a in (tree.clusters, tree.exits, model._tree.sizes)
    )
    seen = exits[(exits > 0) & np.isfinite(exits)]
    seen = np.append(seen, births[(births > 0) & np.isfinite(births)])
    low, high = (seen.min() / 1.1, seen.max() * 1.1) if len(seen) else (0.5, 2)
    exits, births = exits.clip(low, high), np.append(high, births[1:].clip(low, high))

    colors = by_labels(model.labels, n)
    tints, sizes = np.tile(GREY, (len(parents), 1)), np.bincount(owners, weights, len(parents))
    tints[owners[weights > 0]] = np.asarray(colors.of_rows)[weights > 0]
    passed, ends = np.zeros_like(sizes), np.full_like(births, np.inf)
    for cluster in range(len(parents) - 1, 0, -1):
        passed[parents[cluster]] += sizes[cluster] + passed[cluster]
        ends[parents[cluster]] = births[cluster]
    sizes, middles, taken = sizes + passed, np.zeros_like(sizes), np.zeros_like(sizes)
    for cluster, parent in enumerate(parents[1:], 1):  # side by side, within the parent's width
        stretch = sizes[parent] / passed[parent]
        middles[cluster] = (
            middles[parent] + stretch * (taken[parent] + sizes[cluster] / 2) - sizes[parent] / 2
        )
        taken[parent] += sizes[cluster]

    order = np.lexsort((-exits, owners))
    members = np.split(order, np.searchsorted(owners[order], np.arange(1, len(parents))))
    shapes = [
        _icicle(middles[each], sizes[each], births[each], ends[each], exits[rows], weights[rows])
        for each, rows in enumerate(members)
    ]
    ax = axes(ax)
    ax.add_collection(PolyCollection(shapes, facecolors=tints, edgecolors="white", linewidths=0.3))
    links = np.stack([np.c_[middles[parents], births], np.c_[middles, births]], axis=1)[1:]
    ax.add_collection(LineCollection(list(links), colors=[_DARK], linewidths=0.8))
    ax.set(yscale="log", ylim=(low, high), xlim=0.52 * sizes[0] * np.array([-1, 1]), xticks=[])
    ax.set(ylabel="distance, 1 / λ", xlabel="rows")
    explain_classes(ax, tuple(entry for entry in colors.entries if entry[0] != -1))
    return ax


def _icicle(
    middle: float, size: float, birth: float, end: float, exits: np.ndarray, weights: np.ndarray
) -> Any:
    """The outline of a cluster that loses these rows, down to where it splits or is empty."""
    levels = np.r_[birth, exits, min(end, exits.min(initial=end))]
    widths = size - np.r_[0, np.cumsum(weights), weights.sum()]
    kept = np.unique(np.linspace(0, len(levels) - 1, _MOST_STEPS).round().astype(int))
    levels, widths = np.repeat(levels[kept], 2)[1:], np.repeat(widths[kept], 2)[:-1]
    return np.r_[np.c_[middle - widths / 2, levels], np.c_[middle + widths / 2, levels][::-1]]


def _leaves_below(root: int, children: dict[int, Any]) -> list[int]:
    leaves, waiting = [], [root]
    while waiting:
        if (node := waiting.pop()) in children:
            waiting += reversed(children[node].tolist())
        else:
            leaves.append(node)
    return leaves


def levels(model: AutoClustering, *, ax: Axes | None = None) -> Axes:
    """Draw each level as a band of its clusters, from coarse at the top to fine at the bottom.

    A cluster is as wide as it has rows, and lies under the one that holds it. The chosen level and
    the finer ones have the colours of the labels. Hatching marks a cluster that is not separate.

    Args:
        model: From `auto_clustering.fit`.
        ax: The axes to draw on; by default those of a new figure.
    """
    check_model(model, AutoClustering, "auto_clustering")
    model = without_masked_rows(model, "model")
    labels, n = np.asarray(model.labels), len(model.labels)
    bands = list({len(np.unique(each)): each for each in np.asarray(model.levels)}.items())
    order, colors = (
        np.lexsort(np.asarray(model.levels)[::-1]),
        np.asarray(by_labels(labels, n).of_rows),
    )
    ax = axes(ax, (8, 0.8 + 0.55 * len(bands)))
    for place, (count, level) in enumerate(bands):
        starts = np.flatnonzero(np.diff(level[order], prepend=-1))
        widths, firsts = np.diff(starts, append=n), order[starts]
        tints = colors[firsts] if count >= model.n_clusters else GREY
        bars = ax.barh(place, widths, 0.85, starts, color=tints, ec="white", lw=min(50 / count, 1))
        if count == model.n_clusters:
            for bar, cluster in zip(bars, labels[firsts], strict=True):
                bar.set_hatch("" if model.is_separate[cluster] else "//")
            texts = np.where(widths > n / 40, labels[firsts].astype(str), "")
            ax.bar_label(bars, texts, label_type="center", bbox={"fc": "white", "lw": 0, "pad": 1})
    ticks = ["chosen: " * bool(count == model.n_clusters) + str(count) for count, _ in bands]
    ax.set_yticks(range(len(bands)), ticks)
    ax.set(xlim=(0, n), ylim=(len(bands) - 0.5, -0.5), xlabel="rows", ylabel="clusters")
    ax.spines[:].set_visible(False)
    return ax
