"""From a project to results in it, by the service."""

import json

import pytest

from stainsvc.service.watching.projects import ProjectWatcher
from tests.qupath.projects import (
    geometry_cases,
    marked_slide,
    opened,
    ours_in,
    output_of,
    qupath,
    rotated,
    size_and_landmark,
    stored_in,
    write_project,
)
from tests.scans import all_bytes
from tests.service.serving import admin_of, bearer, new_token
from tests.service.site import Site
from tests.service.watched import all_jobs


def test_a_landmark_is_where_qupath_has_it_in_every_geometry(served, tmp_path, picture):
    cases = geometry_cases(served.slides / "cases", picture)
    project = write_project(tmp_path, {name: builder for name, (builder, *_) in cases.items()}, "0.5.1")
    before, home = all_bytes(tmp_path), ["--home", served.home]
    options = ["--method", "reinhard", "--template-from", "plain", "--force", "--wait", "--json"]
    done = qupath("submit", project, *options, *home)
    assert [json.loads(line)["state"] for line in done.stdout.splitlines()] == ["done"] * len(cases)
    assert (done.exit_code, all_bytes(tmp_path)) == (0, before)
    for _ in range(2):
        assert qupath("sync", project, *home).exit_code == 0
    added = ours_in(project)
    found = [(image["imageName"], size_and_landmark(output_of(image))) for image in added]
    assert found == [(f"{name} (reinhard)", (size, landmark)) for name, (_, size, landmark) in cases.items()]
    assert output_of(added[3]) == served.out / "cases" / "a slide µ-rot90.tif"

    # The command makes the very same result, so it is not added a second time.
    qupath("normalize", project, "-o", tmp_path / "out", "--id", 4, *options[:5], "--add", *home)
    assert ours_in(project) == added
    assert (tmp_path / "out" / "a slide µ-rot90.tif").read_bytes() == output_of(added[3]).read_bytes()


def test_the_api_reads_only_inside_the_roots(served, tmp_path, picture):
    inside, outside = (marked_slide(folder / "a.svs", picture) for folder in (served.slides / "api", tmp_path))
    builders = {
        "in": opened("file:/S:/slides/api/a.svs"),
        "out": opened(outside),
        "gone": opened(tmp_path / "gone.svs"),
    }
    project = write_project(inside.parent, builders)
    with admin_of(served) as http:

        def post(route, headers=None, **body):
            return http.post(f"/qupath/{route}", json={"project": str(project.parent)} | body, headers=headers)

        listed = post("entries").json()["items"]
        assert [entry["path"] for entry in listed] == [str(inside), None, None]
        assert listed[1]["problem"].replace("a.svs", "gone.svs") == listed[2]["problem"]
        assert post("entries", ids=[3], paths={3: str(outside)}).json()["items"][0]["path"] is None
        assert post("entries", project=str(write_project(tmp_path, builders))).status_code == 403
        assert post("jobs", bearer(new_token(served, "reader", "read"))).status_code == 403
        for wrong in ({"project": {}}, {"ids": [9]}, {"target_mpp": 2}, {"method": "none"}, {"template_from": "out"}):
            assert post("jobs", **wrong).status_code == 422
        queued, refused = post("jobs", project=stored_in(project), names=["in", "out"], force=True).json()["items"]
        assert (refused["job"], refused["error"]) == (None, listed[1]["problem"])
        served.ended(queued["job"])
        (ended,) = post("results").json()["items"]
        assert ended["result"]["builder"]["uri"] == "file:/S:/out/api/a.ome.zarr"


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()


def test_a_watched_project_has_each_new_image_queued_once(site, picture):
    slide, late = marked_slide(site.slides / "a.svs", picture), site.slides / "late.svs"
    builders = {"a": opened(slide), "ihc": rotated(opened(slide), 180), "ours": opened(slide), "late": opened(late)}
    metadata = {name: {"stain": "HE"} for name in ("a", "late", "turned")}
    metadata["ours"] = {"stain": "HE", "stainsvc.source": "1"}
    project = write_project(site.folder / "study", builders, metadata=metadata)
    site.configure(projects=[{"path": project.parent, "metadata": {"stain": "HE"}, "lab": "north"}], settle_seconds=5)
    now = [0]

    def start():
        return ProjectWatcher(site.service, site.service.config.projects[0], "study", lambda: now[0])

    def settle(watcher):
        watcher.scan()
        now[0] += 5
        return watcher.scan(), [job.name for job in all_jobs(site)]

    watcher, second = start(), start()
    second.scan()
    status, names = settle(watcher)
    assert (names, status.slides, status.waiting) == (["a"], 2, 1)
    assert "path maps" in status.problem
    marked_slide(late, picture)
    write_project(project.parent, builders | {"turned": rotated(opened(slide), 90)}, metadata=metadata)
    before = all_bytes(project.parent)
    for each in (watcher, second, start()):
        status, names = settle(each)
        assert (names, status.waiting, status.problem) == (["a", "late", "a-rot90"], 0, None)
    assert all_bytes(project.parent) == before
    assert {job.lab for job in all_jobs(site)} == {"north"}
    project.unlink()
    assert "cannot be read" in watcher.scan().problem
