"""Pictures of feature selection."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxdr.plot._axes import BESIDE, Axes, add_legend, axes, column_names, line_count
from jaxdr.selection.greedy import Greedy
from jaxdr.selection.lasso import CrossValidation, Path

_MOST_NAMED = 10  # as many as matplotlib has colours
_MOST_LABELLED_MOVES = 30


def coefficient_path(
    result: Path | CrossValidation,
    names: Sequence[Hashable] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw each column's coefficient as the LASSO's penalty falls.

    The first ten columns to enter get a colour and a name, and the others are grey. With more than
    two classes, a line is the norm of a column's coefficients.

    Args:
        result: From `lasso.path`, or from `lasso.cross_validate`, whose two choices are marked.
        names: The names of all columns; by default the result's `feature_names`.
        ax: The axes to draw on.
    """
    path = result.path if isinstance(result, CrossValidation) else result
    if not isinstance(path, Path) or path.alphas.ndim != 1:
        raise TypeError("coefficient_path takes one result of lasso.path or lasso.cross_validate.")
    order = np.argsort(-np.asarray(path.alphas))
    alphas, coef = np.asarray(path.alphas)[order], np.asarray(path.coef)[order]
    lines = np.linalg.norm(coef, axis=1) if coef.ndim == 3 else coef
    labels = column_names(names, result, lines.shape[1])
    used = np.flatnonzero(lines.any(axis=0))
    used = used[np.argsort((lines[:, used] != 0).argmax(axis=0), kind="stable")]

    n_lines = sum(line_count([labels[j]]) for j in used[:_MOST_NAMED])
    ax = axes(ax, (7.2, max(4.4, 1.6 + 0.18 * n_lines)))
    ax.axhline(0, color="black", linewidth=0.6)
    ax.plot(alphas, lines[:, used[_MOST_NAMED:]], color="0.8", linewidth=0.7)
    entries = [(ax.plot(alphas, lines[:, j])[0], labels[j]) for j in used[:_MOST_NAMED]]
    if isinstance(result, CrossValidation):
        for alpha, style, label in _choices(result):
            entries.append((ax.axvline(alpha, **style), label))
    if entries:
        add_legend(ax, entries, **BESIDE)
    if alphas[-1] > 0:
        ax.set_xscale("log")
    elif alphas[0] > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.xaxis.set_inverted(True)
    ax.set(xlabel="penalty α", ylabel="norm over classes" if coef.ndim == 3 else "coefficient")
    return ax


def selection_loss(
    result: Greedy | CrossValidation,
    names: Sequence[Hashable] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the loss against the number of features.

    Args:
        result: From `greedy.fit`: each move is labelled with its column, if there are at most 30.
            Or from `lasso.cross_validate`: bars show one standard error.
        names: The names of all columns; by default the result's `feature_names`.
        ax: The axes to draw on.
    """
    if not isinstance(result, Greedy | CrossValidation) or result.losses.ndim != 1:
        raise TypeError("selection_loss takes one result of greedy.fit or lasso.cross_validate.")
    if isinstance(result, Greedy):
        labels = column_names(names, result, len(result.support))
        moved = [labels[column] for column in np.asarray(result.order).tolist() if column >= 0]
        n_lines = line_count(moved) * (len(moved) <= _MOST_LABELLED_MOVES)
        ax = axes(
            ax, (max(6.4, 3 + 0.26 * n_lines * len(moved)), 4.4) if n_lines > 1 else (6.4, 4.4)
        )
        _draw_moves(ax, result, labels)
    else:
        ax = axes(ax)
        _draw_held_out(ax, result)
    ax.set_xlabel("number of features")
    ax.locator_params(axis="x", integer=True)
    return ax


def _draw_moves(ax: Axes, model: Greedy, labels: list[str]) -> None:
    order, support = np.asarray(model.order), np.asarray(model.support)
    order = order[order >= 0]
    step = 1 if support[order].all() else -1
    counts = support.sum() - step * np.arange(len(order), -1, -1)
    losses = np.append(model.initial_loss, np.asarray(model.losses)[: len(order)])
    ax.plot(counts, losses, marker="o", markersize=4)
    if len(order) <= _MOST_LABELLED_MOVES:
        for column, count, loss in zip(order, counts[1:], losses[1:], strict=True):
            text = ("+" if step > 0 else "−") + labels[column]
            ax.annotate(
                text,
                (count, loss),
                (2, 5),
                textcoords="offset points",
                rotation=45,
                rotation_mode="anchor",
                size=8,
            )
    ax.margins(0.14, 0.15)
    ax.set_ylabel("loss")


def _draw_held_out(ax: Axes, result: CrossValidation) -> None:
    counts, alphas = np.asarray(result.path.support).sum(axis=1), np.asarray(result.alphas)
    losses, errors = np.asarray(result.losses), np.asarray(result.standard_errors)
    # Several penalties choose as many features: show the best of them.
    by_loss = np.argsort(losses)
    best = by_loss[np.unique(counts[by_loss], return_index=True)[1]]
    ax.errorbar(counts[best], losses[best], errors[best], marker="o", markersize=4, ecolor="0.7")
    for alpha, style, label in _choices(result):
        ax.axvline(counts[alphas == alpha][0], label=label, **style)
    ax.legend()
    ax.set_ylabel("held-out loss")


def _choices(result: CrossValidation) -> list[tuple[float, dict[str, Any], str]]:
    return [
        (float(result.alpha_1se), {"color": "0.3", "linestyle": "--"}, "one standard error"),
        (float(result.alpha_min), {"color": "0.3", "linestyle": ":"}, "least loss"),
    ]
