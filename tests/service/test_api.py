"""The HTTP API on a real socket, without workers."""

import json
import re
import socket
import sys

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stainsvc
from stainsvc.catalog import templates, tokens
from stainsvc.service.api.jobs import JobQuery
from stainsvc.service.views.base import MAX_BATCH, MAX_BODY_BYTES, MAX_PAGE
from stainsvc.slides.synthetic import write_slide
from tests.service.serving import SET_UPS, api_on_a_thread, bearer, new_token, shared_site


@pytest.fixture(scope="module", params=SET_UPS)
def site(request, tmp_path_factory):
    with shared_site(request, tmp_path_factory) as site:
        yield site


@pytest.fixture(scope="module")
def api(site):
    with api_on_a_thread(site) as http:
        yield http


@pytest.fixture(scope="module")
def slide(site, picture):
    write_slide(site.slides / "small.svs", picture[300:600, 350:700])
    return str(site.slides / "small.svs")


def ids(response):
    assert response.status_code in (200, 201), response.text
    return [job["id"] for job in response.json()["items"]]


def first_line_of_answer(site, head, body=b""):
    """To a request that is never finished."""
    with socket.create_connection(("127.0.0.1", site.service.config.port), timeout=30) as connection:
        connection.sendall(f"POST /api/v1/jobs HTTP/1.1\r\nHost: test\r\n{head}\r\n\r\n".encode() + body)
        return connection.recv(4096).split(b"\r\n")[0]


def test_a_job_is_submitted_shown_and_changed(api, slide):
    answer = api.post("/jobs", json={"slide": slide, "format": "tiff", "priority": 3, "method": None, "model": None})
    job = answer.json()
    assert answer.status_code == 201
    assert job.items() >= {"slide": slide, "state": "queued", "progress": 0, "output": None, "reasons": []}.items()
    assert (job["submitted_by"], job["order"]["format"]) == ("token:admin", "tiff")
    at = f"/jobs/{job['id']}"
    assert api.get(at).json() == job
    assert api.post(f"{at}/priority", json={"priority": -5}).json()["priority"] == -5
    assert api.post(f"{at}/release").status_code == 409
    assert api.get(f"{at}/qc").status_code == 404
    assert api.post(f"{at}/cancel").json()["state"] == "cancelled"
    assert api.post(f"{at}/retry").json().items() >= {"state": "queued", "run": 2}.items()
    actions = [event["action"] for event in api.get(f"{at}/events").json()["items"]]
    assert actions == ["submitted", "priority_set", "cancelled", "retried"]
    assert api.get("/events", params={"limit": 1}).json()["items"][0]["action"] == "retried"


def test_an_idempotency_key_gives_one_job(api, slide):
    first = api.post("/jobs", json={"slide": slide, "idempotency_key": "a"})
    again = api.post("/jobs", json={"slide": slide}, headers={"Idempotency-Key": "a"})
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 200, first.json()["id"])
    assert api.post("/jobs", json={"slide": slide, "idempotency_key": "a", "priority": 1}).status_code == 409
    batch = {"json": {"jobs": [{"slide": slide}] * 3}, "headers": {"Idempotency-Key": "a"}}
    made = ids(api.post("/jobs/batch", **batch))
    assert len(set(made)) == 3
    assert ids(api.post("/jobs/batch", **batch)) == made


def test_a_batch_is_all_or_none_and_is_paged(api, slide):
    jobs = [{"slide": slide, "reference": "H24-7", "lab": "north", "scanner": "s1"}] * 5
    assert api.post("/jobs/batch", json={"jobs": [*jobs, {"slide": f"{slide}.gone"}]}).status_code == 422
    made = ids(api.post("/jobs/batch", json={"jobs": jobs}))
    query, pages = {"reference": "H24-7", "slide": slide, "since": "2020-01-01", "limit": 2}, []
    while query.get("cursor", "") is not None:
        page = api.get("/jobs", params=query)
        pages.append(ids(page))
        query["cursor"] = page.json()["next"]
    assert pages == [made[:2:-1], made[2:0:-1], made[:1]]
    assert {"name": "north", "scanners": ["s1"]} in api.get("/labs").json()["items"]


