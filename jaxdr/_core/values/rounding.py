"""Whether float32 would blur rows at the scale that a result depends on.

Each test reads a fixed random sample of the rows, on the host, so that it costs far less than the
conversion itself. The rows are a NumPy array or a SciPy CSR array.
"""

import functools
import math
from typing import Any, TypeAlias

import numpy as np

HostRows: TypeAlias = Any

ROUNDING = 2.0**-24
"""The most by which float32 moves a number, as a share of it."""
LEAST_GAP = 2**9 * ROUNDING
"""A gap under this share of the numbers beside it keeps fewer than three digits."""
_NOISE = 1e-15
"""Floats that differ by less than this share are one number, computed in two ways."""
_LARGEST = 2.0**50
"""Past this, or under its inverse, sums of squares leave the range of float32."""
_N_SAMPLED, _MOST_SPARSE_COLUMNS = 128, 32


def is_out_of_range(size: float) -> bool:
    """Whether rows whose largest entry has this size are too large or too small."""
    return size > _LARGEST or 0 < size < 1 / _LARGEST


def is_rounded(rows: HostRows) -> bool:
    """Whether float32 changes any entry."""
    values = np.atleast_1d(rows) if isinstance(rows, np.ndarray) else rows.data
    with np.errstate(over="ignore"):
        return any((part.astype(np.float32) != part).any() for part in (values[:64], values))


