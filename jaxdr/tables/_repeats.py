"""Columns that say the same as another, such as minutes and the charge for them."""

import hashlib
from collections.abc import Hashable

import numpy as np

from jaxdr.tables._blocks import Categories, Numbers
from jaxdr.tables._columns import Column

_LEAST_ROWS = 10
"""Fewer rows agree by chance."""
_LEAST_CORRELATION = 0.999
_SKETCH, _SAMPLE = 256, 20_000


def repeated_columns(
    columns: dict[Hashable, Column], blocks: dict[Hashable, Numbers | Categories]
) -> dict[Hashable, Hashable]:
    """From each column that repeats another to that one, which has fewer gaps or comes first."""
    n_rows = len(next(iter(columns.values())).values)
    if n_rows < _LEAST_ROWS:
        return {}
    names = sorted(columns, key=lambda name: columns[name].is_gap.sum())
    plain = {name: columns[name] for name in names if columns[name].words is None}
    repeats = _relabelled(plain, n_rows)
    numbers = {
        name: each for name, each in plain.items() if each.is_numeric and name not in repeats
    }
    signs = np.random.default_rng(0).choice([-1.0, 1.0], n_rows)
    kept: list[Hashable] = []
    sketches = np.zeros((len(numbers), _SKETCH))
    for name in numbers:
        scores = _scores(blocks[name], columns[name])
        # Sums of rows with random signs keep correlations, so only one pair needs a full test.
        sketch = np.pad(signs * scores, (0, -n_rows % _SKETCH)).reshape(-1, _SKETCH).sum(axis=0)
        sketch /= np.linalg.norm(sketch) or 1
        likeness = np.abs(sketches[: len(kept)] @ sketch)
        if kept and likeness.max() > 0.7:
            other = kept[likeness.argmax()]
            pair = np.array([scores, _scores(blocks[other], columns[other])])
            is_known = ~columns[name].is_gap
            is_shared = is_known & ~columns[other].is_gap
            if is_shared.sum() >= 0.9 * is_known.sum() and _are_in_step(pair[:, is_shared]):
                repeats[name] = other
                continue
        sketches[len(kept)] = sketch
        kept.append(name)
    return repeats


def _scores(block: Numbers | Categories, column: Column) -> np.ndarray:
    assert isinstance(block, Numbers)
    return block.at(column.values)


def _are_in_step(pair: np.ndarray) -> bool:
    """The ranks must agree too, since far-apart groups make any two columns correlate."""
    if pair.shape[1] < _LEAST_ROWS or not _correlate(pair):
        return False
    some = pair[:, :: pair.shape[1] // _SAMPLE + 1]
    return _correlate(np.array([_ranks(each) for each in some]))


def _ranks(values: np.ndarray) -> np.ndarray:
    _, codes, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - ties / 2)[codes]


def _correlate(pair: np.ndarray) -> bool:
    return bool(np.ptp(pair, axis=1).all() and abs(np.corrcoef(pair)[0, 1]) >= _LEAST_CORRELATION)


def _relabelled(columns: dict[Hashable, Column], n_rows: int) -> dict[Hashable, Hashable]:
    """Categories that split the rows exactly as another column does, as a name and its code do."""
    alike: dict[bytes, list[Hashable]] = {}
    repeats, some = {}, slice(None, None, n_rows // _SKETCH + 1)
    for name, column in columns.items():
        alike.setdefault(_first_rows(column.values[some]).tobytes(), []).append(name)
    for names in alike.values():
        if len(names) == 1 or all(columns[name].is_numeric for name in names):
            continue
        firsts: dict[bytes, Hashable] = {}
        for name in names:
            rows = _first_rows(columns[name].values)
            other = firsts.setdefault(hashlib.sha256(rows.data).digest(), name)
            is_coarse = 3 * (rows == np.arange(len(rows))).sum() <= len(rows)
            are_numbers = columns[name].is_numeric and columns[other].is_numeric
            if other != name and is_coarse and not are_numbers:
                repeats[name] = other
    return repeats


def _first_rows(values: np.ndarray) -> np.ndarray:
    """For each row, the first one that has its value."""
    _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    return firsts[codes]
