"""What sets each cluster apart. The answers are names and words, so this runs in NumPy."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdr._core import ArrayLike, checks, is_sparse, record, static
from jaxdr._core.checks.columns import typed_columns, why_it_names_rows
from jaxdr._core.checks.sparse_input import as_host_sparse, as_scipy
from jaxdr._core.values.printing import printable

__all__ = ["Explanation", "clusters", "words"]


@record(saved_as="explain.Explanation")
class Explanation:
    """The result of `clusters`. Each category of a column counts as a column of 0 and 1.

    Attributes:
        scores: (K, D) the AUC: the chance that a row of the cluster has a higher value than a row
            of the rest, with half for a tie. 0.5 is no difference, and 0 is as telling as 1.
        means, other_means: (K, D) in the cluster and in the rest. Dates are in days since 1970.
        shares, other_shares: (K, D) the share of the known values that are not 0.
        sizes: (K,) the clusters' numbers of rows.
        clusters: The K labels, sorted and without noise.
        names: The D columns' names.
    """

    scores: np.ndarray
    means: np.ndarray
    other_means: np.ndarray
    shares: np.ndarray
    other_shares: np.ndarray
    sizes: np.ndarray
    clusters: tuple[Hashable, ...] = static()
    names: tuple[Hashable, ...] = static()
    _kinds: tuple[str, ...] = static()
    _sources: tuple[int, ...] = static()
    """The table's column that each comes from."""

    def top(self, n: int = 5, *, only_high: bool = False) -> list[list[Hashable]]:
        """For each cluster, the n columns that are most unlike the rest, or only those above it."""
        return [[self.names[each] for each in row] for row in self._top(n, only_high)]

    def summary(self, n: int = 3) -> list[str]:
        """For each cluster, its `top` columns in words, with its means beside the rest's."""
        return [
            "; ".join(self._in_words(cluster, each) for each in row)
            for cluster, row in enumerate(self._top(n, False))
        ]

    def to_frame(self) -> Any:
        """A pandas frame with a row for each cluster and column, the most telling first."""
        import pandas

        order = np.argsort(-self._strengths(False), axis=1, kind="stable")
        rows, columns = np.arange(len(order)).repeat(order.shape[1]), order.ravel()
        table = {
            "cluster": pandas.Series(self.clusters).to_numpy()[rows],
            "column": pandas.Series(self.names).to_numpy()[columns],
            "auc": self.scores[rows, columns],
        }
        is_date = np.array(self._kinds)[columns] == "date"
        for name, means in ("mean", self.means), ("other_mean", self.other_means):
            table[name] = means[rows, columns].astype(object if is_date.any() else float)
            if is_date.any():
                table[name][is_date] = list(map(_as_date, table[name][is_date]))
        shares = {"share": self.shares, "other_share": self.other_shares}
        return pandas.DataFrame(table | {key: each[rows, columns] for key, each in shares.items()})

    def _strengths(self, only_high: bool) -> np.ndarray:
        """Of two that are equally telling, the high one comes first."""
        excess = self.scores - 0.5
        return excess if only_high else np.abs(excess) + 1e-9 * excess

    def _top(self, n: int, only_high: bool) -> list[list[int]]:
        """One category speaks for its whole column, and an AUC of 0.5 says nothing."""
        n, sources, chosen = checks.as_count(n, "n"), np.array(self._sources), []
        for strengths in self._strengths(only_high):
            order = np.argsort(-strengths, kind="stable")[: (strengths > 1e-12).sum()]
            firsts = np.sort(np.unique(sources[order], return_index=True)[1])
            chosen.append(order[firsts[:n]].tolist())
        return chosen

    def _in_words(self, cluster: int, column: int) -> str:
        own, rest = (
            _in_units(means[cluster, column], self._kinds[column])
            for means in (self.means, self.other_means)
        )
        name, score = printable(self.names[column]), self.scores[cluster, column]
        return f"{name}: {own} against {rest} (AUC {score:.2f})"


class _Values(NamedTuple):
    """A column: these rows have these values, and all others 0."""

    name: Hashable
    kind: str
    source: int
    rows: np.ndarray | slice
    values: np.ndarray


def clusters(
    x: ArrayLike, labels: ArrayLike, *, names: Sequence[Hashable] | None = None
) -> Explanation:
    """Compare each cluster with all other rows, in every column.

    The scores describe the clusters, and are no test: clusters that were found in these columns
    differ in them even if they are not real. Each column's stored values are sorted once, so sparse
    rows stay sparse.

    Args:
        x: (n, D) rows, dense or sparse, or a mixed table as `encode.fit` takes it. A missing value
            is left out of its column's scores, and identifiers and free text are left out whole.
        labels: (n,) clusters. Rows that are noise (-1) or have no label count only as the rest.
        names: The columns' names; by default a frame's, or their positions.

    Examples:
        >>> from jaxdr import explain
        >>> table = {"age": [20, 25, 60, 70], "plan": ["a", "b", "a", "b"]}
        >>> explain.clusters(table, [0, 0, 1, 1]).summary(1)[1]
        'age: 65 against 22.5 (AUC 1.00)'
    """
    if not checks.is_concrete(x, labels):
        raise TypeError("explain returns names, which cannot be traced. Call it outside jit.")
    n_rows, columns = _columns_of(x, names)
    codes, classes = checks.as_clusters(labels, "labels", n_rows)
    groups = np.where(codes < 0, len(classes), codes)
    sizes = np.bincount(groups, minlength=len(classes) + 1)
    if np.count_nonzero(sizes) < 2:
        raise ValueError("labels has only one group, so there is nothing to set it apart from.")
    described, numbers = [], []
    for each in columns:
        described.append(each[:3])
        numbers.append(_against_the_rest(each.values, groups[each.rows], sizes))
    if not numbers:
        raise ValueError("x has only identifiers and free text. For documents, use explain.words.")
    scores, means, other_means, shares, other_shares = np.stack(numbers, axis=2)[:, :-1]
    own_names, kinds, sources = zip(*described, strict=True)
    results = scores, means, other_means, shares, other_shares, sizes[:-1]
    return Explanation(*results, tuple(classes.tolist()), own_names, kinds, sources)


