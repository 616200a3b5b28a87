"""The course of an iterative fit."""

from collections.abc import Mapping

import numpy as np

from jaxdr._core.checks.inputs import ArrayLike
from jaxdr.plot._axes import Axes, add_legend, axes, pyplot, wrapped
from jaxdr.text.lda import LDA


def loss_curve(
    losses: ArrayLike | LDA | Mapping[str, ArrayLike | LDA], *, ax: Axes | None = None
) -> Axes:
    """Draw the loss after each step, on a log scale if it is positive and spans a factor of 30.

    Args:
        losses: (steps,) values, from a `callback` or your own loop; an LDA model, which keeps
            its own; or a dict of these, for one named curve each. NaN leaves a gap.
        ax: The axes to draw on; by default those of a new figure.

    Examples:
        >>> from jaxdr import plot
        >>> ax = plot.loss_curve({"quick": [9, 3, 2], "slow": [9, 7, 5, 4]})
    """
    runs = losses if isinstance(losses, Mapping) else {"": losses}
    curves = [_as_curve(run) for run in runs.values()]
    if not curves:
        raise ValueError("losses is an empty dict. Pass at least one curve.")
    ax = axes(ax)
    lines = [
        ax.plot(np.arange(1, len(curve) + 1), curve, marker="." if len(curve) <= 40 else "")[0]
        for curve in curves
    ]
    finite = np.concatenate([curve[np.isfinite(curve)] for curve in curves])
    if finite.size and finite.max() > 30 * finite.min() > 0:
        ax.set_yscale("log")
    if isinstance(losses, Mapping):
        add_legend(ax, list(zip(lines, map(wrapped, runs), strict=True)), loc="upper right")
    ax.xaxis.set_major_locator(pyplot.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="step", ylabel="loss")
    return ax


def _as_curve(run: object) -> np.ndarray:
    if isinstance(run, LDA):
        run = -np.asarray(run.history)[: np.max(np.asarray(run.n_iter))]
    elif hasattr(run, "status"):
        raise TypeError(
            f"A {type(run).__name__} keeps no loss for each step. Collect them in a list, with "
            "fit(..., callback=lambda state: losses.append(loss(problem, state.params)))."
        )
    curve = np.asarray(run, float)
    if curve.ndim != 1 or not curve.size:
        raise ValueError(
            f"losses must hold one value for each step, but has shape {curve.shape}. For several "
            "curves, pass a dict."
        )
    return curve
