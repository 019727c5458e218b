"""A slide is taken only when it is whole."""

import os
import shutil
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import stainsvc
from stainsvc.service.watching.examiner import Examiner
from stainsvc.service.watching.listing import Lister
from stainsvc.service.watching.wholeness import Condition, examine
from stainsvc.slides.sources import find_sources, source_at
from stainsvc.slides.synthetic import write_slide
from tests.make_dicom import write_dicom
from tests.make_vendors import write_mrxs, write_ndpi, write_trestle, write_vms
from tests.make_zarr import write_zarr
from tests.service.site import Site
from tests.service.watched import Watched, rewrite_keeping_times

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs ctime, links or pipes")

WRITERS = {
    "jpeg.svs": write_slide,
    "raw.svs": lambda path, rgb: write_slide(path, rgb, compression=None),
    "tiles.tif": lambda path, rgb: tifffile.imwrite(path, rgb, tile=(240, 240)),
    "planes.tif": lambda path, rgb: tifffile.imwrite(path, np.moveaxis(rgb, 2, 0), photometric="rgb"),
    "a.ndpi": lambda path, rgb: write_ndpi(path, {0: rgb}),
    "raw.dcm": write_dicom,
    "jpeg.dcm": lambda path, rgb: write_dicom(path, rgb, codec="jpeg"),
    **{f"a.{suffix}": lambda path, rgb: Image.fromarray(rgb).save(path) for suffix in ("png", "jpg", "bmp")},
}
ALL_TILES = [(row, column) for row in range(4) for column in range(8)]


@pytest.fixture
def site(tmp_path):
    """SQL plays no part here."""
    site = Site(tmp_path)
    yield site
    site.close()


@pytest.fixture
def watched(site):
    return Watched(site)


@pytest.fixture
def rgb(picture):
    return np.ascontiguousarray(picture[400:656, 400:912])


