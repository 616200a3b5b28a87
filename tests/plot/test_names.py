"""Names in pictures: long ones wrap, and none overlap."""

import dataclasses
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgba

from jaxdr import explain, pca, plot
from jaxdr.plot._description import Card, Description, Level
from jaxdr.plot._picture import picture_of
from tests.plot.maps import HOSTILE, QUESTION, crowded, overlaps


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def boxes_of(texts):
    texts[0].figure.canvas.draw()
    return [
        each.get_window_extent().extents for each in texts if each.get_visible() and each.get_text()
    ]


def are_inside(boxes, room):
    return all(
        room.padded(1).contains(*box[:2]) and room.padded(1).contains(*box[2:]) for box in boxes
    )


def test_the_picture_names_thirty_clusters_and_no_text_meets_another():
    figure = picture_of(crowded())
    (ax,) = figure.axes
    names, cards = boxes_of(ax.texts), boxes_of(figure.texts)
    assert len(names) == 30 and are_inside(names, ax.bbox) and are_inside(cards, figure.bbox)
    assert overlaps(names + cards) == []
    written = " ".join(" ".join(each.get_text() for each in figure.texts).split())
    assert written.count(f"{QUESTION}? = Yes") == written.count("churn: 23%") == 30


def test_the_picture_colours_a_cluster_by_its_number_and_keeps_text_as_text():
    level = Level([3, 3, -1], [Card(3, HOSTILE, 2, None, [HOSTILE], HOSTILE)])
    figure = picture_of(Description(HOSTILE, HOSTILE, np.eye(3)[:, :2], [level]))
    figure.canvas.draw()  # which a formula of this text would fail
    colors = figure.axes[0].collections[0].get_facecolors()
    np.testing.assert_allclose(colors, [to_rgba("0.8"), to_rgba("C3"), to_rgba("C3")])


def test_the_picture_says_if_it_leaves_clusters_out_and_needs_none():
    texts = picture_of(crowded(50)).texts
    assert any("40 largest of 50" in each.get_text() for each in texts)
    assert not picture_of(dataclasses.replace(crowded(), levels=[], first_level=0)).axes[0].texts


@pytest.mark.parametrize("d", [1, 2, 3])
def test_names_on_data_stay_apart_when_the_figure_changes(d):
    description = crowded()
    points = np.column_stack([description.points, description.points.prod(axis=1) / 9])[:, :d]
    labels = [f"cell type number {each}" for each in description.levels[1].labels]
    ax = plot.embedding(points, labels, legend="on data")
    for size in ax.figure.get_size_inches(), (11, 7):
        ax.figure.set_size_inches(size)
        boxes = boxes_of(ax.texts)
        assert len(boxes) == 30 and overlaps(boxes) == [] and are_inside(boxes, ax.bbox)


def test_a_second_call_keeps_off_the_first_ones_names():
    ax = plot.embedding([[0, 0], [1, 1], [2, 2]], ["first"] * 3, legend="on data")
    plot.embedding([[0, 0], [1, 1], [2, 2]], ["second"] * 3, legend="on data", ax=ax)
    boxes = boxes_of(ax.texts)
    assert len(boxes) == 2 and overlaps(boxes) == []


def test_long_column_names_wrap_and_keep_their_ends():
    names = [f"{QUESTION * times}? = answer{i}" for i, times in enumerate([1, 1, 1, 9])]
    labels = np.arange(80) % 4
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(80, 4)) + 4 * np.eye(4)[labels], columns=names
    )
    model = pca.fit(table)
    bars, dots = plot.loadings(model), plot.dots(explain.clusters(table, labels))
    titles = [each.title for each in plot.features(model, table)]
    legend = plot.embedding(model, np.array(names)[labels]).get_legend().get_texts()
    for texts in bars.get_yticklabels(), titles, legend, dots.get_xticklabels():
        boxes = boxes_of(texts)
        assert are_inside(boxes, texts[0].figure.bbox)
        assert sorted(each.get_text()[-7:] for each in texts) == [f"answer{i}" for i in range(4)]
        assert texts[0].get_rotation() or overlaps(boxes) == []  # slanted boxes always meet
    assert all(ax.bbox.width > ax.figure.bbox.width / 4 for ax in (bars, dots))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.float32([0.1, 0.3]), "0.1"),
        (pd.Categorical(np.float32([0.1, 0.3])), "0.1"),
        (pd.Series([2**60 + 1, None], dtype="Int64"), str(2**60 + 1)),
        (pl.Series([2**60 + 1, None]), str(2**60 + 1)),
        (
            pl.Series([datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))] * 2),
            "2024-01-01 00:00:00+09:00",
        ),
    ],
)
def test_a_label_is_named_as_it_was_given(labels, expected):
    legend = plot.embedding([[0, 0], [1, 1]], labels).get_legend()
    assert legend.get_texts()[0].get_text() == expected