def test_every_route_needs_a_token(api, site):
    paths = api.get(f"{site.url}/openapi.json").json()["paths"]
    assert paths.pop("/healthz")
    for path, methods in paths.items():
        for method in methods:
            for header in ("", "Bearer wrong", b"Bearer \xff"):
                answer = api.request(method, site.url + re.sub("{.*}", "1", path), headers={"Authorization": header})
                assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
    assert first_line_of_answer(site, "Content-Length: 10") == b"HTTP/1.1 401 Unauthorized"


def test_roles_and_revoking(api, site, slide):
    reader, submitter = (bearer(new_token(site, role, role)) for role in ("read", "submit"))
    assert api.get("/jobs", headers=reader).status_code == 200
    for path, methods in api.get(f"{site.url}/openapi.json").json()["paths"].items():
        if "post" in methods and not path.endswith(("/qupath/entries", "/qupath/results")):  # which only read
            assert api.post(site.url + re.sub("{.*}", "1", path), json={}, headers=reader).status_code == 403
    assert api.post("/jobs", json={"slide": slide}, headers=submitter).json()["submitted_by"] == "token:submit"
    assert api.get("/events", headers=submitter).status_code == 403
    assert api.post("/slides/1/purge", headers=submitter).status_code == 403
    with site.service.catalog.writing() as connection:
        tokens.revoke(connection, "read", "test")
    assert api.get("/jobs", headers=reader).status_code == 401


def test_outside_the_roots_nothing_is_revealed(api, site, slide):
    (site.folder / "here.svs").write_bytes(b"x")
    ways = [str(site.folder / "{}.svs"), str(site.slides / ".." / "{}.svs"), "{}.svs"]
    if sys.platform != "win32":
        (site.slides / "link").symlink_to(site.folder)
        ways.append(str(site.slides / "link" / "{}.svs"))
    for way in ways:
        for field in ("slide", "template"):
            here, gone = (api.post("/jobs", json={"slide": slide, field: way.format(n)}) for n in ("here", "gone"))
            assert (here.status_code, here.text.replace("here.svs", "gone.svs")) == (403, gone.text)


def test_mistakes_are_named(api, site, slide):
    for fields, status, words in [
        ({"method": "nope"}, 422, "There is no method 'nope'"),
        ({"options": {"nope": 1}}, 422, "no option 'nope'"),
        ({"options": {"max_gain": 10**400}}, 422, "max_gain"),
        ({"formt": "tiff"}, 422, "'formt' is not known"),
        ({"priority": 10**30}, 422, "priority"),
        ({"template": "nope"}, 404, "no template 'nope'"),
        ({"template": slide}, 422, "template"),
        ({"slide": str(site.slides / "gone.svs")}, 422, "gone.svs"),
        ({"slide": str(site.slides)}, 422, "folder"),
        ({"slide": str(site.slides / ("x" * 300))}, 422, "xxx"),
        ({"slide": f"{slide}\0"}, 403, "outside"),
    ]:
        answer = api.post("/jobs", json={"slide": slide} | fields)
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text


def test_limits(api, site, slide):
    token = f"Authorization: {api.headers['authorization']}"
    assert b" 413 " in first_line_of_answer(site, f"{token}\r\nContent-Length: {10**12}")
    chunk = f"{MAX_BODY_BYTES + 1:x}\r\n".encode() + b" " * (MAX_BODY_BYTES + 1)
    assert b" 413 " in first_line_of_answer(site, f"{token}\r\nTransfer-Encoding: chunked", chunk)
    too_many = api.post("/jobs/batch", json={"jobs": [{"slide": slide}] * (MAX_BATCH + 1)})
    assert (too_many.status_code, str(MAX_BATCH) in too_many.text) == (422, True)
    assert api.get("/jobs", params={"limit": MAX_PAGE + 1}).status_code == 422


