"""Pictures that help to choose a clustering's settings."""

import numpy as np

from jaxdr._core.arguments.inputs import ArrayLike, as_vector
from jaxdr.plot._axes import Axes, axes


def k_distances(distances: ArrayLike, *, eps: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw the result of `dbscan.k_distances`, sorted. A good `eps` lies near the bend.

    Args:
        distances: (n,) from `dbscan.k_distances`.
        eps: A radius to mark.
        ax: The axes to draw on; by default those of a new figure.
    """
    ordered = np.sort(as_vector(distances, "distances", len(distances)))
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
