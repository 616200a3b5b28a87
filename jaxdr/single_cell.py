"""scanpy's PCA, neighbours, UMAP, t-SNE and Leiden: the same arguments, and the same slots filled.

Each function takes an AnnData and changes it in place, or with `copy=True` returns a changed copy.
Arguments that only pick scanpy's solver are accepted, and have no effect.
"""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import jax
import numpy as np
import scipy.sparse

from jaxdr import neighbors as _neighbors
from jaxdr._core.checks.metrics import from_peer
from jaxdr._core.checks.peer_starts import in_umap_units
from jaxdr._core.values.status import warn
from jaxdr.clustering import leiden as _leiden
from jaxdr.embedding import pca as _pca
from jaxdr.embedding import tsne as _tsne
from jaxdr.embedding import umap as _umap
from jaxdr.neighbors._search import default_recall

try:
    import pandas
    from anndata import AnnData
except ImportError as error:
    raise ImportError(
        "jaxdr.single_cell needs anndata. Install the extra: jaxdr[cells]."
    ) from error

__all__ = ["pca", "neighbors", "umap", "tsne", "leiden"]

_N_PCS = 50
_IF_MARKED = "highly_variable, if there is such a column"

_RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None


def pca(
    data: AnnData,
    n_comps: int | None = None,
    *,
    layer: str | None = None,
    zero_center: bool = True,
    svd_solver: str | None = None,
    chunked: bool = False,
    chunk_size: int | None = None,
    random_state: _RandomState = 0,
    mask_var: np.ndarray | str | None = _IF_MARKED,
    use_highly_variable: bool | None = None,
    dtype: Any = "float32",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """As `scanpy.pp.pca`: fills `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]`.

    By default it takes 50 components, of the genes in `var["highly_variable"]` if that is there. A
    sparse `X` stays sparse.
    """
    adata = _own(data, copy)
    if mask_var is _IF_MARKED:
        is_marked = (
            "highly_variable" in adata.var if use_highly_variable is None else use_highly_variable
        )
        mask_var = "highly_variable" if is_marked else None
    elif use_highly_variable is not None:
        raise ValueError("mask_var and use_highly_variable both choose the genes. Pass one.")
    mask = _entry(adata.var, mask_var, "var") if isinstance(mask_var, str) else mask_var
    mask = np.ones(adata.n_vars, bool) if mask is None else np.asarray(mask)
    if mask.dtype != bool or mask.shape != (adata.n_vars,):
        raise ValueError(f"mask_var must be true or false for each of the {adata.n_vars} genes.")
    x: Any = adata.X if layer is None else _entry(adata.layers, layer, "layers")
    x = x if mask.all() else x[:, mask]
    model = _pca.fit(
        x, min(_N_PCS, min(x.shape) - 1) if n_comps is None else n_comps, center=zero_center
    )

    scores, variances, shares = map(
        np.array, (model.embedding, model.explained_variance, model.explained_variance_ratio)
    )
    if not zero_center:  # scanpy's are variances about the means here too
        variances = scores.var(axis=0, dtype=float)
        shares = variances / (_total_variance(x) or 1)
    loadings = np.zeros((adata.n_vars, scores.shape[1]))
    loadings[mask] = np.asarray(model.components).T
    is_default = isinstance(mask_var, str) and mask_var == "highly_variable"
    params = {"zero_center": zero_center, "use_highly_variable": is_default, "mask_var": mask_var}
    adata.obsm[key_added or "X_pca"], adata.varm[key_added or "PCs"] = (
        scores.astype(dtype),
        loadings,
    )
    adata.uns[key_added or "pca"] = {
        "params": params | _given(layer=layer),
        "variance": variances,
        "variance_ratio": shares,
    }
    return adata if copy else None


def neighbors(
    adata: AnnData,
    n_neighbors: int = 15,
    n_pcs: int | None = None,
    *,
    use_rep: str | None = None,
    knn: bool = True,
    method: str = "umap",
    transformer: Any = None,
    metric: Any = "euclidean",
    metric_kwds: Mapping[str, Any] | None = None,
    random_state: _RandomState = 0,
    key_added: str | None = None,
    copy: bool = False,
    recall: float | None = None,
) -> AnnData | None:
    """As `scanpy.pp.neighbors`: fills `obsp["distances"]`, `obsp["connectivities"]` and `uns`.

    `n_neighbors` counts the cell itself. `recall` is 1 up to 32,768 cells, and then 0.98. A
    `transformer` object does the search itself, with its own `n_neighbors` and metric.
    """
    if not knn or method != "umap":
        raise ValueError(
            'jaxdr builds the graph of knn=True and method="umap". Use scanpy for others.'
        )
    adata = _own(adata, copy)
    x, k = _representation(adata, use_rep, n_pcs), min(n_neighbors, adata.n_obs)
    metric = "euclidean" if metric is None else metric
    if transformer is None or isinstance(transformer, str):
        measure = from_peer(metric, params=metric_kwds)
        found = _neighbors.search(
            x, k - 1, metric=measure, recall=recall or default_recall(adata.n_obs)
        )
        distances = found.to_scipy()
    else:
        own = transformer.get_params()
        k, metric = own["n_neighbors"], own.get("metric", metric)
        distances = transformer.fit_transform(x)
        found = _neighbors.from_scipy(distances, n_neighbors=k - 1)
    prefix = "" if key_added is None else f"{key_added}_"
    adata.obsp[f"{prefix}distances"] = scipy.sparse.csr_matrix(distances)
    weights = _umap.affinities(None, k - 1, graph=found).to_scipy()
    adata.obsp[f"{prefix}connectivities"] = scipy.sparse.csr_matrix(weights)
    seed = _recorded(random_state)
    params = {"n_neighbors": k, "method": method, "random_state": seed, "metric": metric}
    adata.uns[key_added or "neighbors"] = {
        "connectivities_key": f"{prefix}connectivities",
        "distances_key": f"{prefix}distances",
        "params": params | _given(metric_kwds=metric_kwds or None, use_rep=use_rep, n_pcs=n_pcs),
    }
    return adata if copy else None


def umap(
    adata: AnnData,
    *,
    min_dist: float = 0.5,
    spread: float = 1.0,
    n_components: int = 2,
    maxiter: int | None = None,
    alpha: float = 1.0,
    gamma: float = 1.0,
    negative_sample_rate: float = 5,
    init_pos: str | np.ndarray | None = "spectral",
    random_state: _RandomState = 0,
    a: float | None = None,
    b: float | None = None,
    method: str = "umap",
    key_added: str | None = None,
    neighbors_key: str | None = "neighbors",
    copy: bool = False,
) -> AnnData | None:
    """As `scanpy.tl.umap`: maps the graph of `neighbors` into `obsm["X_umap"]`.

    `init_pos` is `"spectral"`, `"random"`, `"paga"`, a key of `obsm`, or an array in any units.
    """
    if a is not None or b is not None:
        raise ValueError("jaxdr's UMAP takes no a and b. Set min_dist and spread.")
    adata = _own(adata, copy)
    weights = _connectivities(adata, neighbors_key)
    model = _umap.fit(
        None,
        n_components,
        key=_key(random_state),
        affinities=weights,
        min_dist=min_dist,
        spread=spread,
        negative_sample_rate=gamma * negative_sample_rate,
        init=_start(adata, init_pos),
        max_iter=maxiter,
        learning_rate=alpha,
    )
    curve = {"a": float(np.exp(model._curve.log_a)), "b": float(model._curve.b)}
    adata.obsm[key_added or "X_umap"] = np.array(model.embedding)
    seed = _recorded(random_state) or None
    adata.uns[key_added or "umap"] = {"params": curve | _given(random_state=seed)}
    return adata if copy else None


def tsne(
    adata: AnnData,
    n_pcs: int | None = None,
    *,
    n_components: int = 2,
    use_rep: str | None = None,
    perplexity: float = 30,
    metric: Any = "euclidean",
    early_exaggeration: float = 12,
    learning_rate: float = 1000,
    random_state: _RandomState = 0,
    use_fast_tsne: bool = False,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """As `scanpy.tl.tsne`: fills `obsm["X_tsne"]` and `uns["tsne"]`."""
    adata = _own(adata, copy)
    params: dict[str, Any] = {
        "perplexity": perplexity,
        "early_exaggeration": early_exaggeration,
        "learning_rate": learning_rate,
    }
    x = _representation(adata, use_rep, n_pcs)
    dof = max(n_components, 2) / 2  # scikit-learn's kernel has a lighter tail past two axes
    model = _tsne.fit(x, n_components, metric=from_peer(metric), dof=dof, **params)
    adata.obsm[key_added or "X_tsne"] = np.array(model.embedding)
    adata.uns[key_added or "tsne"] = {
        "params": params | _given(n_jobs=n_jobs, metric=metric, use_rep=use_rep)
    }
    return adata if copy else None


def leiden(
    adata: AnnData,
    resolution: float | None = 1,
    *,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    random_state: _RandomState = 0,
    key_added: str = "leiden",
    adjacency: Any = None,
    directed: bool | None = None,
    use_weights: bool = True,
    n_iterations: int = -1,
    partition_type: object = None,
    neighbors_key: str | None = None,
    obsp: str | None = None,
    copy: bool = False,
    flavor: str | None = "leidenalg",
    objective_function: str = "modularity",
    beta: float = 0.01,
) -> AnnData | None:
    """As `scanpy.tl.leiden`: fills `obs["leiden"]` with `"0"`, `"1"` and so on, the largest first.

    The graph must be symmetric, so `directed` and `flavor` change nothing. An `n_iterations` of -1
    stands for five, by which the modularity has all but stopped rising.
    """
    if partition_type is not None:
        raise ValueError("jaxdr's Leiden has no partition_type: it maximises the modularity.")
    if objective_function.lower() != "modularity":
        raise ValueError(
            f"jaxdr's Leiden has no objective_function={objective_function!r}: it maximises the "
            "modularity. Use scanpy for others."
        )
    if obsp is not None and neighbors_key is not None:
        raise ValueError("obsp and neighbors_key both choose the graph. Pass one.")
    adata = _own(adata, copy)
    if adjacency is None:
        adjacency = (
            _entry(adata.obsp, obsp, "obsp") if obsp else _connectivities(adata, neighbors_key)
        )
    weights, is_chosen = scipy.sparse.csr_array(adjacency), np.ones(adata.n_obs, bool)
    if restrict_to is not None:
        earlier, kept = _entry(adata.obs, restrict_to[0], "obs").astype(str), list(restrict_to[1])
        if unknown := sorted(set(kept) - set(earlier)):
            raise ValueError(f"restrict_to names {unknown}, which obs[{restrict_to[0]!r}] lacks.")
        is_chosen = earlier.isin(kept).to_numpy()
        weights = weights[is_chosen][:, is_chosen]
    model = _leiden.fit(
        None,
        1 if resolution is None else resolution,
        key=_key(random_state),
        affinities=weights if use_weights else weights != 0,
        max_iter=5 if n_iterations < 0 else n_iterations,
    )
    names = np.arange(int(model.n_clusters)).astype(str)
    groups = pandas.Categorical.from_codes(np.asarray(model.labels), list(names))
    if restrict_to is not None:
        names, labels = (
            np.char.add("-".join(kept) + ",", names),
            earlier.to_numpy(object, copy=True),
        )
        labels[is_chosen] = names[np.asarray(model.labels)]
        others = sorted(set(earlier) - set(kept), key=lambda name: (len(name), name))
        groups, key_added = (
            pandas.Categorical(labels, [*others, *names]),
            key_added + "_R" * (key_added == "leiden"),
        )
    adata.obs[key_added] = groups
    adata.uns[key_added] = {
        "params": _given(
            resolution=resolution, random_state=_recorded(random_state), n_iterations=n_iterations
        ),
        "modularity": float(model.modularity),
    }
    return adata if copy else None


def _own(adata: AnnData, copy: bool) -> AnnData:
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"This takes an AnnData, not a {type(adata).__name__}. For arrays, use jaxdr's modules."
        )
    if adata.isbacked:
        raise ValueError("This AnnData is backed by a file. Call to_memory() first.")
    return adata.copy() if copy else adata


def _entry(table: Any, key: str, slot: str) -> Any:
    if key not in table:
        raise ValueError(f"adata.{slot} has no {key!r}. It has {list(table.keys())}.")
    return table[key]


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _key(random_state: _RandomState) -> jax.Array:
    """An int is the seed. A generator, or a fresh one for None, draws it."""
    if isinstance(random_state, np.random.RandomState):
        return jax.random.key(random_state.randint(2**31 - 1))
    if isinstance(random_state, Integral):
        return jax.random.key(int(random_state))
    return jax.random.key(np.random.default_rng(random_state).integers(2**31))


def _recorded(random_state: _RandomState) -> int | None:
    """`write_h5ad` refuses a generator."""
    return int(random_state) if isinstance(random_state, Integral) else None


def _total_variance(x: Any) -> float:
    """In float64 and about the means, since squares overflow small integers, and cancel."""
    if not scipy.sparse.issparse(x):
        return float(np.asarray(x).var(axis=0, dtype=float).sum())
    rows = scipy.sparse.csr_array(x, dtype=float, copy=True)
    rows.sum_duplicates()
    n, means = rows.shape[0], rows.mean(axis=0)
    n_zeros = n - np.bincount(rows.indices, minlength=len(means))
    return float(np.square(rows.data - means[rows.indices]).sum() + n_zeros @ means**2) / n


def _representation(adata: AnnData, use_rep: str | None, n_pcs: int | None) -> Any:
    """By default `X` if it is narrow, and otherwise its principal components."""
    if use_rep == "X" or (use_rep is None and (n_pcs == 0 or adata.n_vars <= _N_PCS)):
        return adata.X
    if use_rep is None and "X_pca" not in adata.obsm:
        warn(f"X has {adata.n_vars} genes, so pca runs first. To use them all, pass use_rep='X'.")
        pca(adata, n_pcs)
    x = _entry(adata.obsm, use_rep or "X_pca", "obsm")
    if n_pcs is not None and n_pcs > x.shape[1]:
        raise ValueError(
            f"n_pcs is {n_pcs}, but obsm[{use_rep or 'X_pca'!r}] has {x.shape[1]} columns."
        )
    if n_pcs is None:
        return x
    return (x.tocsr() if scipy.sparse.issparse(x) else np.asarray(x))[:, :n_pcs]


def _connectivities(adata: AnnData, key: str | None) -> Any:
    if (key := key or "neighbors") not in adata.uns:
        raise ValueError(f"adata.uns has no {key!r}. Run single_cell.neighbors first.")
    return _entry(adata.obsp, adata.uns[key].get("connectivities_key", "connectivities"), "obsp")


def _start(adata: AnnData, init: str | np.ndarray | None) -> Any:
    if not isinstance(init, str):
        return "spectral" if init is None else in_umap_units(init, "init_pos")
    if init in adata.obsm:
        return in_umap_units(adata.obsm[init], "init_pos")
    if init != "paga":
        return init
    if "pos" not in (paga := adata.uns.get("paga", {})):
        raise ValueError(
            'init_pos="paga" needs the layout that scanpy.pl.paga draws. Plot it first.'
        )
    centers = np.asarray(paga["pos"]) - np.mean(paga["pos"], axis=0)
    jitter = np.random.default_rng(0).normal(0, 0.5, (adata.n_obs, 2))
    return 10 * centers[adata.obs[paga["groups"]].cat.codes] / np.abs(centers).max() + jitter