def test_malformed_requests_are_refused(api):
    for body in (b"", b"[]", b"null", b"{", b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 10_000, b'{"\\ud800": 1}'):
        for path in ("/jobs", "/jobs/batch", "/jobs/1/priority"):
            assert api.post(path, content=body).json()["kind"] == "usage"
    huge = "9" * 30
    paths = [f"/jobs/{huge}", f"/jobs/{huge * 200}", "/jobs/-1/events", "/jobs/%00", "/templates/%00", "/templates/%ff"]
    paths += [f"/jobs?cursor={huge}", "/jobs?since=0001-01-01T00:00%2B23:00", "/jobs?lab=%00", "/jobs?stat=done"]
    for path in [*paths, f"/measures?cursor={huge}-1", "/measures.csv?until=x", "/nothing"]:
        assert api.get(path).status_code in (404, 422), path
    assert api.get(f"/measures?cursor={'9' * 17}-{'9' * 18}").json() == {"items": [], "next": None}
    assert [api.post(f"/slides/{number}/purge").status_code for number in (huge, 10**9)] == [422, 404]


_AWKWARD = st.sampled_from(["\0", "\ud800", "\udc80", "a\nb", "é" * 300, "", " ", "..", "~", 10**30, -1, 1e308])
_VALUES = st.recursive(
    _AWKWARD | st.text() | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_AWKWARD.map(str), inner, max_size=2),
    max_leaves=3,
)


@given(value=_VALUES)
def test_no_value_of_any_field_is_a_server_error(api, site, slide, value):
    bodies = [{name: value} for name in ("slide", "template", "method", "options", "reference", "source_mpp")]
    for body in [*bodies, {"slide": f"{site.slides}/{value}"}, {"template": f"{site.slides}/{value}"}]:
        assert api.post("/jobs", content=json.dumps({"slide": slide} | body)).status_code < 500


@given(name=st.sampled_from(list(JobQuery.model_fields)), value=_AWKWARD.map(str) | st.text())
def test_no_query_is_a_server_error(api, name, value):
    escaped = "".join(f"%{byte:02x}" for byte in value.encode(errors="surrogatepass"))
    assert api.get(f"/jobs?{name}={escaped}").status_code < 500


def test_templates(api, site, picture):
    template = stainsvc.Template.create([picture[300:900, 350:1000]])
    with site.service.catalog.writing() as connection:
        templates.add(connection, "ours", template, {"slides": 1}, "test")
    shown = api.get("/templates/ours").json()
    assert (shown["version"], shown["digest"]) == (1, template.digest)
    assert api.get("/templates").json()["items"] == [shown]
    assert stainsvc.Template.from_bytes(api.get("/templates/ours@1/file").content, "ours").digest == template.digest


def test_the_docs_need_no_token_and_no_internet(api, site):
    with httpx.Client(base_url=site.url, trust_env=False) as anyone:
        links = re.findall(r'(?:src|href)="([^"]+)"', anyone.get("/docs").text)
        assert links
        for link in [*links, "/openapi.json", "/healthz"]:
            assert link.startswith("/")
            assert anyone.get(link).status_code == 200
    assert "macenko" in [plugin["name"] for plugin in api.get("/plugins").json()["items"]]


def test_a_database_that_is_away_is_503(api, site, request):
    if site.service.catalog.file:
        pytest.skip("SQLite has no server to stop")
    postgres = request.getfixturevalue("postgres")
    postgres.stop()
    try:
        answers = [api.get("/jobs"), api.get(f"{site.url}/healthz")]
    finally:
        postgres.start()
    assert [(answer.status_code, "postgresql" in answer.text) for answer in answers] == [(503, False)] * 2
    assert api.get("/jobs").status_code == 200
