"""scanpy is the reference, on its own sample of 700 blood cells."""

import inspect

import numpy as np
import pytest
import scipy.sparse
from numpy.random import RandomState
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsTransformer

import jaxdr
from tests.method import table

# scanpy compiles its own code with Numba, and warns of its own future.
pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.filterwarnings("default"),
    pytest.mark.filterwarnings("error::jaxdr.FitWarning"),
]


@pytest.fixture(scope="module")
def sc():
    import scanpy

    return scanpy


def cells_of(x, **slots):
    import anndata  # here, so that the default run does not wait for it

    return anndata.AnnData(x, **slots)


@pytest.fixture(scope="module")
def cells(sc):
    adata = sc.datasets.pbmc68k_reduced().raw.to_adata()
    return sc.AnnData(adata.X, adata.obs[["bulk_labels"]], adata.var[[]])


@pytest.fixture(scope="module")
def pair(sc, cells):
    ours, theirs = cells.copy(), cells.copy()
    for adata, steps in (ours, jaxdr.single_cell), (theirs, sc.pp):
        adata.var["highly_variable"] = np.arange(adata.n_vars) % 3 > 0
        steps.pca(adata)
        steps.neighbors(adata, n_pcs=20)
    return ours, theirs


@pytest.mark.parametrize("name", ["pca", "neighbors", "umap", "tsne", "leiden"])
def test_the_arguments_and_defaults_are_scanpys(sc, name):
    theirs = inspect.signature(getattr(sc.pp if name in ("pca", "neighbors") else sc.tl, name))
    ours = inspect.signature(getattr(jaxdr.single_cell, name)).parameters
    shared = [each for each in theirs.parameters.values() if each.name in ours]
    assert len(shared) >= 10 and shared[0].name == next(iter(ours))
    for each in shared:
        if isinstance(each.default, int | float | str):
            assert ours[each.name].default == each.default, each.name


def test_pca_fills_scanpys_slots_and_leaves_x_sparse(pair):
    ours, theirs = pair
    assert scipy.sparse.issparse(ours.X) and ours.obsm["X_pca"].shape == (700, 50)
    for slot, name in ("obsm", "X_pca"), ("varm", "PCs"):
        first = (np.abs(getattr(each, slot)[name][:, :10]) for each in pair)
        np.testing.assert_allclose(*first, atol=5e-3)
    for name in "variance", "variance_ratio":
        np.testing.assert_allclose(ours.uns["pca"][name], theirs.uns["pca"][name], 1e-3)


def test_the_graph_is_scanpys(pair):
    ours, theirs = pair
    for name in "distances", "connectivities":
        assert abs(ours.obsp[name] - theirs.obsp[name]).sum() < 0.01 * theirs.obsp[name].sum()
    assert ours.uns["neighbors"]["params"].items() <= theirs.uns["neighbors"]["params"].items()


def test_scanpy_goes_on_from_there(sc, pair, tmp_path):
    adata, steps = pair[0].copy(), jaxdr.single_cell
    steps.leiden(adata, 0.5)
    steps.umap(adata)
    steps.tsne(adata)
    assert adjusted_rand_score(adata.obs["bulk_labels"], adata.obs["leiden"]) > 0.45
    assert adata.obs["leiden"].value_counts().index[0] == "0"
    sc.tl.paga(adata, "leiden")
    sc.tl.diffmap(adata)
    sc.tl.rank_genes_groups(adata, "leiden")
    assert {"CD79A", "MS4A1"} & set(adata.uns["rank_genes_groups"]["names"][0].tolist())
    assert len(sc.pl.umap(adata, color="leiden", show=False).collections[0].get_offsets()) == 700
    sc.pl.paga(adata, show=False)
    steps.umap(adata, init_pos="paga", key_added="from_paga")
    steps.leiden(adata, restrict_to=("leiden", ["0"]))
    assert (adata.obs["leiden_R"].str.startswith("0,") == (adata.obs["leiden"] == "0")).all()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    saved = sc.read_h5ad(tmp_path / "cells.h5ad")
    for name in "X_umap", "X_tsne", "from_paga":
        assert (
            jaxdr.quality.nearest_neighbor_error(saved.obsm[name], saved.obs["leiden"].cat.codes)
            < 0.1
        )