def words(
    counts: ArrayLike, labels: ArrayLike, vocabulary: Sequence[str], n_words: int = 10
) -> list[list[str]]:
    """The words that name each cluster of documents, by class-based TF-IDF (Grootendorst 2022).

    A word's weight is its count in the cluster times ln(1 + A / f), where f is its count in all the
    documents and A is the mean length of a cluster. Clusters come in sorted order, without noise.

    Examples:
        >>> from jaxdr import explain
        >>> explain.words([[3, 0, 4], [0, 3, 4]], [0, 1], ["cat", "dog", "the"], 1)
        [['cat'], ['dog']]
    """
    import scipy.sparse  # here, to keep `import jaxdr` quick

    counts = as_host_sparse(counts, "counts")
    if counts.min() < 0:
        raise ValueError("counts has negative entries. Pass a corpus's .counts.")
    codes, classes = checks.as_clusters(labels, "labels", counts.shape[0])
    rows = np.flatnonzero(codes >= 0)
    shape = len(classes), len(codes)
    members = scipy.sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), shape=shape)
    totals, mean_length = counts.sum(axis=0), counts.sum() / max(len(classes), 1)
    rarity = np.log1p(mean_length / np.where(totals > 0, totals, 1))
    return checks.heaviest_words((members @ counts).toarray() * rarity, vocabulary, n_words)


def _against_the_rest(values: np.ndarray, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The AUC by Mann and Whitney's U, the means and the shares: (5, groups)."""

    def total(weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(groups, weights, len(sizes))

    n_zeros, is_known = sizes - total(), ~np.isnan(values)
    values, groups = values[is_known], groups[is_known]
    own = total() + n_zeros
    rest = own.sum() - own

    places = np.unique(np.append(values, 0), return_inverse=True)[1]
    ties = np.bincount(places, np.append(np.ones(len(values)), n_zeros.sum()))
    ranks = (np.cumsum(ties) - ties / 2)[places]
    wins = total(ranks[:-1]) + n_zeros * ranks[-1] - own**2 / 2

    sums, n_used = total(values), total(values != 0)
    with np.errstate(invalid="ignore", divide="ignore"):  # a cluster may have no known value
        auc = np.where(own * rest > 0, wins / (own * rest), 0.5)
        means = sums / own, (sums.sum() - sums) / rest
        return np.array([auc, *means, n_used / own, (n_used.sum() - n_used) / rest])


def _columns_of(x: Any, names: Sequence[Hashable] | None) -> tuple[int, Iterator[_Values]]:
    is_whole_sparse = is_sparse(x) and (not checks.is_frame(x) or all(checks.sparse_columns(x)))
    if not is_whole_sparse and (checks.is_frame(x) or isinstance(x, dict)):
        table = typed_columns(x, "x")
        labelled = zip(_named(names, tuple(table)), table.values(), strict=True)
        return len(next(iter(table.values())).values), _of_table(labelled)
    checks.refuse_container(x, "x")
    matrix: Any = as_scipy(x, "x").tocsc(copy=True) if is_whole_sparse else np.asarray(x)
    if is_whole_sparse:
        matrix.sum_duplicates()
    elif matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or np.ma.isMaskedArray(x):
        matrix = checks.as_host_matrix(x, allow_missing=True)
    if np.isinf(matrix.data if is_whole_sparse else matrix).any():
        raise ValueError("x has infinite values. Correct them, or set them to NaN.")

    def stored(column: int) -> tuple[Any, np.ndarray]:
        if not is_whole_sparse:
            return slice(None), matrix[:, column].astype(float)
        part = slice(*matrix.indptr[column : column + 2])
        return matrix.indices[part], matrix.data[part].astype(float)

    names = _named(names, checks.names_of(x) or tuple(range(matrix.shape[1])))
    return matrix.shape[0], (_Values(name, "number", i, *stored(i)) for i, name in enumerate(names))


def _of_table(columns: Any) -> Iterator[_Values]:
    for source, (name, column) in enumerate(columns):
        if why_it_names_rows(column):
            continue
        if column.is_numeric:
            yield _Values(name, column.kind, source, slice(None), column.values)
            continue
        for place in column.commonest():
            rows, title = np.flatnonzero(column.values == place), f"{name} = {column.texts[place]}"
            yield _Values(title, "category", source, rows, np.ones(len(rows)))


def _named(names: Sequence[Hashable] | None, own: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    if names is not None and len(names) != len(own):
        raise ValueError(f"names must hold one for each of {len(own)} columns, not {len(names)}.")
    return own if names is None else tuple(np.asarray(names, object).tolist())


def _as_date(days: float) -> np.datetime64:
    return np.datetime64("NaT", "D") if np.isnan(days) else np.datetime64(int(days // 1), "D")


def _in_units(mean: float, kind: str) -> str:
    if kind == "number":
        return f"{mean:,.0f}" if 1e3 <= abs(mean) < 1e12 else f"{mean:.3g}"
    return str(_as_date(mean)) if kind == "date" else f"{mean:.0%}"
