"""Tests the report's JavaScript in Chromium, on a local file."""

from selenium.webdriver.common.by import By
from support.synthetic_corpora import WORDS

import lmstudio
from lmstudio.api import comparison

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"


def test_document_list_filters_sorts_and_paginates(browser, tmp_path):
    food, health, sport = WORDS.values()
    texts = [*[food] * 40, *[health] * 20, *[sport] * 9, f"{sport} {MARKUP} שָׁלוֹם dough", "!!!"]
    clustering = lmstudio.cluster(lmstudio.from_texts(texts, ["north", "south"] * 35 + ["north"]), 3)
    lmstudio.export(
        comparison.report(clustering, "label", title=MARKUP, notes=MARKUP), tmp_path / "report.html"
    )
    browser.get((tmp_path / "report.html").as_uri())

    def find_element(name):
        return browser.find_element(By.ID, name)

    def get_listed_ids():
        return [cell.text for cell in browser.find_elements(By.CSS_SELECTOR, "#rows td:first-child > bdi")]

    assert (browser.title, find_element("notes").text, find_element("found").text) == (
        MARKUP,
        MARKUP,
        "1 to 25 of 71.",
    )
    assert (
        browser.execute_script("return [...document.images].map(image => image.naturalWidth > 0)")
        == [True] * 3
    )
    find_element("next").click()
    assert get_listed_ids()[0] == "26"
    find_element("more").click()
    assert (find_element("found").text, find_element("next").is_enabled()) == ("26 to 71 of 71.", False)
    find_element("query").send_keys("שלום")
    assert get_listed_ids() == ["70"] and MARKUP in find_element("rows").get_property("textContent")
    browser.find_element(By.CSS_SELECTOR, "#topic-3 [data-topic]").click()
    assert (find_element("found").text, find_element("query").get_property("value")) == (
        "1 to 10 of 10 found.",
        "",
    )
    find_element("order").send_keys("Lowest")
    assert get_listed_ids()[0] == "70"
    find_element("topic").send_keys("No")
    assert get_listed_ids() == ["71"]
    assert (browser.title, browser.get_log("browser")) == (MARKUP, [])
