import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from samples import blobs
from svmtree import SDTClassifier, save

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
ATTACK = "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"
pytestmark = pytest.mark.skipif(not BROWSER, reason="there is no Chromium on the PATH")


@pytest.fixture
def page(shell):
    """The open report. Leaving it checks that it logged nothing and asked for nothing."""
    X, y = blobs(60, 8, spread=0.5)
    labels = np.array([ATTACK, "{{data}} <!--", "猫" * 60, *(f"class {k}" for k in range(3, 60))])[
        y
    ]
    frame = pd.DataFrame(X, columns=["<b>bold</b>", "b", "c", "d"])
    save(SDTClassifier(C=10).fit(frame, labels), "model")
    frame.assign(label=["a stranger", *labels[1:]]).to_csv("data.csv", index=False)
    shell("report model data.csv -o report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(
            viewport={"width": 360, "height": 700}
        )
        events = []
        for event in ("console", "pageerror", "request"):
            page.on(event, lambda each: events.append(getattr(each, "url", each)))
        page.goto(address := Path("report.html").resolve().as_uri())
        yield page
        assert events == [address]


def test_folding_searching_and_details_by_keyboard(page):
    leaves = page.locator(".leaf:visible")
    page.get_by_role("button", name="Unfold all").press("Enter")
    expect(leaves).to_have_count(60)
    page.get_by_role("button", name="Fold all", exact=True).press("Enter")
    expect(leaves).to_have_count(0)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("details.node[open]")).to_have_count(1)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".facts")).to_contain_text("support vectors among 480 training rows")
    page.get_by_label("Find a class").fill("CLASS 4")
    expect(page.get_by_role("status")).to_have_text("11 classes match.")
    page.keyboard.press("Enter")
    expect(page.locator(".leaf.marked")).to_be_focused()
    expect(page.locator(".leaf.marked bdi")).to_have_text("class 4")


def test_markup_stays_text_and_nothing_overflows_a_narrow_screen(page):
    page.get_by_role("button", name="Unfold all").click()
    page.evaluate("document.querySelectorAll('.about').forEach((each) => (each.open = true))")
    expect(page.locator(".leaf bdi", has_text="hacked")).to_have_text(ATTACK)
    expect(page.locator(".facts bdi", has_text="bold").first).to_have_text("<b>bold</b>")
    expect(page.locator("#class-rows tr")).to_have_count(61)
    assert page.evaluate("[window.hacked, document.querySelectorAll('img, b').length]") == [None, 0]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
