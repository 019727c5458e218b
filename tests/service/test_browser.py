"""The main paths, in headless Chromium."""

import base64
import io
import re
import sys
import threading

import numpy as np
import pytest
import tifffile
from PIL import Image

from stainsvc.pipeline import zooms
from stainsvc.service.server.starting import sign_in_link
from stainsvc.slides.synthetic import write_slide
from tests.service.browsing import chromium, tab
from tests.service.operating import finished, work
from tests.service.servers import wait_for
from tests.service.serving import api_on_a_thread, new_token

pytestmark = pytest.mark.parametrize("site", ["embedded"], indirect=True)

NAME = "a&amp;b" if sys.platform == "win32" else "<img src=x onerror=throw(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(autouse=True)
def served(site):
    with api_on_a_thread(site):
        yield


def wait_for_viewer(page, title):
    page.get_by_role("heading", name=title, exact=True).wait_for()
    page.locator("#viewer[aria-busy=false]").wait_for()
    wait_for(lambda: page.evaluate("performance.now()") > 500)  # until then, a decision counts as a double press


def green_of(page, side):
    """What a pane has drawn."""
    url = page.locator(f".pane.{side} .deep-zoom canvas").evaluate("canvas => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))[..., 1]


def wait_until_in_step(page, unlike=None):
    def is_in_step():
        page.wait_for_timeout(100)
        left, right = (green_of(page, side) for side in ("original", "normalized"))
        is_new = unlike is None or np.abs(left.astype(int) - unlike).mean() > 10
        return is_new and min(left.std(), right.std()) > 0 and np.corrcoef(left.ravel(), right.ravel())[0, 1] > 0.9

    wait_for(is_in_step)
    return green_of(page, "original")


def test_from_the_link_to_a_slide_in_the_viewer(site, small, browser):
    small.rename(small.with_stem(NAME))
    with tab(browser, site.url) as page:
        page.goto(sign_in_link(site.service, site.url))
        assert (page.url, page.evaluate("document.cookie")) == (f"{site.url}/", "")
        page.get_by_role("link", name="Try methods on a slide").click()
        page.get_by_role("link", name=NAME).click()
        with page.expect_navigation():
            page.get_by_label("Method or model 2").select_option("ruifrok")
        assert page.get_by_text("Would pass").count() == 4
        page.get_by_role("button", name="Run with recipe 2").click()
        page.get_by_text("Queued 1 slide.").wait_for()
        page.get_by_role("link", name="Submit slides").click()
        page.get_by_label("Choose all").check()
        page.get_by_role("button", name="Submit").click()
        page.get_by_label("Priority of job 2").click()
        page.get_by_role("spinbutton").fill("7")
        page.keyboard.press("Enter")
        page.get_by_text("Job 2 · priority 7").wait_for()
        page.get_by_label("Cancel job 2").click()
        page.get_by_label("Retry job 2").focus()
        work(site)
        page.locator("#job-1").get_by_text("Passed").wait_for()  # with no reload, and the focus where it was
        assert page.locator(":focus").get_attribute("aria-label") == "Retry job 2"
        assert site.job(1).recipe["method"] == "ruifrok"

        page.locator("#job-1").get_by_role("link", name=NAME).click()
        wait_for_viewer(page, NAME)
        whole = wait_until_in_step(page)
        for key in ("z", "+", "ArrowLeft", "u"):
            page.keyboard.press(key)
        wait_until_in_step(page, unlike=whole)
        assert page.locator(".scale").inner_text().strip() == "20 µm"
        assert page.locator(".scale span").bounding_box()["width"] == pytest.approx(80, abs=1)  # 0.5 µm, at 2:1
        assert page.locator(".legend").inner_text().strip() == "Tissue, used"
        page.keyboard.press("2")
        page.get_by_role("slider").press("ArrowLeft")
        assert "45%" in page.locator(".pane.normalized").evaluate("pane => getComputedStyle(pane).clipPath")
        wait_until_in_step(page)
        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Your token").wait_for()


def test_reviewing_by_keyboard(site, picture, browser):
    for name, rgb in {"first": picture, "held": picture[..., [1, 1, 1]], "third": picture, "last": picture}.items():
        write_slide(site.slides / f"{name}.svs", rgb[400:700, 400:700])
        finished(site, site.slides / f"{name}.svs", source_mpp=5000)  # a pixel size that asks for a review
    with tab(browser, site.url) as page:
        page.goto("/review")
        page.keyboard.type(new_token(site, "ann", "reviewer"))
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Start reviewing").wait_for()
        page.wait_for_load_state()
        for key, title in [("n", "first"), ("n", "held"), ("p", "first"), ("a", "held")]:
            page.keyboard.press(key)
            wait_for_viewer(page, title)
        assert page.locator(".normalized figcaption").inner_text() == "Preview, not written"
        page.evaluate("performance.now = () => 100")
        page.keyboard.press("x")
        page.evaluate("delete performance.now")
        page.keyboard.press("m")
        page.keyboard.type("a grey scan, x\n")
        for key, title in [("Escape", "held"), ("x", "third")]:
            page.keyboard.press(key)
            wait_for_viewer(page, title)
        page.keyboard.press("r")
        page.locator("select:focus").wait_for()
        page.keyboard.type("rei\n")
        wait_for_viewer(page, "last")
        page.keyboard.press("a")
        page.get_by_text("No slide waits for a review").wait_for()
        page.goto("/jobs/2")
        assert re.search("Decided by ann on .*a grey scan, x", page.locator("#verdict").inner_text())
    decided = [site.job(number) for number in (1, 2, 3, 4)]
    assert [job.review for job in decided] == ["accepted", "rejected", "rerun", "accepted"]
    assert {job.reviewed_by for job in decided} == {"token:ann"}
    assert site.job(decided[2].rerun_as).request["route"]["order"]["method"] == "reinhard"


def test_a_rough_overview_gives_way_to_the_sharp_one(site, picture, browser, monkeypatch):
    tifffile.imwrite(site.slides / "flat.tif", picture, tile=(256, 256))
    job, may_build, build = finished(site, site.slides / "flat.tif"), threading.Event(), zooms.Zooms.build
    monkeypatch.setattr(zooms, "_MOST_READ", 300**2)
    monkeypatch.setattr(zooms.Zooms, "build", lambda view: may_build.wait(60) and build(view))

    def detail(green):
        return np.abs(np.diff(green.astype(int))).mean()

    with tab(browser, site.url, new_token(site, "ann", "read")) as page:
        page.goto(f"/jobs/{job.id}")
        page.get_by_text("the overview is rough").wait_for()
        wait_for(lambda: page.wait_for_timeout(100) or green_of(page, "original").any())
        page.wait_for_timeout(500)
        rough = detail(green_of(page, "original"))
        may_build.set()
        wait_for_viewer(page, "flat")
        wait_for(lambda: detail(wait_until_in_step(page)) > 1.3 * rough)
