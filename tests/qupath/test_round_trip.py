"""From a project to results in it, by the local command."""

import json
import shlex
import shutil
import sys

import numpy as np
import pytest

from stainsvc.base.errors import OutputError, UsageError
from stainsvc.color.stains import angle_between
from stainsvc.qupath import adding
from stainsvc.qupath.builders import BIO_FORMATS, OPENSLIDE
from stainsvc.qupath.notes import noted_results
from stainsvc.qupath.project import Project
from stainsvc.slides.slide import open_slide
from tests.command import run
from tests.qupath.projects import (
    geometry_cases,
    marked_slide,
    opened,
    ours_in,
    output_of,
    qupath,
    rotated,
    size_and_landmark,
    sized,
    stored_in,
    write_project,
)
from tests.scans import LAB_A, all_bytes, real


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STAINSVC_HOME", str(tmp_path / "home"))


@pytest.fixture
def project(tmp_path, picture):
    """One image, with objects, and keys that we do not know."""
    builders = {"one": opened(marked_slide(tmp_path / "one.svs", picture))}
    file = write_project(tmp_path / "study", builders, metadata={"one": {"stain": "HE"}}, future={"a": [1e-4, None]})
    stored = stored_in(file)
    stored["images"][0] |= {"tags": ["batch1"], "description": "µ", "novel": 1}
    file.write_text(json.dumps(stored))
    (file.parent / "data" / "1").mkdir(parents=True)
    (file.parent / "data" / "1" / "data.qpdata").write_bytes(b"objects")
    return file


def normalize(project, *options):
    return qupath("normalize", project, "-o", project.parent.parent / "out", "--method", "reinhard", *options)


def test_a_landmark_is_where_qupath_has_it_in_every_geometry(tmp_path, picture):
    cases = geometry_cases(tmp_path / "slides", picture)
    project = write_project(tmp_path / "study", {name: builder for name, (builder, *_) in cases.items()})
    assert normalize(project, "--add", "--force").exit_code == 0
    outputs = {image["imageName"].removesuffix(" (reinhard)"): output_of(image) for image in ours_in(project)}
    found = {name: size_and_landmark(output) for name, output in outputs.items()}
    assert found == {name: (size, landmark) for name, (_, size, landmark) in cases.items()}
    assert outputs["plain"] == outputs["pyramidized"] == tmp_path / "out" / "a slide µ.ome.zarr"
    for name, pixel_size in {"plain": (0.25, 0.26), "turned 90": (0.26, 0.25), "bounds": (0.5, 0.5)}.items():
        with open_slide(outputs[name]) as slide:
            assert slide.pixel_size == pytest.approx(pixel_size)


def test_adding_changes_nothing_else_and_never_repeats(project):
    project.chmod(0o660)
    before, original = stored_in(project), project.read_bytes()
    done = normalize(project, "--add", "--template-from", "one")
    after, (added,) = stored_in(project), ours_in(project)
    assert after == before | {"lastID": added["entryID"], "images": [*before["images"], added]}
    assert [backup.read_bytes() for backup in project.parent.glob("*.backup")] == [original]
    assert project.stat().st_mode & 0o777 == 0o660
    assert added["serverBuilder"]["providerClassName"] == BIO_FORMATS
    assert (added["tags"], added["description"]) == (["batch1"], "µ")
    metadata = added["metadata"]
    assert [metadata[key] for key in ("stain", "stainsvc.source", "stainsvc.pending")] == ["HE", "1", "objects"]
    assert metadata["stainsvc.verdict"] in done.stderr
    assert json.loads(metadata["stainsvc.recipe"])["method"] == "reinhard"
    stains = json.loads(metadata["stainsvc.stains"])
    assert angle_between(np.array(stains["Values 1"].split(), float), np.array(LAB_A["stains"][0])) < 5
    assert np.allclose(np.array(stains["Background"].split(), float), LAB_A["glass"], atol=2)
    assert "script" in done.stderr
    assert not (project.parent / "data" / str(added["entryID"])).exists()

    again = normalize(project, "--add", "--template-from", "1", "--json")
    assert (again.exit_code, [json.loads(line)["entry"] for line in again.stdout.splitlines()]) == (0, [1])
    assert "the old recipe" in normalize(project, "--add", "--overwrite").stderr
    assert qupath("sync", project).exit_code == 0
    assert stored_in(project) == after


