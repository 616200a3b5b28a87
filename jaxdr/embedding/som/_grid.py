"""Where the units sit. Units are numbered in row-major order, and neighbours lie 1 apart."""

import math
from typing import Any

import numpy as np

from jaxdr._core import checks


def as_grid(grid: Any, topology: str) -> tuple[int, ...]:
    """The checked sides of a grid."""
    if np.ndim(grid) != 1 or len(grid) == 0:
        raise TypeError(f"grid must list its sides, such as (10, 10) or (50,), but is {grid!r}.")
    sides = tuple(checks.as_count(side, "each side of grid") for side in grid)
    if topology == "hexagonal" and len(sides) != 2:
        raise ValueError(f'topology="hexagonal" takes a grid of two sides, but grid is {sides}.')
    if math.prod(sides) < 2:
        raise ValueError(f"A map needs at least 2 units, but grid is {sides}.")
    return sides


def positions_on(grid: tuple[int, ...], topology: str) -> np.ndarray:
    """(units, len(grid)). On a hexagonal grid, every other line is shifted by half a unit."""
    cells = _cells(grid).astype(float)
    if topology == "rectangular":
        return cells
    return np.column_stack([cells[:, 0] + cells[:, 1] % 2 / 2, cells[:, 1] * math.sqrt(3) / 2])


def neighbors_on(grid: tuple[int, ...], topology: str) -> np.ndarray:
    """(sides of a cell, units): the unit across each side, or the unit itself at the border."""
    cells = _cells(grid)
    across = [cells + sign * axis for axis in np.eye(len(grid), dtype=int) for sign in (1, -1)]
    if topology == "hexagonal":
        leaning = cells[:, 0] + 2 * (cells[:, 1] % 2) - 1
        across += [np.column_stack([leaning, cells[:, 1] + sign]) for sign in (1, -1)]
    is_inside = ((np.array(across) >= 0) & (np.array(across) < grid)).all(axis=2, keepdims=True)
    return np.ravel_multi_index(tuple(np.where(is_inside, across, cells).transpose(2, 0, 1)), grid)


def _cells(grid: tuple[int, ...]) -> np.ndarray:
    return np.indices(grid).reshape(len(grid), -1).T
