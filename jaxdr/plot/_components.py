"""Pictures of a model's axes: how many to keep, and what they are made of."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxdr._core.checks.settings import as_count
from jaxdr.embedding.isomap import Isomap
from jaxdr.embedding.pca import PCA
from jaxdr.plot._axes import Axes, axes, column_names, line_count, pyplot

_MOST_MARKED = 40


def scree(model: object, *, ax: Axes | None = None) -> Axes:
    """Draw each component's explained variance or eigenvalue. Keep those before the elbow.

    Args:
        model: From `pca.fit`, drawn as explained variance ratios and their running sum. Or a model
            with `eigenvalues`: classical scaling, Isomap, kernel PCA or a diffusion map.
        ax: The axes to draw on; by default those of a new figure.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import pca, plot
        >>> ax = plot.scree(pca.fit(np.random.default_rng(0).normal(size=(60, 5))))
    """
    if not isinstance(model, PCA):
        eigenvalues = _of_one_model(model, "eigenvalues", "scree takes a model with eigenvalues")
        ax = axes(ax)
        _by_axis(ax, eigenvalues)
        ax.set(xlabel="component", ylabel="eigenvalue")
        return ax
    shares = 100 * _of_one_model(model, "explained_variance_ratio", "scree takes one model")
    ax = axes(ax)
    _by_axis(ax, shares, label="each")
    _by_axis(ax, np.cumsum(shares), label="running sum")
    ax.set(xlabel="component", ylabel="explained variance, %", ylim=(0, None))
    ax.legend(loc="center right", frameon=False)
    return ax


def residual_variance(model: Isomap, *, ax: Axes | None = None) -> Axes:
    """Draw Isomap's residual variance on 1, ..., d axes. It stops falling at the data's dimension.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import isomap, plot
        >>> x = np.random.default_rng(0).normal(size=(60, 5))
        >>> ax = plot.residual_variance(isomap.fit(x, 2, n_neighbors=6))
    """
    left = _of_one_model(model, "residual_variance", "residual_variance takes an Isomap")
    ax = axes(ax)
    _by_axis(ax, left)
    ax.set(xlabel="dimensions", ylabel="residual variance")
    return ax


def loadings(
    model: PCA,
    names: Sequence[Hashable] | None = None,
    *,
    component: int = 0,
    n_columns: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each of the columns that weigh most in a principal axis.

    Args:
        model: From `pca.fit`.
        names: The names of all D columns; by default the model's `feature_names`.
        component: The principal component, counted from 0.
        n_columns: Draw at most this many.
        ax: The axes to draw on; by default those of a new figure.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import pca, plot
        >>> ax = plot.loadings(pca.fit(np.random.default_rng(0).normal(size=(60, 5))), "abcde")
    """
    shares = _of_one_model(model, "explained_variance_ratio", "loadings takes a PCA")
    component = as_count(component, "component", 0, len(shares) - 1, "the model's last")
    weights = np.asarray(model.components)[component]
    labels = column_names(names, model, len(weights))
    shown = np.argsort(-abs(weights), kind="stable")[: as_count(n_columns, "n_columns")]
    labels = [labels[column] for column in shown]
    ax = axes(ax, (6.4, 1.2 + (0.08 + 0.17 * line_count(labels)) * len(shown)))
    positions = np.arange(len(shown))
    ax.barh(positions, weights[shown], color=np.where(weights[shown] < 0, "C1", "C0"))
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_yticks(positions, labels)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.set_xlabel(f"weight in components[{component}], {shares[component]:.0%} of the variance")
    return ax


def _of_one_model(model: object, field: str, demand: str) -> np.ndarray:
    if not hasattr(model, field):
        raise TypeError(f"{demand}, but got {type(model).__name__}. Pass the result of its fit.")
    values = np.asarray(getattr(model, field))
    if values.ndim != 1:
        raise ValueError("model is a batch of models. Pick one with jax.tree.map first.")
    return values


def _by_axis(ax: Axes, values: np.ndarray, **style: Any) -> None:
    marker = "o" if len(values) <= _MOST_MARKED else ""
    ax.plot(np.arange(1, len(values) + 1), values, marker=marker, markersize=4, **style)
    ax.xaxis.set_major_locator(pyplot.MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(True, color="0.92")