def test_every_byte_of_the_project_survives(project):
    odd = '{"images": "\\"]}", "lastID": [1.0E-4, 1E400, 0.10000000000000000001, NaN], "\\u003c µ": null}'
    text = json.dumps({"odd": "ODD", **stored_in(project)}, indent=2).replace('"ODD"', odd).replace("\n", "\r\n")
    project.write_bytes(text.encode("utf-8-sig"))
    normalize(project, "--add")
    (added,) = ours_in(project)
    kept, _, rest = text.replace('"lastID": 1,', f'"lastID": {added["entryID"]},').rpartition('\r\n  ],\r\n  "future"')
    assert project.read_bytes().startswith(kept.encode("utf-8-sig") + b",\r\n    {\r\n")
    assert project.read_bytes().endswith(rest.encode())


def test_what_was_removed_in_qupath_stays_away_unless_it_is_named(project):
    window = project.read_bytes()
    normalize(project, "--add")
    stored = stored_in(project)
    project.write_text(json.dumps(stored | {"images": stored["images"][:1]}))
    assert "removed in QuPath" in qupath("sync", project).stderr
    assert not ours_in(project)
    qupath("sync", project, "--id", 1)
    assert len(ours_in(project)) == 1

    # One that was erased does not become one that was removed because another is added meanwhile.
    project.write_bytes(window)
    normalize(project, "--add", "--format", "tiff")
    qupath("sync", project)
    assert [output_of(image).name for image in ours_in(project)] == ["one.tif", "one.ome.zarr"]


def test_sync_follows_a_moved_result_but_never_takes_another_slide_for_it(project, tmp_path, picture):
    before, moved = project.read_bytes(), tmp_path / "moved 100%"
    normalize(project)
    (tmp_path / "out").rename(moved)
    (note,) = (moved / ".stainsvc_qupath").iterdir()
    note.with_name(f"._{note.name}").write_bytes(b"\0\5\26\7")  # as macOS leaves on a share
    qupath("sync", project, "-o", moved)
    assert [output_of(image) for image in ours_in(project)] == [moved / "one.ome.zarr"]

    project.write_bytes(before)
    other = write_project(tmp_path / "other", {"x": opened(marked_slide(tmp_path / "x" / "one.svs", picture[::-1]))})
    assert qupath("normalize", other, "-o", moved, "--method", "reinhard", "--overwrite", "--force").exit_code == 0
    shutil.rmtree(moved / ".stainsvc_qupath")
    qupath("sync", project)
    assert project.read_bytes() == before


def test_overwriting_spares_the_images_that_were_not_chosen(tmp_path, picture):
    files = [marked_slide(tmp_path / "a.zarr files" / name, picture) for name in ("a.svs", "a.tif")]
    project, before = write_project(tmp_path, {file.name: opened(file) for file in files}), files[1].read_bytes()
    for options, cause in (([], "would be replaced"), (["--format", "zarr"], "earlier in its path")):
        with pytest.raises(UsageError, match=cause):
            qupath("normalize", project, "-o", files[0].parent, "--id", 1, "--overwrite", *options)
    assert files[1].read_bytes() == before


def test_without_add_the_project_is_untouched_until_sync(project, tmp_path):
    before = all_bytes(project.parent)
    assert normalize(project).exit_code == 0
    assert all_bytes(project.parent) == before
    qupath("sync", project, "-o", tmp_path / "out", "--copy-objects")
    (added,) = ours_in(project)
    assert (project.parent / "data" / str(added["entryID"]) / "data.qpdata").read_bytes() == b"objects"
    assert added["metadata"]["stainsvc.pending"] == "stains"


