import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib import pyplot
from matplotlib.colors import to_rgba
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA

from jaxdr import compare, pca, plot

POINTS = np.random.default_rng(0).normal(size=(30, 3))
X = np.float32(np.random.default_rng(0).normal(size=(60, 5)))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("d", [1, 2, 3])
def test_labels_stay_text(d):
    ax = plot.embedding(POINTS[:, :d], [r"$\broken{$", "_hidden", "<b>"] * 10, title="$5 or $^")
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        r"\$\broken{\$",
        "<b>",
        "_hidden",
    ]
    assert (ax.name == "3d") == (d == 3)


def test_each_point_keeps_its_own_colour_and_noise_is_grey():
    labels = np.where(POINTS[:, 0] < 0, -1, POINTS[:, 1] > 0)
    drawn = plot.embedding(POINTS[:, :2], labels).collections[0]
    is_grey = np.ptp(drawn.get_facecolors()[:, :3], axis=1) == 0
    np.testing.assert_array_equal(is_grey, drawn.get_offsets()[:, 0] < 0)


def test_values_get_a_colour_bar_on_the_given_axes():
    ax = pyplot.subplots()[1]
    assert plot.embedding(POINTS, values=POINTS[:, 1], ax=ax) is ax and len(ax.figure.axes) == 2
    np.testing.assert_allclose(ax.collections[0].get_array(), ax.collections[0].get_offsets()[:, 1])
    with pytest.raises(ValueError, match="one value for each row"):
        plot.embedding(POINTS, [1, 2])


def texts(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_control_characters_are_spelled_out():
    ax = plot.embedding(POINTS[:, :2], ["a\tb", "c\x1b"] * 15, title="two\nlines\r")
    ax.figure.canvas.draw()  # a missing glyph would warn
    assert texts(ax.get_legend()) == [r"a\tb", r"c\x1b"] and ax.get_title() == "two\nlines\\r"


def test_a_comparison_has_a_panel_for_each_method_and_one_legend():
    methods = {"$a^$": lambda x: X[:, :2], "fails": lambda x: float("$^$"), "b": lambda x: X[:, 3:]}
    report = compare.embeddings(X, methods, labels=np.where(X[:, 0] > 0, "_up", "down"))
    first, failed, last = plot.comparison(report)
    first.figure.canvas.draw()
    assert [texts(legend) for legend in first.figure.legends] == [["_up", "down"]]
    assert "ValueError" in failed.texts[0].get_text() and not failed.collections
    np.testing.assert_allclose(
        np.sort(last.collections[0].get_offsets(), 0), np.sort(X[:, 3:], 0), rtol=1e-6
    )
    figure, given = pyplot.subplots(3)
    assert list(plot.comparison(report, values=X[:, 0], ax=given)) == list(given)
    drawn = given[0].collections[0]
    np.testing.assert_allclose(drawn.get_array(), drawn.get_offsets()[:, 0])
    assert len(figure.axes) == 4
    with pytest.raises(ValueError, match="must hold 3 axes"):
        plot.comparison(report, ax=given[:2])


@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
def test_a_shepard_diagram_of_few_rows_shows_every_pair_once(metric):
    expected = np.c_[pdist(X, "cityblock"), pdist(X[:, :2])]
    x = squareform(expected[:, 0]) if metric == "precomputed" else X
    drawn = np.asarray(plot.shepard(x, X[:, :2], metric=metric).collections[0].get_offsets())
    by_second = [pairs[np.argsort(pairs[:, 1])] for pairs in (drawn, expected)]
    np.testing.assert_allclose(*by_second, rtol=1e-5)


def test_a_shepard_diagram_of_many_rows_draws_the_same_fair_sample():
    line = np.linspace(0, 1, 200_000)[:, None]  # its pairs would take 80 GB
    once, again = (plot.shepard(line, line).collections[0].get_offsets() for _ in range(2))
    np.testing.assert_array_equal(once, again)
    assert len(once) == 20_000 and once.min() > 0
    assert once.mean() == pytest.approx(1 / 3, abs=0.01)  # the mean gap of two uniform numbers
    with pytest.raises(ValueError, match="embedding has 59"):
        plot.shepard(X, X[1:])


def test_scree_and_loadings_show_what_scikit_learn_finds():
    model, peer = pca.fit(X), PCA(2).fit(X)
    each, running = plot.scree(model).lines
    shares = 100 * peer.explained_variance_ratio_
    np.testing.assert_allclose(each.get_xydata(), np.c_[[1, 2], shares], rtol=1e-4)
    np.testing.assert_allclose(running.get_ydata(), np.cumsum(shares), rtol=1e-4)
    ax = plot.loadings(model, list("abcde"), component=1, n_columns=3)
    largest = np.argsort(-abs(peer.components_[1]))[:3]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["abcde"[j] for j in largest]
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(widths, peer.components_[1, largest], atol=1e-3)
    with pytest.raises(TypeError, match="takes an Isomap"):
        plot.residual_variance(model)


def test_other_spectra_are_drawn_by_axis():
    model = types.SimpleNamespace(eigenvalues=[3, 1], residual_variance=[0.5, 0.1])
    assert plot.scree(model).lines[0].get_xydata().tolist() == [[1, 3], [2, 1]]
    assert plot.residual_variance(model).lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.1]]


