"""An analysis, and how it reads in plain words."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from jaxdr._core import record, static
from jaxdr._core.values.printing import printable
from jaxdr.analysis._outcome import Estimate
from jaxdr.analysis._space import Space
from jaxdr.clustering.auto_clustering import AutoClustering
from jaxdr.embedding.umap import UMAP

_MOST_LISTED = 40
_FEW_ROWS = 200


@record(saved_as="analysis.Cluster")
class Cluster:
    """One cluster in words.

    Attributes:
        number: Its label.
        name: A few words from its markers, unlike those of the other clusters.
        size: Its number of rows.
        is_separate: Whether a dip in density sets it apart. None at the levels that are not chosen.
        markers: Sentences on the columns that set it apart, or its words.
        typical: The positions of the three rows that are nearest to its mean.
        outcome: Its `Estimate`, or None.
    """

    number: int = static()
    name: str = static()
    size: int = static()
    is_separate: bool | None = static()
    markers: tuple[str, ...] = static()
    typical: tuple[int, ...] = static()
    outcome: Estimate | None


@record(saved_as="analysis.Analysis")
class Analysis:
    """The result of `fit`. It holds every row in encoded form, so share it as you would the table.

    Attributes:
        labels: (n,) each row's cluster. Without `like`, the largest is 0.
        embedding: (n, 2) the map.
        levels: (levels, n) nested clusterings from coarse to fine, one of which is `labels`.
        names: Each cluster's name, by its number. An unused number has "".
        is_separate: For each cluster's number, whether a dip in density sets it apart.
        unusual: (n,) from 0 to 1. It is 0.5 for a row farther from its neighbours than 95% are.
        neighbors_kept: (n,) the share of each row's neighbours that are near it on the map too.
    """

    labels: np.ndarray
    embedding: np.ndarray
    levels: np.ndarray
    names: tuple[str, ...] = static()
    is_separate: np.ndarray
    unusual: np.ndarray
    neighbors_kept: np.ndarray
    _described: tuple[tuple[Cluster, ...], ...]
    """The clusters of each level."""
    _space: Space
    _clustering: AutoClustering
    _map: UMAP
    _usual_distance: float = static()
    _outcome_column: Hashable | None = static()

    @property
    def level(self) -> int:
        """The position of `labels` in `levels`."""
        return int((self.levels == self.labels).all(axis=1).argmax())

    @property
    def clusters(self) -> tuple[Cluster, ...]:
        """The clusters of `labels`, in the order of their numbers."""
        return self._described[self.level]

    @property
    def n_clusters(self) -> int:
        return len(self.clusters)

    @property
    def dropped(self) -> dict[Hashable, str]:
        """The columns that `encode` left out, each with the reason."""
        return {} if self._space.encoding is None else self._space.encoding.dropped

    @property
    def changes(self) -> dict[str, Any] | None:
        """What became of the clusters of `like`, as in `auto_clustering`; None without that."""
        return self._clustering.changes

    def verdict(self) -> str:
        """How many clusters there are, and whether they are natural, in two or three sentences."""
        n, k, n_separate = len(self.labels), self.n_clusters, int(self.is_separate.sum())
        if k == 1:
            return f"The {n:,} rows are one continuous cloud, with no clusters in it."
        if n_separate == 0:
            doubt = " So few rows can hide a real gap." * (n < _FEW_ROWS)
            return (
                f"The {n:,} rows look like one continuous cloud: no gap in density divides them. "
                f"These {k} clusters are a way to cut it up, and not natural groups.{doubt}"
            )
        start = f"The {n:,} rows form {k} clusters."
        if n_separate == k:
            return f"{start} A gap in density sets each of them apart."
        rest = "the others blend into a neighbour"
        return f"{start} A gap in density sets {n_separate} of them apart, and {rest}."

    def summary(self, row_names: Any = None) -> str:
        """The whole result in plain words. Rows go by their (n,) `row_names`, or count from 0."""
        if row_names is not None and len(row_names) != len(self.labels):
            raise ValueError(f"row_names needs {len(self.labels)} names, not {len(row_names)}.")
        titles = np.arange(len(self.labels)) if row_names is None else np.asarray(row_names)

        def listed(rows: Any) -> str:
            return ", ".join(printable(titles[row]) for row in rows)

        lines = [self.verdict(), *_in_words(self.changes), *_left_out(self.dropped)]
        if others := [str(len(each)) for each in self._described if each is not self.clusters]:
            lines += [f"Its other levels of detail have {', '.join(others)} clusters."]
        for cluster in self.clusters[:_MOST_LISTED]:
            share = 100 * cluster.size / len(self.labels)
            gap = "separate" if cluster.is_separate else "not separate"
            lines += ["", f"Cluster {cluster.number}: {cluster.name}"]
            facts = [
                f"{cluster.size:,} rows ({share:.{0 if share >= 1 else 2}f}%), {gap}",
                *cluster.markers,
            ]
            facts += [str(cluster.outcome)] * (cluster.outcome is not None)
            facts += [f"typical rows: {listed(cluster.typical)}"]
            lines += [f"  {fact}" for fact in facts]
        if self.n_clusters > _MOST_LISTED:
            lines += ["", f"{self.n_clusters - _MOST_LISTED:,} more clusters are not listed."]
        strangest = [
            row for row in np.argsort(-self.unusual, kind="stable")[:5] if self.unusual[row] > 0.9
        ]
        lines += ["", f"The most unusual rows: {listed(strangest)}."] * bool(strangest)
        return "\n".join(lines)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each cluster."""
        import pandas

        def row_of(cluster: Cluster) -> dict[str, Any]:
            row = {"cluster": cluster.number, "name": cluster.name, "size": cluster.size}
            row |= {"is_separate": cluster.is_separate, "markers": "; ".join(cluster.markers)}
            row |= {"typical": cluster.typical}
            if (outcome := cluster.outcome) is None:
                return row
            kind = "rate" if outcome.is_rate else "mean"
            return row | {
                "outcome": outcome.name,
                kind: outcome.value,
                "low": outcome.low,
                "high": outcome.high,
            }

        return pandas.DataFrame(list(map(row_of, self.clusters)))


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """The result of `predict`.

    Attributes:
        labels: (m,) each new row's cluster, or -1 if it has no neighbour.
        embedding: (m, 2) its place on the fitted map.
        unusual: (m,) from 0 to 1, on the fit's scale.
        drift: For each column whose gaps, categories or distribution have changed, how.
    """

    labels: np.ndarray
    embedding: np.ndarray
    unusual: np.ndarray
    drift: dict[Hashable, str]


def _left_out(dropped: dict[Hashable, str]) -> list[str]:
    shown = [f"{printable(name)} ({why})" for name, why in list(dropped.items())[:10]]
    more = f", and {len(dropped) - 10} more" * (len(dropped) > 10)
    return [f"Left out: {', '.join(shown)}{more}."] * bool(dropped)


def _in_words(changes: dict[str, Any] | None) -> list[str]:
    def listed(numbers: list[int]) -> str:
        return ", ".join(map(str, numbers))

    if changes is None:
        return []
    parts = [
        f"{kind}: {listed(changes[kind])}" for kind in ("kept", "new", "gone") if changes[kind]
    ]
    parts += [f"{old} split into {listed(new)}" for old, new in changes["split"].items()]
    parts += [f"{listed(old)} merged into {new}" for new, old in changes["merged"].items()]
    return [f"Beside the earlier clusters, {'; '.join(parts)}."]
