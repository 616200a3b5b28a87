import functools

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.cluster import hierarchy
from sklearn import cluster, metrics

import jaxdr
from examples import cells
from jaxdr import compare, gaussian_mixture, hdbscan, hierarchical, nmf, plot

KINDS = np.arange(60) % 3
X = np.float32(np.random.default_rng(0).normal(size=(60, 5)) + 9 * np.eye(5)[KINDS])
group = pytest.mark.xdist_group


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@group("hierarchical")
def test_a_dendrogram_has_scipys_leaves_and_keeps_names_as_text():
    model, names = hierarchical.fit(X, 3), [f"${row}$" for row in range(60)]
    tree = hierarchy.linkage(np.float64(X), "ward")
    ticks = plot.dendrogram(model, names, n_leaves=60).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == [
        rf"\${row}\$" for row in hierarchy.leaves_list(tree)
    ]
    ax = plot.dendrogram(model, n_leaves=3)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["(20)"] * 3
    np.testing.assert_allclose(
        max(line[-1, 1] for line in ax.collections[0].get_segments()), tree[-1, 2], 1e-5
    )


@group("hdbscan")
def test_a_condensed_trees_clusters_are_as_wide_as_their_rows():
    shapes = plot.condensed_tree(hdbscan.fit(X, 15, min_samples=2)).collections[0].get_paths()
    assert sorted(round(np.ptp(shape.vertices[:, 0])) for shape in shapes) == [20, 20, 20, 40, 60]
    with pytest.raises(TypeError, match=r"hdbscan\.fit"):
        plot.condensed_tree(X)


@group("gaussian_mixture")
def test_ellipses_lie_at_one_and_two_deviations():
    frame = pd.DataFrame(X, columns=list("abcde"))
    ax = plot.ellipses(gaussian_mixture.fit(frame, 3, init=X[:3]), frame, columns=["d", "a"])
    rows = np.float64(X[KINDS == 0][:, [3, 0]])
    for line, radius in zip(ax.lines, (1, 2), strict=False):
        gaps = line.get_xydata() - rows.mean(axis=0)
        squares = (gaps @ np.linalg.inv(np.cov(rows.T, bias=True)) * gaps).sum(axis=1)
        np.testing.assert_allclose(squares, radius**2, 1e-3)
    assert (ax.get_xlabel(), len(ax.lines)) == ("d", 6)


@group("nmf")
def test_topics_takes_nmf():
    x = np.eye(5)[np.arange(60) % 3 // 2]
    ax = plot.topics(nmf.fit(x, 2), list("abcde"), 1)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [200 / 3, 100 / 3], 1e-3)


@group("hdbscan")
def test_clusterings_are_scored_printed_drawn_and_saved(tmp_path):
    noisy = np.where(np.arange(60) < 6, -1, KINDS)
    methods = {
        "HDBSCAN": functools.partial(hdbscan.fit, min_cluster_size=15, min_samples=2),
        "peer": cluster.AgglomerativeClustering(2).fit,
        "noisy": lambda x: noisy,
        "sized": lambda x, n_clusters: np.arange(60) % n_clusters,
        "one": lambda x: np.zeros(60),
        "short": lambda x: [0, 1],
    }
    report = compare.clusterings(X, methods, labels=KINDS)
    assert [result.n_clusters for result in report.values()] == [3, 2, 3, 3, 1, None]
    got = report["noisy"]
    expected = metrics.silhouette_score(X[6:], KINDS[6:]), metrics.adjusted_rand_score(KINDS, noisy)
    np.testing.assert_allclose(
        [got.silhouette, got.adjusted_rand_index, got.noise], [*expected, 0.1], 1e-4
    )
    assert report["one"].silhouette is None and "one value for each row" in report["short"].error
    assert plot.comparison(report)[0].get_title().startswith("HDBSCAN\n3 clusters")
    jaxdr.save(tmp_path / "report", compare.clusterings(X, {"noisy": lambda x: noisy}))
    assert "Davies-Bouldin" in repr(jaxdr.load(tmp_path / "report"))
    with pytest.raises(ValueError, match="Pass n_clusters"):
        compare.clusterings(X, ["kmeans"], key=jax.random.key(0))


@pytest.mark.exhaustive
def test_the_cells_example_finds_the_types(tmp_path, capsys):
    np.savez(
        tmp_path / "cells.npz", X=X, y=KINDS, label_names=["B", "T", "NK"], genes=list("abcde")
    )
    cells.main([str(tmp_path / "cells.npz"), "--output", str(tmp_path / "cells.png")])
    assert "adjusted Rand index 1.000" in capsys.readouterr().out
    assert pyplot.imread(tmp_path / "cells.png").std() > 0.05