@pytest.mark.parametrize("name", WRITERS)
def test_paused_and_preallocated_copies_wait(watched, tmp_path, rgb, name):
    WRITERS[name](tmp_path / name, rgb)
    whole = (tmp_path / name).read_bytes()
    half = len(whole) // 2
    unfinished = [b"", whole[:2], whole[:half], bytes(len(whole)), whole[:half].ljust(len(whole), b"\0")]
    unfinished.append(whole[: half // 2] + bytes(half) + whole[half // 2 + half :])  # copied from both ends
    for number, content in enumerate(unfinished):
        (watched.path / name).write_bytes(content)
        os.utime(watched.path / name, (number, number))
        assert watched.settle(500) == [], number
        assert watched.status.waiting == 1
    (watched.path / name).write_bytes(whole)
    assert watched.settle() == ["queued"]


@pytest.mark.parametrize("time", [0, 4e9])
def test_timestamps_prove_nothing(watched, rgb, time):
    write_slide(watched.path / "a.svs", rgb)
    os.utime(watched.path / "a.svs", (time, time))
    assert watched.settle(4) == []
    assert watched.settle(1) == ["queued"]


@posix_only
def test_a_writer_that_keeps_size_and_time_is_noticed(watched, rgb):
    write_slide(path := watched.path / "a.svs", rgb)
    watched.scan()
    rewrite_keeping_times(path, path.read_bytes())
    watched.scan(after=5)
    assert watched.jobs == []


@pytest.mark.parametrize("last", ["a.mrxs", "a/Slidedat.ini", "a/Index.dat", "a/Data0001.dat"])
def test_a_mirax_slide_waits_for_each_part(watched, rgb, last):
    write_mrxs(watched.path / "a.mrxs", rgb, ALL_TILES)
    content = (part := watched.path / last).read_bytes()
    part.unlink()
    assert watched.settle(500) == []
    if last != "a.mrxs":  # which is only a thumbnail
        part.write_bytes(content[: len(content) // 2])
        assert watched.settle(500) == []
    part.write_bytes(content)
    assert watched.settle() == ["queued"]


def test_reduced_dicom_levels_wait_for_the_full_one_but_not_for_ever(watched, rgb):
    for case in "ab":
        write_dicom(watched.path / case / "low", rgb[::2, ::2], kind="VOLUME/RESAMPLED")
    assert watched.settle() == []
    write_dicom(watched.path / "a" / "full", rgb)
    watched.give_up()
    assert [(job.slide.path, job.state) for job in sorted(watched.jobs, key=lambda job: job.name)] == [
        ("incoming/a/full", "queued"),
        ("incoming/b/low", "queued"),
    ]


def test_garbage_fails_soon_and_a_stalled_copy_late_and_both_are_tried_again(watched, rgb):
    write_slide(cut := watched.path / "cut.svs", rgb)
    whole = cut.read_bytes()
    cut.write_bytes(whole[:-2000])
    (watched.path / "garbage.svs").write_text("not a slide")
    (watched.path / "other.isyntax").write_text("<DataObject>")
    (watched.path / "notes.txt").write_text("no concern of ours")
    assert watched.settle() == ["failed"] * 2
    assert watched.give_up() == watched.give_up() == ["failed"] * 3
    for job, reason in zip(watched.jobs, ["is damaged, or not", "Philips iSyntax", "truncated"], strict=True):
        assert reason in job.error
    for name in ("cut.svs", "garbage.svs"):
        (watched.path / name).write_bytes(whole)
    assert watched.settle()[3:] == ["queued"] * 2


def test_damage_that_is_to_be_filled_is_queued_once_the_copy_is_given_up(site, rgb):
    watched = Watched(site, fill_damage=True)
    tifffile.imwrite(path := watched.path / "a.tif", rgb, tile=(64, 64))
    path.write_bytes(path.read_bytes()[:-20000])
    assert watched.settle() == []
    assert watched.give_up() == ["queued"]


@pytest.mark.parametrize("output", [".", "results"])
def test_our_own_results_are_never_taken_in(site, tmp_path, rgb, output):
    watched = Watched(site, output=site.slides / "incoming" / output)
    write_slide(tmp_path / "a.svs", rgb)
    for format in ("zarr", "tiff", "png"):
        made = stainsvc.normalize(tmp_path / "a.svs", watched.path / output / format, format=format, force=True).output
        (shutil.copytree if made.is_dir() else shutil.copy)(made, watched.path / f"renamed{made.suffix}")
    assert watched.give_up() == []
    assert watched.status.waiting == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not Unicode")
def test_links_out_of_the_roots_and_bad_names_fail_without_stopping_the_scan(watched, tmp_path, rgb):
    (tmp_path / "private").mkdir()
    for path in (tmp_path / "private/a.svs", watched.path / os.fsdecode(b"c\xff.svs"), watched.path / "good.svs"):
        write_slide(path, rgb)
    (watched.path / "a.svs").symlink_to(tmp_path / "private/a.svs")
    (watched.path / "b").symlink_to(tmp_path / "private")
    (watched.path / "same.svs").symlink_to("good.svs")
    (watched.path / "up").symlink_to("..")
    (watched.path / "loop.svs").symlink_to("loop.svs")
    os.mkfifo(watched.path / "pipe.svs")
    watched.give_up()
    watched.restart()
    watched.give_up()
    errors = {job.name: job.error for job in watched.jobs}
    assert sorted(job.name for job in watched.jobs) == ["a", "b", "c\\udcff", "good", "loop", "pipe"]
    assert "outside the storage roots" in errors["a"]
    assert "outside the storage roots" in errors["b"]
    assert "not valid Unicode" in errors["c\\udcff"]
    assert "symbolic links" in errors["loop"]
    assert "pipe" in errors["pipe"]
    assert errors["good"] is None


@pytest.fixture
def mixed(watched, rgb):
    folder = watched.path / "deep" / "er"
    write_mrxs(folder / "m.mrxs", rgb, ALL_TILES)
    write_vms(folder / "v.vms", rgb)
    write_trestle(folder / "t.tif", rgb)
    write_zarr(folder / "z.ome.zarr", rgb)
    write_zarr(folder / "store", rgb, version=3)
    for name in ("s.ome.TIF", ".hidden.svs"):
        write_slide(folder / name, rgb)
    for name, series, step in [("1", "1.2", 2), ("2.dcm", "1.2", 1), ("3.dcm", "1.3", 1)]:
        write_dicom(folder / name, rgb[::step, ::step], series=series)
    return find_sources([watched.path])


def test_slides_are_named_and_stamped_as_the_command_would(site, watched, mixed):
    found = Lister(site.service.storage, watched.path, []).list().slides
    assert {slide.path: slide.stamp for slide in found} == {str(source.path): source.stamp() for source in mixed}
    assert watched.settle() == ["queued"] * 8
    assert set(watched.requests) == {str(source.name) for source in mixed}


def test_known_files_are_not_opened_again_and_cost_no_query(site, watched, mixed, monkeypatch):
    watched.settle()
    used = []
    monkeypatch.setattr("io.open", lambda *arguments, **options: used.append(arguments))
    monkeypatch.setattr(site.service.catalog, "_transaction", lambda **options: used.append(options))
    watched.scan()
    monkeypatch.undo()
    assert used == []


def test_a_crash_while_examining_is_that_slides_reason(small):
    class Crashing:
        path = small

        def __reduce__(self):
            return os._exit, (1,)

    examiner = Examiner()
    try:
        assert "crashed" in examiner.examine(Crashing()).reason
        assert examiner.examine(source_at(small)).condition is Condition.WHOLE
    finally:
        examiner.close()


def test_fluorescence_is_not_taken_for_an_unfinished_copy(tmp_path):
    red = np.zeros((1024, 1024, 3), np.uint8)
    red[300:600, 300:600, 0] = 200
    tifffile.imwrite(path := tmp_path / "dark.tif", red, tile=(256, 256), compression="zlib")
    path.write_bytes(path.read_bytes() + bytes(4096))  # as a scanner pads
    assert examine(source_at(path)).condition is Condition.WHOLE
