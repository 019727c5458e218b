"""The pages over HTTP: who may see and change what."""

import html
import re
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest

from stainsvc.base.choices import State
from stainsvc.catalog import sign_ins, tokens
from stainsvc.catalog.database import now
from stainsvc.service.pages import pace
from stainsvc.service.server.starting import sign_in_link
from stainsvc.service.viewing import browsing
from stainsvc.service.viewing.browsing import slides_at
from tests.service.browsing import Visitor
from tests.service.operating import finished
from tests.service.servers import wait_for
from tests.service.serving import api_on_a_thread, new_token, start_server
from tests.service.site import embedded_only

MARKUP = "a&amp;b'" if sys.platform == "win32" else "<img src=x onerror=\"alert('x')\">"


@pytest.fixture
def visit(site):
    """Gives a new visitor, who is signed in if given a role."""
    visitors = []

    def visit(role=None):
        visitors.append(Visitor(site.url, role and new_token(site, f"{role}-{len(visitors)}", role)))
        return visitors[-1]

    with api_on_a_thread(site):
        yield visit
        for visitor in visitors:
            visitor.close()


def add_slides(site, *names):
    """No worker runs, so they need no pixels."""
    for name in names:
        (site.slides / name).parent.mkdir(exist_ok=True, parents=True)
        (site.slides / name).write_bytes(b"slide")
    return [site.slides / name for name in names]


def listed(response):
    return [int(number) for number in re.findall(r'<tr id="job-(\d+)"', response.text)]


def test_a_sign_in_ends_with_its_link_its_time_and_its_token(site, visit, monkeypatch):
    link, first, second = sign_in_link(site.service, site.url), visit(), visit()
    secret = (site.home / "token").read_text()
    signed_in = first.get(link)
    cookie = signed_in.history[0].headers["set-cookie"]
    assert (signed_in.url.path, signed_in.url.query, "No slides yet" in signed_in.text) == ("/", b"", True)
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, secret in link + cookie) == (True, True, False)
    assert (second.get(link).status_code, second.get("/").url.path) == (401, "/sign-in")
    assert first.get("/api/v1/jobs").status_code == 401

    unused = sign_in_link(site.service, site.url)
    (name,) = first.cookies
    assert second.get("/", headers={"Cookie": f"{name}={unused.partition('=')[2]}"}).url.path == "/sign-in"
    with monkeypatch.context() as patch:
        patch.setattr(sign_ins, "now", lambda: now() + timedelta(minutes=sign_ins.LINK_MINUTES))
        assert (second.get(unused).status_code, first.get("/").url.path) == (401, "/")
        patch.setattr(sign_ins, "now", lambda: now() + timedelta(hours=sign_ins.SIGN_IN_HOURS))
        assert first.get("/").url.path == "/sign-in"

    leaving = visit("read")
    kept = {"Cookie": f"{name}={leaving.cookies[name]}"}
    assert "You are signed out" in leaving.send_form("/sign-out").text
    assert (second.get("/", headers=kept).url.path, first.get("/").url.path) == ("/sign-in", "/")
    with site.service.catalog.writing() as connection:
        tokens.revoke(connection, "admin", "test")
    assert first.get("/").url.path == "/sign-in"
    assert first.post("/sign-in", data={"token": secret}).status_code == 401


@embedded_only
def test_signing_in_leads_back_to_our_own_pages_only(site, visit):
    visitor, token = visit(), new_token(site, "ann", "read")
    assert 'name="next" value="/review?after=3"' in visitor.get("/review?after=3").text
    for asked in ("/review?after=3", "//x.invalid", "/\\x.invalid", "/\t/x.invalid", "https://x.invalid"):
        answer = visitor.post("/sign-in", data={"token": f" {token}\n", "next": asked}, follow_redirects=False)
        assert answer.headers["location"] == (asked if "review" in asked else "/")
    behind_tls = visitor.post(
        "/sign-in", data={"token": token}, headers={"X-Forwarded-Proto": "https"}, follow_redirects=False
    )
    assert "Secure" in behind_tls.headers["set-cookie"]


@embedded_only
def test_nothing_is_shown_without_a_sign_in(site, visit):
    job, stranger = site.submit(*add_slides(site, "a.svs")), visit()
    for page in ("/", f"/jobs/{job}", "/submit", "/try", "/review", "/labs", "/templates", "/models", "/nothing"):
        assert stranger.get(page).url.path == "/sign-in"
    for picture in ("view", "before.jpg", "original/0/0/0.jpg", "normalized/0/0/0.jpg"):
        assert stranger.get(f"/pictures/jobs/{job}/{picture}").status_code == 401
    assert stranger.post(f"/jobs/{job}/cancel").status_code == 401
    assert stranger.get("/static/site.css").headers["content-type"].startswith("text/css")
    assert stranger.get("/static/%2e%2e/frame.py").status_code == 404
    assert "Redistribution" in stranger.get("/static/openseadragon/LICENSE.txt").text