def test_a_copy_leaves_the_original_alone_and_a_missing_step_is_named(cells):
    assert "X_pca" in jaxdr.single_cell.pca(cells, copy=True).obsm and not cells.obsm
    with pytest.raises(ValueError, match="neighbors first"):
        jaxdr.single_cell.umap(cells)
    with pytest.raises(ValueError, match="no 'X_harmony'"):
        jaxdr.single_cell.neighbors(cells, use_rep="X_harmony")
    with pytest.raises(TypeError, match="AnnData"):
        jaxdr.single_cell.pca(cells.X)


def test_a_start_in_other_units_gives_the_same_map(pair):
    adata = pair[0].copy()
    adata.obsm["start"] = adata.obsm["X_pca"][:, :2]
    jaxdr.single_cell.umap(adata, init_pos="start", key_added="small")
    jaxdr.single_cell.umap(adata, init_pos=1024 * adata.obsm["start"], key_added="large")
    np.testing.assert_allclose(adata.obsm["large"], adata.obsm["small"], atol=1e-3)


@pytest.mark.parametrize(
    ("form", "dtype"), [(np.asarray, "uint16"), (np.asarray, "f2"), (scipy.sparse.csr_matrix, "u2")]
)
def test_uncentred_variance_ratios_of_narrow_types_are_scikit_learns(form, dtype):
    x = np.random.default_rng(0).poisson(300, (60, 8))
    adata = cells_of(form(x.astype(dtype)))
    jaxdr.single_cell.pca(adata, 2, zero_center=False)
    expected = TruncatedSVD(2, algorithm="arpack").fit(np.float64(x)).explained_variance_ratio_
    np.testing.assert_allclose(adata.uns["pca"]["variance_ratio"], expected, 2e-2)


def test_a_transformer_sets_the_number_of_neighbours_and_the_metric(sc, pair):
    ours, theirs = pair[0].copy(), pair[0].copy()
    for adata, steps in (ours, jaxdr.single_cell), (theirs, sc.pp):
        steps.neighbors(adata, transformer=KNeighborsTransformer(n_neighbors=40, metric="cosine"))
    for name in "distances", "connectivities":
        assert abs(ours.obsp[name] - theirs.obsp[name]).sum() < 1e-3 * theirs.obsp[name].sum()
    assert ours.uns["neighbors"]["params"]["n_neighbors"] == 40


def test_scanpys_other_forms_of_an_argument_are_accepted(tmp_path):
    steps, x = jaxdr.single_cell, table(0)[0]
    adata = cells_of(x, obsm={"sparse": scipy.sparse.csc_matrix(x), "dense": x[:, :3]})
    steps.neighbors(adata, use_rep="dense", key_added="dense")
    steps.neighbors(adata, n_pcs=3, use_rep="sparse", metric=None, random_state=RandomState(0))
    assert (adata.obsp["distances"] != adata.obsp["dense_distances"]).nnz == 0
    for name in "ab":
        steps.umap(adata, neighbors_key=None, random_state=RandomState(0), key_added=f"X_{name}")
        steps.leiden(
            adata, random_state=RandomState(0), objective_function="modularity", key_added=name
        )
    np.testing.assert_array_equal(adata.obsm["X_a"], adata.obsm["X_b"])
    np.testing.assert_array_equal(adata.obs["a"], adata.obs["b"])
    steps.tsne(adata, n_components=3, perplexity=10, random_state=RandomState(0))
    assert adata.obsm["X_tsne"].shape == (60, 3)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    with pytest.raises(ValueError, match="objective_function='CPM'"):
        steps.leiden(adata, objective_function="CPM")
