"""Pictures of clusterings, and those that help to choose their settings."""

from collections.abc import Sequence, Sized
from typing import Any, cast

import numpy as np

from jaxdr._core.checks.frames import matched
from jaxdr._core.checks.inputs import ArrayLike, as_host_matrix, as_host_vector
from jaxdr.clustering import gaussian_mixture
from jaxdr.plot._axes import Axes, axes, check_model, column_names
from jaxdr.plot._colors import by_labels
from jaxdr.plot._points import draw, explain_classes


def k_distances(distances: ArrayLike, *, eps: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw the result of `dbscan.k_distances`, sorted. A good `eps` lies near the elbow.

    Args:
        distances: (n,) from `dbscan.k_distances`.
        eps: A radius to mark.
        ax: The axes to draw on; by default those of a new figure.
    """
    ordered = np.sort(as_host_vector(distances, "distances", len(cast(Sized, distances))))
    ax = axes(ax)
    ax.plot(100 * np.arange(1, len(ordered) + 1) / len(ordered), ordered)
    if ordered[-1] > 30 * np.median(ordered) > 0:
        ax.set_yscale("log")
    if eps is not None:
        label = f"eps = {eps:g}: {np.mean(ordered <= eps):.0%} core"
        ax.axhline(eps, color="gray", linestyle="--", label=label)
        ax.legend()
    ax.set(xlabel="rows that are core, %", ylabel="eps")
    return ax


def ellipses(
    model: gaussian_mixture.GaussianMixture,
    x: ArrayLike | None = None,
    *,
    columns: Sequence[Any] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw a mixture's components in two columns, at one and at two standard deviations.

    Args:
        model: From `gaussian_mixture.fit`.
        x: (m, D) rows to draw too, in the colours of their most probable components.
        columns: The names or positions of the two columns.
        ax: The axes to draw on; by default those of a new figure.
    """
    check_model(model, gaussian_mixture.GaussianMixture, "gaussian_mixture")
    (k, d), known = model.means.shape, list(model.feature_names or [])
    positions = [known.index(each) if each in known else each for each in columns]
    if len(set(positions)) != 2 or any(each not in range(d) for each in positions):
        raise ValueError(f"columns must name two of the model's {d} columns, but is {columns!r}.")
    factors = np.asarray(model._factors, float)
    factors = (factors if factors.ndim == 3 else factors[:, None] * np.eye(d))[:, positions]
    ax, entries = axes(ax), by_labels(np.arange(k), k).entries
    if x is not None:
        labels = gaussian_mixture.predict(model, x)
        points = as_host_matrix(matched(x, model.feature_names, "x"))[:, positions]
        draw(ax, points, by_labels(labels, len(points), dict(entries)), alpha=0.4)
        ax.set_aspect("auto")  # the columns may have other units
    angles = np.linspace(0, 2 * np.pi, 101)
    for mean, factor, (_, color) in zip(
        np.asarray(model.means)[:, positions], factors, entries, strict=True
    ):
        turn, widths, _ = np.linalg.svd(factor, full_matrices=False)
        ring = (turn * widths) @ [np.cos(angles), np.sin(angles)]
        for radius in (1, 2):
            ax.plot(*(mean[:, None] + radius * ring), color=color, linewidth=2 / radius)
    names = column_names(None, model, d)
    ax.set(xlabel=names[positions[0]], ylabel=names[positions[1]])
    explain_classes(ax, entries)
    return ax