def test_what_an_open_window_erased_is_restored_and_no_image_inherits_its_objects(project):
    window = stored_in(project)
    normalize(project, "--add", "--copy-objects")
    (added,) = ours_in(project)
    imported = [window["images"][0] | {"entryID": number} for number in range(2, 5002)]
    project.write_text(json.dumps(window | {"lastID": 5001, "images": [*window["images"], *imported]}))
    assert added["entryID"] > 5001
    qupath("sync", project)
    assert [image | {"randomizedName": 0} for image in ours_in(project)] == [added | {"randomizedName": 0}]

    project.write_text(json.dumps(window | {"lastID": added["entryID"] - 1}))
    qupath("sync", project)
    assert ours_in(project)[0]["entryID"] >= added["entryID"] + adding.ID_GAP

    window["images"][0]["serverBuilder"] = opened("file:/another/image.svs")
    project.write_text(json.dumps(window))
    qupath("sync", project)
    assert not ours_in(project)


def test_adding_gives_way_to_a_save_at_the_last_moment(project, tmp_path, monkeypatch):
    normalize(project)
    loaded, saved, write = Project.load(project), project.read_bytes() + b"\n", adding.write_flushed
    monkeypatch.setattr(adding, "write_flushed", lambda *given: (write(*given), project.write_bytes(saved)))
    with pytest.raises(OutputError, match="changed meanwhile"):
        adding.add_copies(loaded, noted_results(loaded, [tmp_path / "out"]), copy_objects=True)
    assert project.read_bytes() == saved
    assert {path.name for path in project.parent.iterdir()} == {"project.qpproj", "data", ".stainsvc_qupath"}
    assert [path.name for path in (project.parent / "data").iterdir()] == ["1"]


@pytest.mark.skipif(sys.platform == "win32", reason="splits the command as a POSIX shell does")
def test_the_command_that_is_suggested_keeps_the_path_maps(tmp_path, picture):
    marked_slide(tmp_path / "one.svs", picture)
    project = write_project(tmp_path / "Ann's $tudy", {"one": opened("file:/Z:/one.svs")})
    suggested = normalize(project, "--map", f"Z:\\={tmp_path}").stderr.partition("run: stainsvc qupath ")[2]
    qupath(*shlex.split(suggested))
    assert [image["serverBuilder"]["uri"] for image in ours_in(project)] == ["file:/Z:/out/one.ome.zarr"]


def test_an_old_windows_project_gets_tiff_under_its_own_drive_letter(tmp_path, picture):
    marked_slide(tmp_path / "one.svs", picture)
    builders = {
        "one": opened("file:/Z:/one.svs"),
        "replaced": opened("file:/Z:/one.svs", metadata=sized(100, 100)),
        "flipped": {"builderType": "flipped", "builder": opened("file:/Z:/one.svs")},
    }
    project = write_project(tmp_path / "study", builders, "0.5.1")
    done = normalize(project, "--add", "--map", f"Z:={tmp_path}", "--json")
    errors = {line["name"]: line["error"] for line in map(json.loads, done.stdout.splitlines())}
    assert (done.exit_code, errors["one"]) == (1, None)
    assert "'flipped'" in errors["flipped"]
    assert "QuPath has 100 x 100" in errors["replaced"]
    assert [image["serverBuilder"] for image in ours_in(project)] == [
        opened("file:/Z:/out/one.tif", provider=OPENSLIDE)
    ]
    for options in (["--format", "zarr"], ["--target-mpp", "1"], ["--no-crop"], ["--copy-objects"]):
        with pytest.raises(UsageError):
            normalize(project, *options)

    (tmp_path / "out" / "one.tif").rename(tmp_path / "renamed.tif")
    by_hand = write_project(tmp_path / "other", {"result": opened(tmp_path / "renamed.tif")})
    assert "Left out as results of stainsvc: 1" in normalize(by_hand).stderr


def test_a_real_slide_goes_round(tmp_path):
    slide = opened(real("slides/CMU-1-Small-Region.svs"), metadata=sized(2220, 2967))
    project = write_project(tmp_path / "study", {"small": rotated(slide, 90)}, "0.5.1")
    assert normalize(project, "--add").exit_code == 0
    with open_slide(output_of(ours_in(project)[0])) as result:
        assert result.region[2:] == (2967, 2220)


@pytest.mark.parametrize("command", ["normalize", "submit"])
def test_help_offers_nothing_that_a_project_refuses(command):
    text = " ".join(run("qupath", command, "--help").stdout.split())
    assert "but not png" in text
    assert "--target-mpp" not in text
    assert "--no-crop" not in text