def blurred_columns(rows: HostRows) -> list[int]:
    """The columns in which a sixteenth of the values lie too close together, but are not equal."""
    columns, values = _dense_columns(sample_of(rows, _N_SAMPLED))
    values = np.sort(values, axis=0)  # NaN goes last
    low, high = values[0], np.fmax.reduce(values, axis=0)
    span = max(len(values) // 16, min(len(values) - 1, 4), 1)
    n_close = _are_close(values[:-span], values[span:], rows.dtype).sum(axis=0)
    # A column that looks constant may have a few rows that differ.
    if len(values) < rows.shape[0] and (is_flat := (low == high) & (low != 0)).any():
        whole = _dense(rows[:, columns[is_flat]])
        low[is_flat], high[is_flat] = np.fmin.reduce(whole, axis=0), np.fmax.reduce(whole, axis=0)
    size = np.fmax(-low, high)
    is_lost = (size > 0) & (size < np.finfo(np.float32).tiny / ROUNDING)
    return columns[(n_close >= span) | _are_close(low, high, rows.dtype) | is_lost].tolist()


def has_rounded_constant(rows: HostRows) -> bool:
    """Whether a column has one value so far, which float32 changes. Its scale is still unknown."""
    values = _dense_columns(sample_of(rows, _N_SAMPLED))[1]
    return is_rounded(values[0, (values == values[0]).all(axis=0)])


def blurs_clusters(rows: HostRows) -> bool:
    """Whether even a small sample has many rows that lie too close to another."""
    sample = sample_of(rows, 2 * _N_SAMPLED)
    return len(_errors_of_near_pairs(sample, rows.dtype)) > sample.shape[0] / 32


def blurs_neighbors(rows: HostRows, *others: HostRows, is_angle: bool, is_centered: bool) -> bool:
    """Whether the distances between near rows would be wrong by 1 in 10,000, on average.

    A sample of m rows holds (m / n)² of all pairs, so some √n rows show the near ones. For a
    distance that `is_angle`, only the rows' directions count, after any centring.
    """
    n = sum(each.shape[0] for each in (rows, *others))
    share = min(max(2048, 16 * math.sqrt(n)) / n, 1)
    parts = [sample_of(each, math.ceil(share * each.shape[0])) for each in (rows, *others)]
    sample = _stacked(parts)
    if is_centered and isinstance(sample, np.ndarray):
        sample = sample - sample.mean(axis=1, keepdims=True)
    if is_angle:
        sample = sample * (1 / np.maximum(_lengths(sample), np.finfo(float).tiny))[:, None]
    errors = _errors_of_near_pairs(sample, np.dtype(float) if is_angle else rows.dtype)
    return 2 * errors.sum() / share**2 / n > 1e-4


def blurs_axes(rows: HostRows, directions: np.ndarray, deviations: np.ndarray) -> bool:
    """Whether the scores along these (k, D) `directions` vary too little beside their terms.

    A deviation of 0 counts too, unless the rows or the columns that vary are too few for it.
    """
    sample = sample_of(rows, _N_SAMPLED)
    low, high = (_dense(end(axis=0)).ravel() for end in (sample.min, sample.max))
    terms = np.sqrt(np.square(directions * np.maximum(-low, high)).sum(axis=1))
    most = min(len(deviations), rows.shape[0] - 1, np.count_nonzero(low < high))
    return bool(np.count_nonzero(deviations > 4 * LEAST_GAP * terms) < most)


def blurs_relations(rows: HostRows, *others: HostRows) -> bool:
    """Whether some column is a sum of the others to three digits, but not exactly.

    The `others` are further columns, such as a target. Many columns cost too much to test.
    """
    parts = [each for each in (rows, *others) if each.shape[0] == rows.shape[0]]
    width = sum(each.shape[1] for each in parts)
    if width > min(_N_SAMPLED, rows.shape[0] / 2):
        return False
    sample = np.hstack([_dense(sample_of(each, 2 * _N_SAMPLED)) for each in parts])
    sample = (sample - sample.mean(axis=0))[:, sample.min(axis=0) < sample.max(axis=0)]
    sizes = np.linalg.svd(sample / _lengths(sample.T), compute_uv=False)
    return bool(((sizes < 3e-3) & (sizes > 1e-11)).any())


def blurs_eigenvalues(values: np.ndarray) -> bool:
    """Whether the last keeps fewer than four digits beside the rounding of the first."""
    return bool(values[-1] < 1e4 * ROUNDING * values[0])


def sample_of(rows: HostRows, size: int) -> HostRows:
    """At most `size` rows, in float64. Rows that follow each other may both be drawn."""
    n = rows.shape[0]
    return (rows if n <= size else rows[_drawn(n, size)]).astype(float)


@functools.lru_cache(16)
def _drawn(n: int, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def _errors_of_near_pairs(sample: HostRows, dtype: np.dtype) -> np.ndarray:
    """The rounding as a share of the distance, for the pairs of rows in which it is too large.

    Rows that are so close follow each other along nearly any direction.
    """
    columns, sample = _used_columns(sample)
    direction = np.cos(columns**2.0)
    if isinstance(sample, np.ndarray):  # a product would wake the threads of BLAS
        ordered = sample[np.einsum("ij,j", sample, direction).argsort()]
    else:
        ordered = sample[(sample @ direction).argsort()]
    gaps = ordered[1:] - ordered[:-1]
    # A column in which two rows agree is rounded alike in both.
    gaps, sizes = _lengths(gaps), _lengths(ordered[1:] * (gaps != 0))
    is_near = (gaps < LEAST_GAP * sizes) & (gaps > _noise_of(dtype) * sizes)
    return np.minimum(ROUNDING * sizes[is_near] / gaps[is_near], 1)


def _are_close(low: np.ndarray, high: np.ndarray, dtype: np.dtype) -> np.ndarray:
    size = np.abs(high)
    return (high - low < LEAST_GAP * size) & (high - low > _noise_of(dtype) * size)


def _noise_of(dtype: np.dtype) -> float:
    return _NOISE if dtype.kind == "f" else 0.0


def _lengths(rows: HostRows) -> np.ndarray:
    is_dense = isinstance(rows, np.ndarray)
    return np.sqrt(np.einsum("ij,ij->i", rows, rows) if is_dense else (rows * rows).sum(axis=1))


def _dense(values: HostRows) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def _dense_columns(sample: HostRows) -> tuple[np.ndarray, np.ndarray]:
    """The columns to test, and their values. Of sparse rows, those are the fullest."""
    columns, sample = _used_columns(sample)
    if isinstance(sample, np.ndarray):
        return columns, sample
    fullest = np.sort(np.argsort(-np.bincount(sample.indices))[:_MOST_SPARSE_COLUMNS])
    return columns[fullest], sample[:, fullest].toarray()


def _used_columns(sample: HostRows) -> tuple[np.ndarray, HostRows]:
    """Sparse rows lose their empty columns, of which hashed features have hundreds of millions."""
    if isinstance(sample, np.ndarray):
        return np.arange(sample.shape[1]), sample
    sample = sample.tocsr()
    used, indices = np.unique(sample.indices, return_inverse=True)
    return used, type(sample)((sample.data, indices, sample.indptr), (sample.shape[0], len(used)))


def _stacked(parts: list[HostRows]) -> HostRows:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    import scipy.sparse  # here, to keep `import jaxdr` quick

    return scipy.sparse.vstack([scipy.sparse.csr_array(part) for part in parts], "csr")