def test_loss_curves_keep_their_names_and_take_a_fitting_scale():
    ax = plot.loss_curve({"_a": [100, 1, np.nan], "$^$": [5, 4]})
    ax.figure.canvas.draw()
    assert texts(ax.get_legend()) == ["_a", r"\$^\$"] and ax.get_yscale() == "log"
    assert ax.lines[1].get_xydata().tolist() == [[1, 5], [2, 4]]
    assert plot.loss_curve([100, 1, -1]).get_yscale() == "linear"
    with pytest.raises(TypeError, match="callback"):
        plot.loss_curve(pca.fit(X))
    with pytest.raises(ValueError, match="pass a dict"):
        plot.loss_curve(X)


def legend_of(ax):
    legend = ax.get_legend()
    return dict(
        zip(
            texts(legend),
            (to_rgba(each.get_color()) for each in legend.legend_handles),
            strict=True,
        )
    )


def test_an_overlay_keeps_its_colours_and_its_legend_is_true():
    labels = np.array(list("abc") * 10)
    ax = plot.embedding(POINTS[:, :2], labels)
    before = legend_of(ax)
    plot.embedding(POINTS[2::3, :2], labels[2::3], ax=ax)
    plot.embedding(POINTS[:1, :2], ["A"], ax=ax)
    assert {tuple(each) for each in ax.collections[1].get_facecolors()} == {before["c"]}
    assert before.items() < legend_of(ax).items() and len(set(legend_of(ax).values())) == 4


def test_a_categorical_sets_the_order_and_missing_labels_and_values_are_grey():
    labels = pd.Series(pd.Categorical(["low", "high", None] * 10, ["low", "middle", "high"]))
    shown = legend_of(plot.embedding(POINTS[:, :2], labels, palette=["red", "green", "blue"]))
    assert list(shown.items())[:2] == [("low", to_rgba("red")), ("high", to_rgba("blue"))]
    assert np.ptp(shown["missing"][:3]) == 0
    values = np.where(POINTS[:, 0] < 0, np.nan, POINTS[:, 1])
    drawn = plot.embedding(POINTS[:, :2], values=values, cmap="magma", vmin=-1, vmax=1).collections[
        0
    ]
    drawn.figure.canvas.draw()
    is_grey = np.ptp(drawn.get_facecolors()[:, :3], axis=1) == 0
    np.testing.assert_array_equal(is_grey, drawn.get_offsets()[:, 0] < 0)
    assert drawn.get_clim() == (-1, 1)


@pytest.mark.parametrize("d", [2, 3])
def test_forty_clusters_stay_apart_under_a_legend_that_is_not_clipped(d):
    names = [f"a cluster named {each % 40}" for each in range(60)]
    ax = plot.embedding(X[:, :d], names)
    assert pdist(list(legend_of(ax).values())).min() > 0.12 and len(legend_of(ax)) == 40
    ax.figure.canvas.draw()
    assert all(
        ax.figure.bbox.contains(*corner) for corner in ax.get_legend().get_window_extent().corners()
    )


def test_names_go_on_their_clusters_and_the_method_names_the_axes():
    model, labels = pca.fit(X), np.where(X[:, 0] > 0, "$a", "b")
    ax = plot.embedding(model, labels, legend="on data", size=7, alpha=0.5)
    assert ax.get_legend() is None and ax.get_xlabel().startswith("PC 1 (")
    assert [each.get_text() for each in ax.texts] == [r"\$a", "b"]
    assert list(ax.texts[1].get_position()) in model.embedding[labels == "b"].tolist()
    assert ax.collections[0].get_sizes() == [7] and ax.collections[0].get_alpha() == 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": [0, 1] * 15, "legend": "right"}, "legend must be"),
        ({"labels": [0, 1] * 15, "cmap": "magma"}, "Labels take palette"),
        ({"labels": [0, 1] * 15, "palette": {0: "red"}}, "no colour for 1"),
        ({"labels": [0, 1] * 15, "palette": ["red"]}, "1 colours for 2"),
        ({"palette": ["red"]}, "pass cmap"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        plot.embedding(POINTS[:, :2], **options)


def test_very_many_rows_become_an_image_in_their_colours():
    points = np.random.default_rng(0).random((200_000, 2))
    ax = plot.embedding(points, points[:, 0] > 0.5, palette={False: "red", True: "blue"})
    image = ax.images[0].get_array()
    for side, color in ((image[:, :290], (1, 0, 0)), (image[:, 310:], (0, 0, 1))):
        assert (side[side[..., 3] > 0][:, :3] == color).all() and side[..., 3].any()


def test_features_draws_each_chosen_column_with_the_highest_on_top():
    frame = pd.DataFrame(X, columns=list("abcde"))
    for x, names in ((frame.assign(b="text"), None), (scipy.sparse.coo_array(X), "abcde")):
        panels = plot.features(X[:, :2], x, ["d", 0], names=names)
        assert [panel.get_title() for panel in panels] == ["d", "a"]
        np.testing.assert_array_equal(panels[0].collections[0].get_array(), np.sort(X[:, 3]))
    with pytest.raises(ValueError, match="no columns 'z'"):
        plot.features(X[:, :2], frame, ["z"])
