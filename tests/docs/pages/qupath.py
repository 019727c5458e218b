from tests.qupath.projects import opened, ours_in, write_project


def prepare(desk):
    (desk.folder / "QuPath" / "v0.6").mkdir(parents=True)
    desk.slides("slide.svs")
    desk.names["project"] = write_project(desk.folder / "PROJECT", {"slide.svs": opened(desk.folder / "slide.svs")})
    desk.skip("qupath submit", "It needs a service, with which tests/qupath runs it.")


def check(desk):
    assert (desk.folder / "QuPath/v0.6/scripts/Normalize stains.groovy").is_file()
    assert [image["imageName"] for image in ours_in(desk.names["project"])] == ["slide.svs (vahadane)"]
    maps, watching = desk.settings
    assert len(maps.path_maps) == 5
    assert watching.projects[0].metadata == {"stain": "HE"}
