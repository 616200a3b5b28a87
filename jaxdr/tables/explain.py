"""The columns and the words that mark each cluster."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdr._core import ArrayLike, TableLike, checks, is_sparse, record, static
from jaxdr._core.checks.frames import as_plain
from jaxdr._core.checks.sparse_input import as_host_sparse, as_scipy
from jaxdr._core.values.printing import printable
from jaxdr.tables._columns import Column, as_microseconds
from jaxdr.tables._roles import typed_columns
from jaxdr.tables._wording import contrast, direction

__all__ = ["Explanation", "clusters", "words"]

_LEAST_STRENGTH = 0.05
"""An AUC nearer than this to 0.5 marks nothing."""


@record(saved_as="explain.Explanation")
class Explanation:
    """The result of `clusters`. Each category of a column counts as a column of 0 and 1.

    So do the gaps of a table's column, which come after all other columns.

    Attributes:
        scores: (K, D) the AUC: the chance that a row of the cluster has a higher value than a row
            of the rest, with half for a tie. 0.5 is no difference, and 0 is as telling as 1.
        means, other_means: (K, D) in the cluster and in the rest. Dates are in local days since
            1970, and times of day and durations in days.
        shares, other_shares: (K, D) the share of the known values that are not 0.
        sizes: (K,) the clusters' numbers of rows.
        clusters: The K labels without noise, sorted, or in the order of their categories.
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
    _known_shares: np.ndarray | None = None
    """(K, D) the share of rows that have a value, in the cluster or in the rest if that is less."""

    def top(self, n: int = 5, *, only_high: bool = False) -> list[list[Hashable]]:
        """For each cluster, the n columns that are most unlike the rest, or only those above it.

        Columns that barely differ are left out, so a list may be shorter, or empty.
        """
        return [[self.names[each] for each in row] for row in self._top(n, only_high)]

    def sentences(self, n: int = 3) -> list[list[str]]:
        """For each cluster, each of its `top` columns with its mean beside the rest's."""
        rows = enumerate(self._top(n, False))
        return [[self._sentence(cluster, each) for each in row] for cluster, row in rows]

    def phrases(self, n: int = 3) -> list[list[str]]:
        """For each cluster, its `top` columns in a few words each, such as "high income"."""
        rows = enumerate(self._top(n, False))
        return [[self._phrase(cluster, each) for each in row] for cluster, row in rows]

    def summary(self, n: int = 3) -> list[str]:
        """For each cluster, its `sentences` in one line."""
        return ["; ".join(row) or "no column sets it apart" for row in self.sentences(n)]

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
                table[name][is_date] = list(
                    as_microseconds(means[rows, columns][is_date] // 1, "M")
                )
        shares = {"share": self.shares, "other_share": self.other_shares}
        return pandas.DataFrame(table | {key: each[rows, columns] for key, each in shares.items()})

    def _strengths(self, only_high: bool) -> np.ndarray:
        """Of two that are equally telling, the high one comes first.

        A score speaks only for the rows that have a value, and a weak one only if the means agree.
        """
        excess = (self.scores - 0.5) * (1 if self._known_shares is None else self._known_shares)
        is_contrary = excess * (self.means - self.other_means) < 0
        excess = np.where(is_contrary & (np.abs(excess) < 3 * _LEAST_STRENGTH), 0, excess)
        return excess if only_high else np.abs(excess) + 1e-9 * excess

    def _top(self, n: int, only_high: bool) -> list[list[int]]:
        """One category speaks for its whole column."""
        n, sources, chosen = checks.as_count(n, "n"), np.array(self._sources), []
        for strengths in self._strengths(only_high):
            order = np.argsort(-strengths, kind="stable")[: (strengths >= _LEAST_STRENGTH).sum()]
            firsts = np.sort(np.unique(sources[order], return_index=True)[1])
            chosen.append(order[firsts[:n]].tolist())
        return chosen

    def _sentence(self, cluster: int, column: int) -> str:
        at = cluster, column
        means = contrast(self.means[at], self.other_means[at], self._kinds[column])
        return f"{printable(self.names[column])}: {means} (AUC {self.scores[at]:.2f})"

    def _phrase(self, cluster: int, column: int) -> str:
        name, kind = printable(self.names[column]), self._kinds[column]
        is_high, share = bool(self.scores[cluster, column] > 0.5), self.means[cluster, column]
        if kind not in ("category", "gap"):
            return f"{direction(kind, is_high=is_high)} {name}"
        if is_high:  # a plain statement must hold for most of the cluster
            return name if share > 0.5 else f"more often {name}"
        if share >= 0.1 and kind == "gap":
            return f"more often {name.removesuffix('missing')}known"
        if share >= 0.1:
            return f"less often {name}"
        return (
            name.removesuffix("missing") + "known"
            if kind == "gap"
            else name.replace(" = ", " ≠ ", 1)
        )


class _Values(NamedTuple):
    """A column of numbers: these rows have these values, and all others 0."""

    name: Hashable
    kind: str
    source: int
    rows: np.ndarray | slice
    values: np.ndarray


class _Flags(NamedTuple):
    """Columns of 0 and 1: each row's 1 is at its code, in none past the last, and unknown at -1."""

    names: Sequence[str]
    kind: str
    source: int
    codes: np.ndarray


def clusters(
    x: TableLike, labels: ArrayLike, *, names: Sequence[Hashable] | None = None
) -> Explanation:
    """Compare each cluster with all other rows, in every column.

    The scores describe the clusters, and are no test: clusters that were found in these columns
    differ in them even if they are not real. Each column's stored values are sorted once, so sparse
    rows stay sparse.

    Args:
        x: (n, D) rows, dense or sparse, or a mixed table as `encode.fit` takes it. A missing value
            is left out of its column's scores, and in a table, being missing is scored too.
            Identifiers and free text are left out whole.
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
    checks.check_row_order(x, labels)
    n_rows, columns = _columns_of(x, names)
    codes, classes = checks.as_clusters(labels, "labels", n_rows)
    groups = np.where(codes < 0, len(classes), codes)
    sizes = np.bincount(groups, minlength=len(classes) + 1)
    if np.count_nonzero(sizes) < 2:
        raise ValueError("labels has only one group, so there is nothing to set it apart from.")
    described: list[tuple[Hashable, str, int]] = []
    numbers = []
    for each in columns:
        if isinstance(each, _Flags):
            described += [(name, each.kind, each.source) for name in each.names]
            numbers.append(_flags_against_the_rest(each, groups, sizes))
        else:
            described.append(each[:3])
            numbers.append(_against_the_rest(each.values, groups[each.rows], sizes)[..., None])
    if not described:
        raise ValueError("x has only identifiers and free text. For documents, use explain.words.")
    table = np.concatenate(numbers, axis=2)
    scores, means, other_means, shares, other_shares, n_known = table[:, :-1]
    n_others = table[-1].sum(axis=0) - n_known
    own_names, kinds, sources = zip(*described, strict=True)
    results = scores, means, other_means, shares, other_shares, sizes[:-1]
    known_shares = np.minimum(n_known / sizes[:-1, None], n_others / (n_rows - sizes[:-1, None]))
    return Explanation(*results, _plain_labels(classes), own_names, kinds, sources, known_shares)


def words(
    counts: ArrayLike, labels: ArrayLike, vocabulary: Sequence[str], n_words: int = 10
) -> list[list[str]]:
    """The words that name each cluster of documents, by class-based TF-IDF (Grootendorst 2022).

    A word's weight is the sum of ln(1 + count) over the cluster's documents, times ln(1 + A / f).
    f is that sum over all the documents, and A is the sum of f over the words, for each cluster.
    Clusters come sorted, or in the order of their categories, without noise.

    Examples:
        >>> from jaxdr import explain
        >>> explain.words([[3, 0, 4], [0, 3, 4]], [0, 1], ["cat", "dog", "the"], 1)
        [['cat'], ['dog']]
    """
    import scipy.sparse  # here, to keep `import jaxdr` quick

    checks.check_row_order(counts, labels, "counts")
    counts = as_host_sparse(counts, "counts")
    if counts.min() < 0:
        raise ValueError("counts has negative entries. Pass a corpus's .counts.")
    counts = counts.log1p()  # so that one long text has little say
    codes, classes = checks.as_clusters(labels, "labels", counts.shape[0])
    rows = np.flatnonzero(codes >= 0)
    shape = len(classes), len(codes)
    members = scipy.sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), shape=shape)
    totals, mean_length = counts.sum(axis=0), counts.sum() / max(len(classes), 1)
    rarity = np.log1p(mean_length / np.where(totals > 0, totals, 1))
    return checks.heaviest_words((members @ counts).toarray() * rarity, vocabulary, n_words)


def _against_the_rest(values: np.ndarray, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The AUC by Mann and Whitney's U, the means, the shares and the known rows: (6, groups)."""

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
        means = sums / own, _sums_of_the_others(sums) / rest
        return np.array([auc, *means, n_used / own, (n_used.sum() - n_used) / rest, own])


def _sums_of_the_others(sums: np.ndarray) -> np.ndarray:
    """Without subtracting, by which one huge sum would wipe out the others."""
    before, after = np.cumsum(sums[:-1]), np.cumsum(sums[:0:-1])[::-1]
    return np.append(0, before) + np.append(after, 0)


def _flags_against_the_rest(flags: _Flags, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`_against_the_rest` for all of a column's categories from one count: (6, groups, names)."""
    width = len(flags.names) + 2
    table = np.bincount(groups * width + flags.codes + 1, minlength=len(sizes) * width)
    table = table.reshape(-1, width)
    counts, own = table[:, 1:-1], table[:, 1:].sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        shares = counts / own, (counts.sum(axis=0) - counts) / (own.sum() - own)
    auc = 0.5 + np.nan_to_num(shares[0] - shares[1]) / 2
    return np.array(np.broadcast_arrays(auc, *shares, *shares, own))


def _columns_of(x: Any, names: Sequence[Hashable] | None) -> tuple[int, Iterator[_Values | _Flags]]:
    is_whole_sparse = is_sparse(x) and (not checks.is_frame(x) or all(checks.sparse_columns(x)))
    if not is_whole_sparse and (checks.is_frame(x) or isinstance(x, dict)):
        table, unused = typed_columns(x, "x")
        labelled = zip(_named(names, tuple(table)), table.items(), strict=True)
        used = [(name, column) for name, (key, column) in labelled if key not in unused]
        return len(next(iter(table.values())).values), _of_table(used)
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


def _of_table(columns: list[tuple[Hashable, Column]]) -> Iterator[_Values | _Flags]:
    for source, (name, column) in enumerate(columns):
        if column.is_numeric:
            yield _Values(name, column.kind, source, slice(None), column.local_values)
        if (words := column.words if column.is_numeric else column) is not None:
            codes = np.where(words.is_gap & ~column.is_gap, len(words.texts), words.values)
            yield _Flags([f"{name} = {text}" for text in words.texts], "category", source, codes)
    for source, (name, column) in enumerate(columns):
        if column.is_gap.any():
            yield _Flags([f"{name} is missing"], "gap", source, np.where(column.is_gap, 0, 1))


def _named(names: Sequence[Hashable] | None, own: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    if names is not None and len(names) != len(own):
        raise ValueError(f"names must hold one for each of {len(own)} columns, not {len(names)}.")
    return own if names is None else tuple(map(as_plain, np.asarray(names, object).tolist()))


def _plain_labels(classes: np.ndarray) -> tuple[Hashable, ...]:
    """As values that can be saved: dates and bins become their text."""
    if classes.dtype.kind == "M":
        return tuple(np.datetime_as_string(classes, "auto").tolist())
    return tuple(
        map(as_plain, map(str, classes) if classes.dtype.kind == "m" else classes.tolist())
    )
