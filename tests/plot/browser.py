"""A reader of pages, in a real Chromium."""

import io
import os
import shutil

import numpy as np
import pandas as pd
from PIL import Image

from jaxdr import plot
from jaxdr.plot._page import page_of

IS_INSTALLED = bool(shutil.which("chromium") and shutil.which("chromedriver"))


def open_browser(downloads):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless enable-unsafe-swiftshader disable-background-networking no-first-run"
    flags += " disable-component-update disable-sync disable-quic window-size=1400,1100"
    flags += " disable-features=BackForwardCache"  # so that Back loads the page again
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class Reader:
    """Acts by mouse and keyboard, and waits for the page after each act."""

    def __init__(self, browser, folder):
        self.browser, self.folder, self.n_opened = browser, folder, 0

    def open(self, points, labels=None, *, width=1200, **options):
        self.show(plot.interactive(points, labels, **options).html, points, width)

    def open_described(self, description, width=1200, **options):
        self.show(page_of(description, **options).html, description.points, width)

    def show(self, html, points, width):
        self.points, self.n_opened = np.asarray(points, float), self.n_opened + 1
        (path := self.folder / f"{self.n_opened}.html").write_text(html, "utf-8")
        screen = {"width": width, "height": 850, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.browser.get(path.as_uri())
        self.settle()

    def until(self, condition):
        from selenium.webdriver.support.ui import WebDriverWait

        return WebDriverWait(self.browser, 30, 0.02).until(lambda _: condition())

    def settle(self):
        self.until(lambda: self.all("body[data-ready] #frame[aria-busy=false]"))

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.browser.execute_script(script, selector)

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def choose(self, selector, text):
        from selenium.webdriver.support.ui import Select

        Select(self.find(selector)).select_by_visible_text(text)
        self.settle()

    def press(self, selector, keys):
        self.find(selector).send_keys(keys)
        self.settle()

    def search(self, text):
        self.find("#search").clear()
        self.press("#search", text + "\n")

    def selected(self):
        listed = self.find("#rows").get_attribute("value")
        return [int(each) for each in listed.split(", ") if each]

    def saved(self):
        (path := self.folder / "selection.csv").unlink(missing_ok=True)
        self.click("#save")
        self.until(lambda: path.exists() and path.stat().st_size)
        return pd.read_csv(path, dtype=str, keep_default_na=False)

    def ranges(self):
        return np.array(self.each("#map", "[e.layout.xaxis.range, e.layout.yaxis.range]")[0])

    def pixels_of(self, points):
        """From the map's top left corner. The page puts its rows into a square from -1 to 1."""
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        scaled = (np.asarray(points) - (low + high) / 2) / ((high - low).max() / 2)
        (left, right), (bottom, top) = self.ranges()
        size = self.find("#frame").size
        shares = (scaled - [left, top]) / [right - left, bottom - top]
        return np.round(shares * [size["width"], size["height"]]).astype(int)

    def move_through(self, pixels, is_pressed=False):
        from selenium.webdriver import ActionChains

        acts, corner = ActionChains(self.browser, duration=20), self.find("#frame").location
        for step, (x, y) in enumerate(np.reshape(pixels, (-1, 2)).tolist()):
            acts.w3c_actions.pointer_action.move_to_location(corner["x"] + x, corner["y"] + y)
            if is_pressed and not step:
                acts.w3c_actions.pointer_action.pointer_down()
        if is_pressed:
            acts.w3c_actions.pointer_action.pointer_up()
        acts.perform()
        self.settle()

    def picture(self):
        """The map as it is on the screen, (height, width, 3)."""
        shot = io.BytesIO(self.find("#frame").screenshot_as_png)
        return np.asarray(Image.open(shot).convert("RGB"), int)

    def colors_at(self, points):
        x, y = self.pixels_of(points).T
        return self.picture()[y, x]

    def legend_colors(self, section="#legend"):
        found = self.each(f"{section} i", "e.style.backgroundColor.match(/\\d+/g).map(Number)")
        return np.array(found)

    def errors(self):
        return [each for each in self.browser.get_log("browser") if each["level"] == "SEVERE"]
