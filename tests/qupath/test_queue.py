"""From a project to results in it, by the service."""

import json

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


def test_a_folder_of_regions_is_matched_by_the_names_of_the_outputs(served, tmp_path, picture):
    whole = opened(marked_slide(served.slides / "drawn" / "b.svs", picture))
    project = write_project(tmp_path, {"turned": rotated(whole, 90), "upside down": rotated(whole, 180)})
    for name in ("b", "b-rot90"):
        triangle = {"type": "Polygon", "coordinates": [[[0, 0], [500, 0], [250, 500]]]}
        (served.slides / "drawn" / f"{name}.geojson").write_text(json.dumps(triangle))
    options = ["--method", "reinhard", "--force", "--regions", served.slides / "drawn", "--home", served.home]
    turned, upside_down = map(json.loads, qupath("submit", project, *options, "--wait", "--json").stdout.splitlines())
    assert json.loads(turned["result"]["metadata"]["stainsvc.recipe"])["regions"]
    assert "has no annotations" in upside_down["error"]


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
