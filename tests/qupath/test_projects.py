"""Reading projects, and finding their images."""

import json
import unicodedata
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stainsvc.base.choices import Format
from stainsvc.base.errors import InputError, UsageError
from stainsvc.qupath.builders import BIO_FORMATS, interpret
from stainsvc.qupath.locating import Locator
from stainsvc.qupath.normalizing import output_names
from stainsvc.qupath.project import Project
from stainsvc.qupath.selecting import Selection, one_entry
from stainsvc.qupath.uris import PathMap, path_in, uri_of
from stainsvc.service.config import load_config
from stainsvc.slides.framing import Framing
from tests.command import json_lines, run
from tests.qupath.projects import cropped, opened, qupath, rotated, sized, write_project
from tests.scans import real

SLIDE = opened("file:/data/a.svs")


def touched(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def located(file, *maps):
    project = Project.load(file)
    locator = Locator(project, [PathMap.parse(text) for text in maps])
    return locator, [locator.image(entry) for entry in project.entries]


@pytest.mark.parametrize(
    ("uri", "desktop", "back"),
    [
        ("file:/Z:/Slides/a%20b/x%23%C2%B5.svs", "z:\\slides\\", "file:/z:/slides/out%20put/r.tif"),
        ("file:///Z:/a%20b/x%23µ.svs", "Z:", "file:/Z:/out%20put/r.tif"),
        ("file:////host/share/a%20b/x%23µ.svs", r"\\host\share", "file:////host/share/out%20put/r.tif"),
        ("file://HOST/share/a%20b/x%23µ.svs", "//host/share", "file:////host/share/out%20put/r.tif"),
        ("file:/Volumes/lab/a%20b/x%23µ.svs", "/Volumes/lab", "file:/Volumes/lab/out%20put/r.tif"),
    ],
)
def test_path_maps_lead_here_and_back(tmp_path, uri, desktop, back):
    slide = touched(tmp_path / "a b" / "x#µ.svs")
    others = [f"Y:={tmp_path}", f"/Volumes/la={tmp_path}"]
    locator, (image,) = located(write_project(tmp_path / "p", {"x": opened(uri)}), *others, f"{desktop}={tmp_path}")
    assert (image.path, image.problem) == (slide, None)
    assert locator.desktop_uri(tmp_path / "out put" / "r.tif", image.entry) == back
    assert locator.desktop_uri(tmp_path.parent / "r.tif", image.entry) is None


def test_a_project_of_this_machine_keeps_its_paths_whatever_is_mapped(tmp_path):
    slide = touched(tmp_path / "é.svs")
    file = write_project(tmp_path, {"x": opened(slide.with_name(unicodedata.normalize("NFD", slide.name)))})
    locator, (image,) = located(file, f"Z:={tmp_path}", f"/Volumes/lab={tmp_path}")
    assert image.path.samefile(slide)
    assert locator.desktop_uri(tmp_path / "r.tif", image.entry) is None


@given(st.sampled_from(["C:/", "//host/share/", "/"]), st.text(st.characters(codec="utf-8", exclude_characters="/\\")))
def test_any_name_survives_a_uri(root, name):
    path = (PurePosixPath if root == "/" else PureWindowsPath)(f"{root}a{name}b")
    assert path_in(uri_of(path)) == path
    assert not set(uri_of(path)) & set(' "<>[]{}|^`#?\\')


@pytest.mark.parametrize("old", ["file:/C:/Users/me/Study", "file:/home/me/study"])
def test_a_moved_project_is_followed_unless_the_old_place_is_still_there(tmp_path, old):
    beside, inside, staying = (touched(tmp_path / name) for name in ("images/a.svs", "qupath/b.svs", "c.svs"))
    uris = [f"{old}/images/a.svs", f"{old}/qupath/b.svs", staying, "file:/D:/Users/me/Study/images/a.svs"]
    file = write_project(tmp_path / "qupath", dict(enumerate(map(opened, uris))), uri=f"{old}/qupath/project.qpproj")
    assert [image.path for image in located(file.parent)[1]] == [beside, inside, staying, None]


@pytest.mark.parametrize(
    ("builder", "reason"),
    [
        (rotated({"builderType": "flipped", "builder": SLIDE}, 90), "transform 'flipped'"),
        ({"builderType": "sparse", "manager": {}}, "transform 'sparse'"),
        (opened("https://omero.example/1"), "not a file"),
        (opened("file:/a.svs", "--dims", "xyzct"), "--dims"),
        (opened("file:/a.svs", "--series", "2", provider=BIO_FORMATS), "series 2"),
        (opened("file:/a.scn", provider=BIO_FORMATS), "does not record its size"),
        (opened("file:/a.vsi"), "Olympus"),
        (opened("file:/a.tif", metadata=sized(9, 9, sizeZ=3)), "3 planes"),
        (opened("file:/a.tif", metadata=sized(9, 9, isRGB=False, pixelType="UINT16")), "not 8-bit RGB"),
        (rotated(SLIDE, 45), "not understood"),
        (None, "not understood"),
    ],
)
def test_what_cannot_be_reproduced_has_a_reason(builder, reason):
    assert reason in interpret(builder).problem


def test_the_outermost_pixel_size_counts_and_turns_with_the_image():
    inner = opened("file:/a.zarr/OME/METADATA.ome.xml", provider=BIO_FORMATS, metadata=sized(30, 20, (1, 2)))
    shown = interpret(rotated(inner, 90))
    assert shown.file == PurePosixPath("/a.zarr")
    assert shown.framing == Framing(series=0, bounds=False, steps=(90,), size=(30, 20), pixel_size=(2, 1))
    assert interpret(opened("file:/old.zarr/a.svs")).file == PurePosixPath("/old.zarr/a.svs")
    framing = interpret(rotated(SLIDE, 270) | {"metadata": sized(20, 30, (3, 4))}).framing
    assert (framing.size, framing.pixel_size) == ((30, 20), (3, 4))


def test_every_sample_project_is_read():
    projects = {path.name.removesuffix(".qpproj"): Project.load(path) for path in real("qupath/projects").iterdir()}
    assert not any("not understood" in (e.shown.problem or "") for p in projects.values() for e in p.entries)
    for name in ("generated-0.6.0", "generated-0.7.0"):
        assert [entry.shown.problem is None for entry in projects[name].entries] == [True] * 3 + [False] * 4
        assert projects[name].entries[1].shown.framing.steps == ((100, 200, 500, 400),)
    turned = projects["0.3.0-windows-rotated"].entries[0].shown
    assert turned.file == PureWindowsPath(r"G:\dir1 (x)\dir2\slide01.svs")
    assert (turned.framing.size, turned.framing.steps) == ((45816, 45618), (90,))
    for name, project in projects.items():
        assert (project.output_format(None, "/out") is Format.ZARR) == ("0.6" in name or "0.7" in name)


def test_entries_get_names_of_their_own_unless_they_show_the_same(tmp_path):
    builders = [SLIDE, SLIDE, rotated(cropped(SLIDE, 1, 2, 3, 4), 90), opened("file:/other/A.ome.tif")]
    project = Project.load(write_project(tmp_path, dict(enumerate(builders))))
    assert [*map(str, output_names(project.entries).values())] == ["a", "a", "a-crop1_2_3x4-rot90", "A-id4"]


def test_a_name_stays_taken_by_the_result_of_a_removed_image(tmp_path):
    builders = {"result": opened("file:/out/a.ome.zarr"), "namesake": SLIDE, "odd": opened("file:/b.zarr.svs")}
    project = Project.load(write_project(tmp_path, builders, metadata={"result": {"stainsvc.source": "9"}}))
    assert [*map(str, output_names(project.entries).values())] == ["a-id2", "b_zarr"]


def test_selecting(tmp_path):
    metadata = {"B [2].svs": {"stain": "HE", "lab": "north"}, "c.svs": {"stain": "HE"}}
    project = Project.load(
        write_project(tmp_path, dict.fromkeys(["a.svs", "B [2].svs", "c.svs"], SLIDE), "0.6", metadata)
    )

    def ids(**choice):
        return [entry.id for entry in Selection(**choice).pick(project)]

    assert ids() == [1, 2, 3]
    assert ids(names=["b [2]*"], ids=[3]) == [2, 3]
    assert ids(ids=[1, 3], metadata={"stain": "he"}) == [3]
    assert ids(metadata={"stain": "HE", "lab": "n*"}) == [2]
    assert one_entry(project, "3") is one_entry(project, "c.svs")
    for choice in ({"names": ["a"]}, {"ids": [9]}, {"metadata": {"stain": "IHC"}}):
        with pytest.raises(UsageError):
            ids(**choice)


@pytest.mark.parametrize("content", ["", "[]", '{"createTimestamp": 1, "images": [{}]}', "[" * 100_000], ids=range(4))
def test_a_bad_project_is_refused(tmp_path, content):
    (tmp_path / "study.qpproj").write_text(content)
    with pytest.raises(InputError, match=r"study\.qpproj: is "):
        Project.load(tmp_path)


def test_listing_takes_its_maps_from_the_settings(tmp_path):
    slide = touched(tmp_path / "a.svs")
    write_project(tmp_path, {"a": opened("file:/Z:/a.svs"), "b": opened("file:/Z:/b.svs")})
    (tmp_path / "stainsvc.toml").write_text(f"path_maps = [{json.dumps(f'Z:={tmp_path}')}]\nwatch = ['project.qpproj']")
    found, missing = json_lines(run("qupath", "list", tmp_path, "--home", tmp_path, "--json"))
    assert (found["path"], found["problem"]) == (str(slide), None)
    assert r"Z:\b.svs was not found" in missing["problem"]
    config = load_config(home=tmp_path)
    assert (config.watch, config.projects[0].path) == ((), tmp_path / "project.qpproj")


def test_a_wrong_map_says_where_it_led_and_nothing_is_written(tmp_path):
    project = write_project(tmp_path, {"a": opened("file:/S:/slides/a.svs")})
    done = qupath("normalize", project, "-o", tmp_path / "out", "--map", rf"S:\slides={tmp_path / 'slids'}")
    assert done.exit_code == 1
    assert f"not found at {tmp_path / 'slids' / 'a.svs'}" in done.output
    assert not (tmp_path / "out").exists()


def test_a_project_as_an_editor_saves_it_shows_the_same(tmp_path):
    builder = opened("file:/S:/a.svs", metadata=sized("640", 512.0, ("0.25", 25e-2), sizeZ="1"))
    file = write_project(tmp_path, {"Färbung 染色": builder})
    file.write_text(file.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    (entry,) = Project.load(file).entries
    assert (entry.name, entry.shown.problem) == ("Färbung 染色", None)
    assert (entry.shown.framing.size, entry.shown.framing.pixel_size) == ((640, 512), (0.25, 0.25))
