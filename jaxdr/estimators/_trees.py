"""A fitted HDBSCAN's three trees, in the forms that the hdbscan package gives."""

from typing import Any

import jax
import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from jaxdr.clustering.hdbscan import HDBSCAN
from jaxdr.clustering.hdbscan._condense import condensed


class _Tree:
    _columns: tuple[str, ...] | None = None

    def __init__(self, model: HDBSCAN) -> None:
        self._model, self._labels = model, np.asarray(model.labels)

    def to_numpy(self) -> np.ndarray:
        raise NotImplementedError

    def to_pandas(self) -> Any:
        """`to_numpy` as a frame."""
        import pandas

        return pandas.DataFrame(self.to_numpy(), columns=self._columns)


class MinimumSpanningTree(_Tree):
    """The edges under the mutual reachability distance, shortest first."""

    _columns = "from", "to", "distance"

    def to_numpy(self) -> np.ndarray:
        """(n - 1, 3): each edge's two rows and its length."""
        tree, ends = self._model._tree, np.asarray(self._model._edges)
        edges = np.c_[ends.T, np.asarray(tree.heights)[tree.n_rows :]].astype(float)
        return edges[(ends < len(self._labels)).all(axis=0)]

    def relative_validity(self) -> float:
        """The mean over rows of their cluster's (gap - longest edge) / the larger of the two."""
        edges, sizes = self.to_numpy(), np.bincount(self._labels + 1)[1:]
        ends, lengths = self._labels[edges[:, :2].astype(int)], edges[:, 2]
        longest, gaps, n_noisy = (
            np.zeros(len(sizes)),
            np.full(len(sizes), np.inf),
            (ends < 0).sum(axis=1),
        )
        is_inner, is_between = (
            (n_noisy == 0) & (ends[:, 0] == ends[:, 1]),
            (n_noisy == 0) & (ends[:, 0] != ends[:, 1]),
        )
        np.maximum.at(longest, ends[is_inner, 0], lengths[is_inner])
        np.minimum.at(gaps, ends[is_between], lengths[is_between, None])
        # A cluster that only touches noise counts as far from the others.
        far = lengths.max() if len(sizes) > 1 else lengths[n_noisy == 1].min(initial=lengths.max())
        gaps = np.where(gaps < np.inf, gaps, 2 * far)
        return float(sizes @ ((gaps - longest) / np.maximum(gaps, longest)) / len(self._labels))


class SingleLinkageTree(_Tree):
    """The merges under the mutual reachability distance."""

    _columns = "left_child", "right_child", "distance", "size"

    def to_numpy(self) -> np.ndarray:
        """SciPy's linkage matrix, (n - 1, 4)."""
        tree, n = self._model._tree, len(self._labels)
        children = np.argsort(np.asarray(tree.parents)[:-1], kind="stable").reshape(-1, 2)[: n - 1]
        children = np.where(children < tree.n_rows, children, children - tree.n_rows + n)
        merges = slice(tree.n_rows, tree.n_rows + n - 1)
        return np.c_[
            children, np.asarray(tree.heights)[merges], np.asarray(tree.sizes)[merges]
        ].astype(float)

    def get_clusters(self, cut_distance: float, min_cluster_size: int = 5) -> np.ndarray:
        """The groups that the merges under this distance make, with the small ones as noise."""
        edges, n = MinimumSpanningTree(self._model).to_numpy(), len(self._labels)
        ends = edges[edges[:, 2] < cut_distance, :2].astype(int).T
        graph = scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (n, n))
        groups = connected_components(graph, directed=False)[1]
        is_large = np.bincount(groups) >= min_cluster_size
        return np.where(is_large[groups], np.cumsum(is_large)[groups] - 1, -1)


class CondensedTree(_Tree):
    """Clusters, numbered from n on with the root first, and where each loses a row or splits."""

    def __init__(self, model: HDBSCAN) -> None:
        super().__init__(model)
        # A float64 tree would otherwise be narrowed on its way into the compiled program.
        with jax.enable_x64(model._tree.heights.dtype == np.float64):
            tree, n = condensed(model._tree, model._min_cluster_size), len(self._labels)
        self._parents, births = (np.asarray(part)[: int(tree.n_clusters)] for part in tree[:2])
        self._owners, exits = (np.asarray(part)[:n] for part in (tree.clusters, tree.exits))
        with np.errstate(divide="ignore"):
            self._births, self._exits = (
                np.append(0, 1 / np.float64(births[1:])),
                1 / np.float64(exits),
            )

    def to_numpy(self) -> np.ndarray:
        """Records of `parent`, `child`, `lambda_val` (1 / distance) and `child_size`."""
        n, sizes = len(self._labels), np.bincount(self._owners, minlength=len(self._parents))
        for cluster in range(len(sizes) - 1, 0, -1):
            sizes[self._parents[cluster]] += sizes[cluster]
        columns = {
            "parent": n + np.append(self._owners, self._parents[1:]).astype(np.intp),
            "child": np.delete(np.arange(n + len(sizes)), n),
            "lambda_val": np.append(self._exits, self._births[1:]),
            "child_size": np.append(np.ones(n, np.intp), sizes[1:]),
        }
        records = np.empty(
            len(columns["child"]), [(name, each.dtype) for name, each in columns.items()]
        )
        for name, each in columns.items():
            records[name] = each
        return np.sort(records, order=["parent", "lambda_val"])

    def plot(self, axis: Any = None) -> Any:
        """`plot.condensed_tree`, on these axes or on new ones."""
        from jaxdr import plot

        return plot.condensed_tree(self._model, ax=axis)

    def persistence(self) -> np.ndarray:
        """Each chosen cluster's stability, over its size times the highest density of all."""
        records, n = self.to_numpy(), len(self._labels)
        owners, highest = records["parent"] - n, records["lambda_val"].max()
        chosen = [self._owners[self._labels == each] for each in range(self._labels.max() + 1)]
        if highest == np.inf:
            return np.ones(len(chosen))
        masses = (records["lambda_val"] - self._births[owners]) * records["child_size"]
        stabilities = np.bincount(owners, masses)
        return np.array([stabilities[self._top(own)] / len(own) / highest for own in chosen])

    def exemplars(self) -> list[np.ndarray]:
        """For each chosen cluster, the rows that leave its leaves last."""
        highest = np.zeros(len(self._parents))
        np.maximum.at(highest, self._owners, self._exits)
        is_last = (self._exits == highest[self._owners]) & ~np.isin(self._owners, self._parents[1:])
        return [
            np.flatnonzero(is_last & (self._labels == each))
            for each in range(self._labels.max() + 1)
        ]

    def _top(self, owners: np.ndarray) -> int:
        """The smallest cluster that holds all of these."""
        clusters = set(np.unique(owners).tolist())
        while len(clusters) > 1:
            clusters.remove(last := max(clusters))
            clusters.add(int(self._parents[last]))
        return clusters.pop()
