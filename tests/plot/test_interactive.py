"""The page, in a real browser where Chromium and its driver are installed."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

from jaxdr import plot

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> $data"
POINTS = np.array([[0, 0], [-5, 0], [5, 1], [5, -1]])
FIELDS = {"name": [HOSTILE, "=1+1", "ann", "Anna"], "<b>age</b>": [30, -4, None, 50.5]}


def test_users_text_cannot_end_its_script_and_bad_input_is_refused():
    page = plot.interactive(POINTS, FIELDS["name"], hover=FIELDS)
    assert "<img src=x" not in page.html and page._repr_html_().count("<") == 2
    with pytest.raises(ValueError, match="hover has 1 rows"):
        plot.interactive(POINTS, hover=["one"])
    with pytest.raises(ValueError, match="two coordinates"):
        plot.interactive(POINTS[:, :1])


def open_browser(downloads):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless enable-unsafe-swiftshader disable-background-networking no-first-run"
    flags += " disable-component-update disable-sync disable-quic window-size=1100,800"
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("default")
@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromium and chromedriver")
def test_a_user_hovers_colours_searches_and_saves_a_selection(tmp_path):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.support.ui import Select, WebDriverWait

    plot.interactive(POINTS, [0, 0, 1, -1], hover=FIELDS, path=tmp_path / "map.html")
    with open_browser(tmp_path) as browser:
        until = WebDriverWait(browser, 60).until

        def find(selector):
            return browser.find_element("css selector", selector)

        browser.get((tmp_path / "map.html").as_uri())
        until(lambda _: find("body[data-ready]"))
        ActionChains(browser).move_to_element(area := find(".nsewdrag")).perform()
        until(lambda _: HOSTILE in find("#tip").text and "<b>age</b>: 30" in find("#tip").text)
        Select(find("#color")).select_by_visible_text("name")
        assert HOSTILE in find("#legend").text
        find("#search").send_keys("ANN\n")
        until(lambda _: find("#rows").get_attribute("value") == "2, 3")

        find("[data-title='Box Select']").click()
        drag = ActionChains(browser).move_to_element_with_offset(area, 40, 100).click_and_hold()
        drag.move_by_offset(-50, -50).move_by_offset(
            25 - area.size["width"] // 2, -150
        ).release().perform()
        until(lambda _: find("#rows").get_attribute("value") == "0, 1")
        find("#save").click()
        until(lambda _: (tmp_path / "selection.csv").exists())
        assert browser.title == "Map" and not browser.find_elements("css selector", "img")
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    saved = pd.read_csv(tmp_path / "selection.csv")
    assert saved.name.tolist() == [HOSTILE, "'=1+1"] and saved["<b>age</b>"].tolist() == [30, -4]
