import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from stainsvc.slides.file_types import FOREIGN
from stainsvc.slides.sources import find_sources, source_at
from tests.make_zarr import write_zarr
from tests.reading import pattern, read_all, refusal

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"content")


def names(*inputs, **options):
    return [str(source.name) for source in find_sources(map(Path, inputs), **options)]


def test_a_walk_keeps_subfolders_and_drops_litter(tmp_path):
    touch(tmp_path, "b.SVS", "a.ome.tif", "é [1]/x y.v2.PNG", "Thumbs.db", "._b.SVS", "notes.txt", "README")
    touch(tmp_path, "__MACOSX/b.svs", ".hidden/c.svs", "@eaDir/c.jpg", "out/b.tif")
    assert names(tmp_path, skip=tmp_path / "out") == ["a", "b", "é [1]/x y.v2"]


def test_an_awkward_name_opens(tmp_path):
    path = tmp_path / "é [1] 組織.PNG"
    Image.fromarray(pattern()).save(path)
    assert read_all(find_sources([tmp_path])[0])[1].path == path


def test_every_spelling_of_a_path_is_one_slide(tmp_path, monkeypatch):
    touch(tmp_path, "x.svs", "a/notes.txt")
    monkeypatch.chdir(tmp_path)
    assert names("x.svs", "a/../x.svs", tmp_path / "x.svs", ".", "a/..") == ["x"]


def test_a_zarr_folder_is_one_slide_however_it_is_named(tmp_path, monkeypatch):
    store = write_zarr(tmp_path / "in" / "x.ome.zarr", pattern())
    before = source_at(store).fingerprint()
    touch(store, ".DS_Store", "0/._0.0.0")
    assert names(tmp_path) == ["in/x"]
    assert source_at(shutil.copytree(store, tmp_path / "copy")).fingerprint() == before
    monkeypatch.chdir(store)
    assert names(".", "0/..") == ["x"]
    (store / "0" / "0.1.1").write_bytes(b"changed")
    assert source_at(store).fingerprint() != before


@posix_only
def test_links_are_followed_once_and_never_in_circles(tmp_path):
    touch(tmp_path, "in/real/a.svs", "elsewhere/b.svs", "neighbour.svs")
    links = {"in/alias": "in/real", "in/real/loop": "in", "in/up": ".", "in/x": "elsewhere", "in/y": "elsewhere"}
    for link, target in (links | {"elsewhere/again": "elsewhere", "in/c.svs": "in/real/a.svs"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert names(tmp_path / "in") == ["c", "real/a", "x/b"]


@posix_only
@pytest.mark.parametrize(("link", "target"), [("share", "unmounted"), ("a.svs", "gone.svs"), ("a.svs", "a.svs")])
def test_a_broken_link_gets_an_error(tmp_path, link, target):
    (tmp_path / link).symlink_to(target)
    (source,) = find_sources([tmp_path])
    assert refusal(source).startswith(f"{tmp_path / link}: ")


def test_a_folder_that_cannot_be_listed_gets_an_error(tmp_path, monkeypatch):
    touch(tmp_path, "a.svs", "locked/b.svs")

    def guarded(listing):  # since permissions do not bind an administrator
        def guard(path):
            if Path(path).name == "locked":
                raise PermissionError(13, "Permission denied", str(path))
            return listing(path)

        return guard

    monkeypatch.setattr(os, "listdir", guarded(os.listdir))
    monkeypatch.setattr(os, "scandir", guarded(os.scandir))
    _, locked = find_sources([tmp_path])
    assert refusal(locked) == f"{tmp_path / 'locked'}: permission denied. Get read access to it."


@posix_only
@pytest.mark.parametrize("name", ["a.svs", "a.dcm", "a.vms", "a"])
def test_a_pipe_is_refused_without_waiting(tmp_path, name):
    os.mkfifo(tmp_path / name)
    assert "pipe or device" in refusal(tmp_path / name)
    assert len(find_sources([tmp_path])) == 1


@pytest.mark.parametrize("suffix", FOREIGN)
def test_a_foreign_format_is_found_and_named(tmp_path, suffix):
    Image.fromarray(pattern()).save(tmp_path / f"a{suffix.upper()}", "TIFF")  # as a VSI file starts
    (source,) = find_sources([tmp_path])
    name, remedy = FOREIGN[suffix]
    assert refusal(source) == f"{source.path}: is in the {name} format, which is not read. {remedy}"


def test_a_czi_that_openslide_cannot_read_says_how_to_convert_it(tmp_path):
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE".ljust(1024, b"\0"))
    assert "bioformats2raw" in refusal(tmp_path / "a.czi")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.svs", "no such file"),
        ("empty.svs", "is empty"),
        ("text/notes.txt", "not a slide or image"),
        ("slides/a.svs", "not the .svs file"),
        ("text", "holds no slides"),
        ("slides", "where one slide is expected"),
    ],
)
def test_what_is_no_slide_says_why(tmp_path, name, cause):
    touch(tmp_path, "text/notes.txt", "slides/a.svs")
    (tmp_path / "empty.svs").touch()
    assert cause in refusal(tmp_path / name)
