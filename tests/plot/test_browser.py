"""The page, opened from a file in Chromium, where that and its driver are installed."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from jaxdr import plot
from jaxdr.plot._description import Card, Description, Level
from tests.plot.browser import IS_INSTALLED, Reader, open_browser
from tests.plot.maps import HOSTILE, crowded, overlaps

pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.filterwarnings("default"),
    pytest.mark.skipif(not IS_INSTALLED, reason="needs chromium and chromedriver"),
]
webdriver = pytest.importorskip("selenium.webdriver")
ActionChains, Keys = webdriver.ActionChains, webdriver.Keys

GRID = np.array([[x, y] for y in range(4) for x in range(5)], float)
CITIES = ["Zürich", "Łódź", "Gießen", *["Oslo"] * 17]
TABLE = {"city": CITIES, "side": np.where(GRID[:, 0] < 2, "west", "east"), "size": 100 + GRID[:, 1]}
AROUND_FOUR = [[2.6, 1.6], [4.2, 1.6], [4.2, 3.12], [2.6, 3.12], [2.6, 1.7]]


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    with open_browser(folder) as browser:
        yield Reader(browser, folder)


@pytest.fixture
def reader(session):
    yield session
    assert session.errors() == []


def nearest_color(pixels, colors):
    return np.linalg.norm(pixels[..., None, :] - colors, axis=-1).argmin(axis=-1)


def is_strong(colors):
    return colors.min(axis=-1) < 150


def test_evenly_mixed_rows_look_mixed_and_a_sample_says_so(reader):
    rng = np.random.default_rng(0)
    points, kinds = rng.random((200_000, 2)) ** 3, np.arange(200_000) // 50_000
    hover = {"kind": np.array(list("abcd"))[kinds], "amount": np.arange(200_000) / 7}
    reader.open(points, hover=hover)
    for name, n_groups in ("kind", 4), ("amount", 10):
        reader.choose("#color", name)
        (left, bottom), (right, top) = reader.pixels_of([[0, 0], [0.12, 0.12]])
        dense, colors = reader.picture()[top:bottom, left:right], reader.legend_colors()
        assert len(colors) == n_groups
        np.testing.assert_allclose(dense.mean(axis=(0, 1)), colors.mean(axis=0), atol=12)
    assert "a sample of 100,000 of the 200,000 rows" in reader.find("#sample").text

    reader.click("[data-tool=select]")
    corners = reader.pixels_of([[0.5, 0.5], [0.7, 0.7], [1.02, 1.02]])
    reader.move_through(corners, is_pressed=True)
    found = set(reader.until(reader.selected))
    assert set(np.flatnonzero(points.min(axis=1) > 0.51)) <= found
    assert found <= set(np.flatnonzero(points.min(axis=1) > 0.49))
    reader.press("#frame", "+++")
    assert "Drawn: all" in reader.find("#sample").text


def test_there_is_one_selection(reader):
    reader.open(GRID, hover=TABLE)

    def assert_selected(rows):
        reader.until(lambda: reader.selected() == rows)  # plotly reports an outline after a pause
        assert reader.find("#count").text.startswith(f"{len(rows)} ")
        assert reader.saved().row.tolist() == list(map(str, rows))
        assert np.flatnonzero(is_strong(reader.colors_at(GRID))).tolist() == rows
        assert not reader.all(".selectionlayer path, .select-outline")

    reader.click("[data-tool=lasso]")
    reader.move_through(reader.pixels_of(AROUND_FOUR), is_pressed=True)
    assert_selected([13, 14, 18, 19])
    reader.search("west")
    assert_selected([0, 1, 5, 6, 10, 11, 15, 16])
    reader.choose("#color", "size")
    shown = reader.colors_at(GRID[[0, 5, 10, 15]])
    np.testing.assert_allclose(shown, reader.legend_colors(), atol=3)
    reader.move_through(reader.pixels_of(AROUND_FOUR), is_pressed=True)
    assert_selected([13, 14, 18, 19])
    assert reader.find("#search").get_attribute("value") == ""

    reader.search("zur")
    reader.press("#search", Keys.BACKSPACE * 3)
    reader.until(lambda: reader.find("#count").text == "No rows are selected")
    reader.move_through(reader.pixels_of(GRID[7]), is_pressed=True)
    assert_selected([7])


def test_a_legend_entry_selects_its_rows_and_reset_restores_the_view(reader):
    reader.open(GRID, TABLE["side"], hover=TABLE)
    reader.click("#names")
    whole = reader.picture()
    reader.click("#cards button:nth-of-type(2)")
    assert reader.selected() == np.flatnonzero(GRID[:, 0] < 2).tolist()
    reader.click("#cards button:nth-of-type(2)")
    assert reader.selected() == []
    reader.choose("#color", "size")
    first, *_, last = reader.all("#legend button")
    ActionChains(reader.browser).click(first).key_down(Keys.SHIFT).click(last).key_up(
        Keys.SHIFT
    ).perform()
    assert reader.selected() == [*range(5), *range(15, 20)]
    assert reader.texts("#legend [aria-pressed=true] .name") == ["100", "103"]
    reader.choose("#color", "label")
    reader.click("#zoom-in")
    reader.click("#reset")
    np.testing.assert_array_equal(reader.picture()[4:-4, 4:-4], whole[4:-4, 4:-4])


def test_a_hit_is_found_ringed_brought_into_view_and_can_be_read_and_copied(reader):
    points = np.vstack([GRID, np.random.default_rng(0).normal(size=(3000, 2)) * 0.05])
    reader.open(points, hover={"city": CITIES + ["Bern"] * 3000, "age": np.arange(3020) + 0.5})
    for query, row in ("lodz", 1), ("GIESSEN", 2), ("row 7", 7), ("12.5", 12):
        reader.search(query)
        assert reader.selected() == [row]
    reader.press("#frame", "++" + Keys.RIGHT * 5)
    assert reader.pixels_of(GRID[0])[0] < 0
    reader.search("Zurich")
    (x, y), picture = reader.pixels_of(GRID[0]), reader.picture()
    for across, down in (1, 0), (-1, 0), (0, 1), (0, -1):
        assert min(picture[y + down * r, x + across * r].max() for r in range(9, 14)) < 90
    reader.move_through([x + 3, y + 2])
    assert reader.find("#tip").text == "row 0\ncity: Zürich\nage: 0.5"
    assert reader.find("#records table").text.split() == ["city", "Zürich", "age", "0.5"]

    reader.click("#copy")
    reader.browser.execute_script(
        "document.querySelector('header').append(document.createElement('textarea'))"
    )
    reader.press("textarea", Keys.CONTROL + "v")
    assert reader.find("textarea").get_attribute("value") == "row\tcity\tage\n0\tZürich\t0.5\n"


def test_values_show_as_they_were_given(reader):
    table = pd.DataFrame(
        {
            "single": np.float32([0.1, 1e-7, np.nan]),
            "double": [0.1 + 0.2, 1e21, -np.inf],
            "id": 2**60 + np.arange(3),
            "day": pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
            "row": ["x", "y", "z"],
        }
    )
    reader.open(GRID[:3], 2**60 + np.arange(3), hover=table, scores={"kept": [1 / 3, 1, np.nan]})
    ids = [str(2**60 + each) for each in range(3)]
    assert reader.texts("#cards .name") == ids
    reader.search("2024-01")
    assert reader.saved().to_dict("list") == {
        "row_": ["0", "1", "2"],
        "label": ids,
        "single": ["0.1", "1e-7", ""],
        "double": ["0.30000000000000004", "1e+21", "'-Infinity"],
        "id": ids,
        "day": ["2024-01-01", "2024-01-02", "2024-01-03"],
        "row": ["x", "y", "z"],
        "kept": ["0.3333", "1", ""],
    }
    for query, row in ("0.1", 0), (ids[1], 1):
        reader.search(query)
        assert reader.selected() == [row]
    reader.choose("#color", "kept")
    assert reader.texts("#legend .name") == ["0.3 to < 0.4", "0.9 to 1", "not scored"]
    reader.choose("#color", "single")
    assert reader.texts("#legend .name") == ["1e-07", "0.1", "missing"]


def test_users_text_stays_text(reader):
    card = Card(0, "<i>a</i> &lt; $x$", 20, True, [HOSTILE], HOSTILE)
    table = {HOSTILE: [HOSTILE, "=1+1", "-4", "@a", *["b"] * 16], "=sum": ["hit"] * 20}
    level = Level(np.zeros(20, int), [card])
    reader.open_described(
        Description(HOSTILE, HOSTILE, GRID, [level], 0, table, {HOSTILE: GRID[:, 0]})
    )
    assert reader.texts("title, h1, #summary, .marker, .outcome") == [HOSTILE] * 5
    assert reader.texts(".annotation-text") == [f"0: {card.name}"]
    reader.choose("#color", HOSTILE)
    reader.search("hit")
    reader.move_through(reader.pixels_of(GRID[0]))
    assert HOSTILE in reader.find("#tip").text and HOSTILE in reader.texts("#records td")
    saved = reader.saved()
    assert saved[HOSTILE][:4].tolist() == [HOSTILE, "'=1+1", "-4", "'@a"] and "'=sum" in saved
    assert reader.browser.title == HOSTILE and not reader.all("img")
    assert reader.browser.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.mark.parametrize("width", [1200, 420])
def test_thirty_names_do_not_overlap_and_the_map_fills_a_narrow_screen(reader, width):
    reader.open_described(crowded(), width)
    boxes = reader.each(
        ".annotation rect.bg",
        "(b => [b.left, b.top, b.right, b.bottom])(e.getBoundingClientRect())",
    )
    assert len(boxes) == 30 and overlaps(boxes) == []
    assert sum("income" in each for each in reader.texts(".annotation-text")) > width / 60
    assert min(reader.find("#frame").size.values()) > 400
    assert reader.each("html", "e.scrollWidth <= e.clientWidth") == [True]
    card = reader.find(".card").text.split("\n")
    assert card[:2] == ["0: high income, low age 0", "100 rows (3%), not separate"]
    assert card[3:] == ["age is low", "churn: 23%"]


def test_a_clusters_colour_follows_its_number_through_the_levels(reader):
    levels = np.array([GRID[:, 0] // 3 * 4, GRID[:, 0]], int)
    reader.open(GRID, SimpleNamespace(levels=levels, labels=levels[1]))
    reader.click("#names")
    fine = reader.legend_colors("#cards")
    assert nearest_color(reader.colors_at(GRID), fine).tolist() == levels[1].tolist()
    reader.choose("#level", "2 clusters")
    assert nearest_color(reader.colors_at(GRID), fine).tolist() == levels[0].tolist()


def test_keys_and_mouse_move_the_view_and_back_keeps_controls_and_map_in_step(reader):
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

    reader.open(GRID, TABLE["side"], hover=TABLE)
    reader.click("#names")
    start = reader.pixels_of(GRID[[0, 19]])
    reader.press("#picture", Keys.TAB)
    assert reader.browser.switch_to.active_element.get_attribute("id") == "frame"
    reader.press("#frame", Keys.RIGHT + Keys.UP)
    assert np.sign(reader.pixels_of(GRID[[0, 19]]) - start).tolist() == [[-1, 1]] * 2
    reader.press("#frame", "0-")
    assert (np.ptp(reader.pixels_of(GRID), axis=0) < 0.8 * np.ptp(start, axis=0)).all()
    before = reader.pixels_of(GRID)
    reader.move_through([[50, 50], [70, 60], [90, 70]], is_pressed=True)
    reader.choose("#color", "size")  # which must keep the view that the mouse has left
    np.testing.assert_allclose(reader.pixels_of(GRID), before + np.array([40, 20]), atol=1)

    width = np.ptp(reader.ranges()[0])
    ActionChains(reader.browser).scroll_from_origin(
        ScrollOrigin(reader.find("#frame"), 0, 0), 0, -200
    ).perform()
    reader.until(lambda: np.ptp(reader.ranges()[0]) < 0.95 * width)
    reader.settle()
    reader.move_through(reader.pixels_of(GRID[19]))
    assert reader.find("#tip").text.startswith("row 19\n")

    reader.search("west")
    reader.browser.get("about:blank")
    reader.browser.back()
    reader.settle()
    reader.click("#names")
    assert reader.texts("#color :checked") == ["label"]
    assert reader.find("#search").get_attribute("value") == "" and reader.selected() == []
    shown = nearest_color(reader.colors_at(GRID), reader.legend_colors("#cards"))
    assert shown.tolist() == (GRID[:, 0] < 2).tolist()


def test_a_page_of_a_sample_says_so_and_keeps_the_rows_numbers(reader):
    table = {"name": [f"n{row}." for row in range(3000)]}
    unusual = {"unusual": np.arange(3000) == 1234}
    reader.open_described(
        dataclasses.replace(crowded(), table=table, scores=unusual), max_bytes=30_000
    )
    assert "holds a sample" in reader.find("#sample").text
    reader.search("n1234.")
    assert reader.selected() == [1234]


def test_a_notebooks_frame_shows_the_page(reader):
    path = reader.folder / "notebook.html"
    path.write_text(plot.interactive(GRID, hover=CITIES)._repr_html_(), "utf-8")
    reader.browser.get(path.as_uri())
    reader.browser.switch_to.frame(0)
    reader.settle()
    reader.search("zurich")
    assert reader.selected() == [0]
    reader.browser.switch_to.default_content()