@embedded_only
def test_another_site_can_change_nothing(site, visit):
    job, ann, bob = site.submit(*add_slides(site, "a.svs")), visit("admin"), visit("admin")
    path, elsewhere = f"/jobs/{job}/cancel", [{"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}]
    refused = [ann.post(path), ann.post(path, data={"proof": bob.proof}), ann.post(path, data={"proof": "é"})]
    refused += [ann.post(path, data={"proof": ann.proof}, headers=each) for each in (*elsewhere, {"Origin": "null"})]
    refused += [visit().post("/sign-in", data={"token": new_token(site, "eve", "read")}, headers=elsewhere[0])]
    assert {answer.status_code for answer in refused} == {403}
    assert (ann.get(path).status_code, site.job(job).state) == (405, "queued")
    assert [ann.post(path, content=body).status_code for body in (b"\xff", b"a=b&" * 3000, b"a" * 1_000_001)] == [
        400,
        400,
        413,
    ]
    assert ann.post(path, data={"proof": ann.proof}, headers={"Origin": site.url}).status_code == 200
    assert site.job(job).state == "cancelled"


@embedded_only
def test_each_role_may_do_just_its_own(site, visit):
    job = site.submit(*add_slides(site, "a.svs"))
    needs = {"accept": 1, "reject": 1, "rerun": 1, "priority": 2, "cancel": 2, "retry": 2}
    for rank, role in enumerate(("read", "reviewer", "submit")):
        visitor = visit(role)
        assert ("Cancel job" in visitor.get("/").text) == (role == "submit")
        for action, needed in needs.items():
            assert (visitor.send_form(f"/jobs/{job}/{action}").status_code == 403) == (rank < needed), (role, action)
        storage = [visitor.get("/submit"), visitor.get("/try"), visitor.send_form("/submit", slide="slides/a.svs")]
        assert {answer.status_code for answer in storage} == {200 if role == "submit" else 403}


@embedded_only
def test_markup_stays_text_under_a_strict_policy(site, visit):
    (slide,) = add_slides(site, f"{MARKUP}/{MARKUP}.svs")
    job, admin = site.submit(slide, lab=MARKUP, scanner=MARKUP, reference=MARKUP), visit("admin")
    pages = [admin.get("/", params={"text": MARKUP}), admin.get(f"/jobs/{job}"), admin.get("/submit")]
    pages += [admin.get(path, params={"folder": f"slides/{MARKUP}"}) for path in ("/submit", "/try")]
    pages += [admin.get("/try", params={"slide": str(slide)})]
    assert [page.status_code for page in pages] == [200] * 5 + [422]
    for page in pages:
        assert MARKUP not in page.text
        assert MARKUP in html.unescape(page.text)
        assert not re.search(r"<style| style=|<script(?![^>]* src=\"/static/)", page.text)
        policy = page.headers["content-security-policy"]
        assert ("default-src 'none'" in policy, "frame-ancestors 'none'" in policy, "unsafe" in policy) == (
            True,
            True,
            False,
        )


@embedded_only
def test_a_ticked_folder_gives_nothing_from_any_output_folder_in_it(site):
    slide, *_ = add_slides(site, "incoming/a.svs", "done/a.tif", "north/a.tif")
    watched = {"path": str(slide.parent), "output": str(site.slides / "north")}
    site.configure(output=str(site.slides / "done"), watch=[watched])
    assert slides_at(site.service, ["slides"]) == [str(slide)]


def test_submitting_finding_and_changing_jobs(site, visit):
    add_slides(site, "top.svs", "notes.txt", *(f"march/case-{number:02}.svs" for number in range(30)))
    clerk = visit("submit")
    assert re.findall(r'name="slide" value="(.*?)"', clerk.get("/submit").text) == ["slides/march", "slides/top.svs"]
    order = {"method": "reinhard", "format": "tiff", "lab": "north", "priority": "3"}
    queue = clerk.send_form("/submit", slide=["slides/march", "slides/march/case-07.svs"], **order)
    assert ("Queued 30 slides" in queue.text, "Queued 30 slides" in clerk.get("/").text) == (True, False)
    first = site.job(1)
    assert (first.name, first.lab, first.priority, first.submitted_by) == (
        "march/case-00",
        "north",
        3,
        "token:submit-0",
    )
    assert order.items() >= {name: first.request["route"]["order"][name] for name in ("method", "format")}.items()
    assert listed(queue) + listed(clerk.get("/?before=6")) == list(range(30, 0, -1))
    assert 'href="/?before=6"' in queue.text
    assert (listed(clerk.get("/?text=CASE-07")), listed(clerk.get("/?text=%25")), listed(clerk.get("/?lab=x"))) == (
        [8],
        [],
        [],
    )
    assert listed(clerk.send_form("/jobs/8/cancel", back="/?show=cancelled")) == [8]
    assert clerk.send_form("/jobs/8/priority", priority="5").status_code == 409
    clerk.send_form("/jobs/8/retry")
    clerk.send_form("/jobs/8/priority", priority="-5")
    assert (site.job(8).state, site.job(8).priority) == ("queued", -5)
    mistakes = [{}, {"slide": "slides/top.svs", "options": "x"}, {"slide": "slides/top.svs", "priority": "high"}]
    assert [clerk.send_form("/submit", **fields).status_code for fields in mistakes] == [422] * 3
    assert [clerk.get(path).status_code for path in ("/jobs/99", "/jobs/x", "/?show=x", "/?text=%00")] == [
        404,
        422,
        422,
        422,
    ]


@embedded_only
@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_browsing_stays_in_the_roots(site, visit, monkeypatch):
    (site.folder / "private.svs").write_bytes(b"slide")
    (site.slides / "way-out").symlink_to(site.folder)
    (site.slides / "link.svs").symlink_to(site.folder / "private.svs")
    add_slides(site, "a.svs", "b.svs", "c.svs")
    admin = visit("admin")
    assert not re.search("way-out|link.svs", admin.get("/submit").text)
    for place in ("slides/..", "slides/way-out", "slides/link.svs", str(site.home), "out", "slides/\0"):
        answers = [admin.get("/submit", params={"folder": place}), admin.get("/try", params={"slide": place})]
        assert {each.status_code for each in (*answers, admin.send_form("/submit", slide=place))} == {403}, place
    (site.slides / "link.svs").unlink()
    (site.folder / "other").mkdir()
    (site.folder / "private.svs").rename(site.folder / "other" / "private.svs")
    (site.slides / "aside").symlink_to(site.folder / "other")
    for answer in (admin.send_form("/submit", slide="slides"), admin.get("/templates/new?slide=slides")):
        assert (answer.status_code, "aside: is a link" in answer.text, "private" in answer.text) == (403, True, False)
    (site.slides / "loop").symlink_to("loop")
    assert "a.svs" in admin.get("/submit").text
    assert admin.get("/submit", params={"folder": "slides/gone"}).status_code == 422
    monkeypatch.setattr(browsing, "PER_PAGE", 2)
    pages = [browsing.list_folder(site.service.storage, "slides", ".SVS", page) for page in (0, 1)]
    assert [([entry.name for entry in page.entries], page.has_more) for page in pages] == [
        (["a.svs", "b.svs"], True),
        (["c.svs"], False),
    ]


def test_the_rate_counts_busy_time_once_and_idle_time_never():
    start = now()

    def at(seconds):
        return start + timedelta(seconds=seconds)

    ended = [(at(0), at(60)), (at(30), at(90)), (at(40), at(50)), (at(1000), at(1030))]
    assert pace.pace_of(ended, [], 10, at(2000)) == (120, 300)
    running = SimpleNamespace(state=State.RUNNING, started_at=at(1900), progress=0.25)
    assert pace.pace_of(ended, [running], 10, at(2000)) == (120, 600)
    assert (pace.pace_of([], [running], 0, at(2000)), pace.pace_of([], [running], 1, at(2000))) == (
        (None, 300),
        (None, None),
    )


@embedded_only
def test_serve_prints_the_link_and_shows_slides_without_torch(site, small):
    site.configure(log_level="debug")
    job = finished(site, small, format="tiff")
    site.path(job.output).unlink()  # so that it is previewed
    server = start_server(site, "--workers", 0)
    link = wait_for(lambda: re.search(r"http\S+sign-in\?code=(\S+)\n", site.log.read_text()))
    with Visitor(site.url) as visitor:
        for path in (
            link[0].strip(),
            "/jobs/1",
            "/pictures/jobs/1/normalized/1/0/0.jpg",
            "/try?slide=slides/small.svs",
        ):
            assert visitor.get(path).status_code == 200
        (cookie,) = visitor.cookies.values()
    log = site.log.read_text()
    assert ('"route": "send_tile"' in log, log.count(link[1])) == (True, 1)
    assert not any(secret in log for secret in (cookie, "small", (site.home / "token").read_text()))
    if sys.platform == "linux":
        assert not any("torch" in each.path for each in server.memory_maps())
