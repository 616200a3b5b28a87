import numpy as np
import pytest
from matplotlib import pyplot

from jaxdr import plot

POINTS = np.random.default_rng(0).normal(size=(30, 3))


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
