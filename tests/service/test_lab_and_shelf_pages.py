"""The pages for labs, templates and models."""

import io
import threading
from contextlib import closing

import numpy as np
import pytest
import simplejpeg

import stainsvc
from stainsvc.base.errors import OutsideRootsError, StainsvcError
from stainsvc.catalog import drift
from stainsvc.methods.template import Template
from stainsvc.service.template_shelf import fetch_template
from stainsvc.slides.sources import Source, source_at
from tests.service.browsing import Visitor, chromium, tab
from tests.service.drifting import add_slides
from tests.service.modelling import shelve, variant
from tests.service.operating import finished
from tests.service.servers import wait_for
from tests.service.serving import api_on_a_thread, new_token
from tests.service.site import embedded_only

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def admin(site):
    """A token, with the server running."""
    with api_on_a_thread(site):
        yield (site.home / "token").read_text().strip()


def press(page, role, name):
    """By keyboard, agreeing to any question."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.press("Enter")


@embedded_only
def test_the_main_paths_by_keyboard(site, small, model, admin):
    job = finished(site, small, lab=MARKUP, scanner="s1", format="png")
    add_slides(site, job.id, 170)
    add_slides(site, job.id, 10, hematoxylin_strength=1.5)
    for number, passed in enumerate([True, True, False]):
        shelve(site, "ns", variant(model, number, passed))
    with chromium() as browser, tab(browser, site.url, admin) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("/labs")
        assert f"{MARKUP} · s1, H&E: Hematoxylin is about" in page.locator(".alert").inner_text()
        press(page, "link", MARKUP)
        charts = page.locator("svg.control")
        assert [each.locator("a").count() for each in charts.all()] == [150] * 5
        assert [bool(each.locator(".shifted").count()) for each in charts.all()] == [True, False, False, False, False]
        press(page, "button", "Acknowledge")
        assert "The shift goes on" in page.inner_text("main")
        with page.expect_navigation():
            page.keyboard.press("ArrowLeft")
        assert "slides 1 to 31" in page.inner_text("main")
        press(page, "button", "Restart the baseline")
        assert "Baseline 0 of 50" in page.inner_text("main")

        press(page, "link", "Templates")
        press(page, "link", "Make a template")
        page.get_by_label("Name").fill("house")
        page.get_by_role("checkbox", name="small").press("Space")
        press(page, "button", "Make the template")
        assert page.inner_text("h1") == "house@1"
        assert (
            page.evaluate("[...document.querySelectorAll('figure img')].map(img => img.naturalWidth > 0)") == [True] * 3
        )

        press(page, "link", "Models")
        assert page.get_by_role("button", name="Make current").count() == 2  # not the one that failed
        press(page, "button", "Make current ns@1")
        press(page, "button", "Make current ns@2")
        press(page, "link", "ns@2")
        assert "Glass moved by 1 level." in page.inner_text("main")
        assert page.locator("polyline.curve").evaluate("line => getComputedStyle(line).fill") == "none"
        press(page, "button", "Roll back")
        assert page.inner_text(".notice") == "ns@1 is now current from north to south."
    assert fetch_template(site.service, "house")[1].digest == Template.create([small]).digest


def test_a_reviewer_sees_every_page_and_changes_nothing(site, small, model, admin):
    token = new_token(site, "ann", "reviewer")
    with closing(Visitor(site.url, token)) as ann, stainsvc.Client(home=site.home) as client:
        assert "No slide has been measured yet" in ann.get("/labs").text
        assert "There are no models yet" in ann.get("/models").text
        job_id = site.submit(small)
        add_slides(site, job_id, 50)
        add_slides(site, job_id, 10, eosin_hue=5)
        shelve(site, "ns", variant(model, scores={MARKUP: 1}), (MARKUP, "south"))
        client.promote("ns")
        assert client.add_template("house", [small]).reference == "house@1"
        for path in ("/labs", "/labs/1", "/labs/1?before=2", "/templates", "/templates/house", "/models", "/models/ns"):
            answer = ann.get(path)
            assert (answer.status_code, answer.text.count("<form"), MARKUP in answer.text) == (200, 1, False), path
        changes = ["/labs/alerts/1/acknowledge", "/labs/1/restart", "/templates/new", "/templates/house@1/retire"]
        changes += ["/models/ns@1/promote", "/models/ns@1/retire", "/models/rollback"]
        assert {ann.send_form(path).status_code for path in changes} == {403}
        missing = ["/labs/9", "/templates/no", "/models/no", "/pictures/models/ns@1/6.jpg", "/pictures/models/ns/0.jpg"]
        assert {ann.get(path).status_code for path in missing} == {404}

        preview = simplejpeg.decode_jpeg(ann.get("/pictures/templates/house@1/2.jpg").content)
        assert preview.mean(axis=(0, 1)) == pytest.approx(np.mean(Template.create([small]).pixels, axis=0), abs=2)
        with Visitor(site.url) as stranger:
            assert stranger.get("/pictures/templates/house@1/2.jpg").status_code == 401
    with site.service.catalog.reading() as connection:
        assert drift.get(connection, 1).first == 1


@embedded_only
def test_a_template_is_made_only_from_slides_in_the_roots(site, small, admin):
    (site.slides / "broken.svs").write_text("no slide")
    (site.folder / "outside.svs").write_bytes(small.read_bytes())
    with closing(Visitor(site.url, admin)) as visitor, stainsvc.Client(home=site.home) as client:
        for slide, error in [(site.folder / "outside.svs", OutsideRootsError), (site.slides, StainsvcError)]:
            with pytest.raises(error, match=r"outside the storage roots|is a folder"):
                client.add_template("house", [small, slide])
        assert f'value="{small}" checked' in visitor.get("/templates/new", params={"slide": "slides"}).text
        for fields, cause in [
            ({"name": "house"}, "Tick from 1 to 24"),
            ({"name": "my house", "slide": str(small)}, "cannot name a template"),
            ({"name": "house", "slide": [str(small), "slides/broken.svs"]}, "broken.svs: "),
        ]:
            answer = visitor.send_form("/templates/new", **fields)
            assert (answer.status_code, cause in answer.text) == (422, True)
        assert 'value="slides/broken.svs" checked' in answer.text  # nothing has to be entered again
        visitor.send_form("/templates/new", name="house", slide=str(small))
        assert "house@1 takes no new jobs" in visitor.send_form("/templates/house@1/retire").text
        assert "Retired" in visitor.get("/templates").text


@embedded_only
def test_a_template_is_there_before_its_slides_are_read_in_full(site, small, admin, monkeypatch):
    may_read, expected, read = threading.Event(), source_at(small).fingerprint(), Source.fingerprint
    monkeypatch.setattr(Source, "fingerprint", lambda source: may_read.wait(60) and read(source))
    with closing(Visitor(site.url, admin)) as visitor, stainsvc.Client(home=site.home) as client:
        made = client.add_template("house", [small])
        assert (
            made.provenance["sources"][0]["fingerprint"],
            "Not read yet" in visitor.get("/templates/house").text,
        ) == (None, True)
        may_read.set()
        wait_for(lambda: client.templates()[0].provenance["sources"][0]["fingerprint"] == expected)
        client.export_template("house", file := io.BytesIO())
        assert stainsvc.Template.from_bytes(file.getvalue(), "house").digest == made.digest
        assert client.retire_template("house").retired_at
