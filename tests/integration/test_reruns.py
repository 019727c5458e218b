"""What happens when something is already in the output folder."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image

import stainsvc
from stainsvc.base.errors import InputError, OutputError
from stainsvc.pipeline.batch import Batch
from stainsvc.pipeline.job import Job
from stainsvc.slides.sources import find_sources
from stainsvc.slides.synthetic import write_slide
from tests.scans import LAB_A, scan


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("format", ["zarr", "tiff", "png"])
def test_the_same_request_is_skipped_even_for_a_touched_source(slide, out, format):
    first = stainsvc.normalize(slide, out, format=format)
    before = snapshot(out)
    os.utime(slide, (1, 1))
    again = stainsvc.normalize(slide, out, format=format, options={"max_gain": "3"}, threads=1)
    assert (again.skipped, again.output, again.verdict) == (True, first.output, "pass")
    assert snapshot(out) == before


@pytest.mark.parametrize("change", [{"method": "reinhard"}, {"options": {"max_gain": 2}}, {"target_mpp": 1}])
def test_another_recipe_is_refused_until_told_to_overwrite(slide, out, change):
    stainsvc.normalize(slide, out)
    before = snapshot(out)
    with pytest.raises(OutputError, match=f"other {next(iter(change))}.*--overwrite"):
        stainsvc.normalize(slide, out, **change)
    assert snapshot(out) == before
    assert not stainsvc.normalize(slide, out, overwrite=True, **change).skipped
    assert stainsvc.normalize(slide, out, **change).skipped


def test_a_source_that_differs_by_one_byte_is_not_taken_for_done(slide, out):
    stainsvc.normalize(slide, out)
    content = bytearray(slide.read_bytes())
    content[len(content) // 2] ^= 1
    slide.write_bytes(content)
    with pytest.raises(OutputError, match="earlier state"):
        stainsvc.normalize(slide, out)


@pytest.mark.parametrize(
    ("name", "format"), [("slide.tif", "tiff"), ("slide.ome.zarr", "zarr"), ("slide.qc.json", "zarr")]
)
def test_someone_elses_file_is_refused(slide, out, name, format):
    out.mkdir()
    (out / name).write_text("precious")
    with pytest.raises(OutputError, match="already exists"):
        stainsvc.normalize(slide, out, format=format)
    assert {path.name: path.read_text() for path in out.iterdir()} == {name: "precious"}


def test_two_formats_of_one_result_share_a_folder_but_two_methods_do_not(slide, out):
    for skipped in (False, True):
        assert [stainsvc.normalize(slide, out, format=name).skipped for name in ("zarr", "tiff")] == [skipped] * 2
    with pytest.raises(OutputError, match=r"qc\.json"):
        stainsvc.normalize(slide, out, "reinhard", format="png")


def test_the_report_of_another_result_is_replaced_only_when_told_to_overwrite(slide, out):
    other = {"method": "macenko", "format": "tiff"}
    stainsvc.normalize(slide, out)
    stainsvc.normalize(slide, out, overwrite=True, **other)
    before = snapshot(out)
    with pytest.raises(OutputError, match=r"qc\.json: already reports on slide\.tif.*--overwrite"):
        stainsvc.normalize(slide, out)
    assert stainsvc.normalize(slide, out, **other).skipped
    assert snapshot(out) == before
    (out / "slide.tif").unlink()
    assert [stainsvc.normalize(slide, out).skipped for _ in range(2)] == [False, True]


def test_a_report_left_from_before_its_result_was_replaced_is_made_anew(slide, out):
    report = stainsvc.normalize(slide, out).report
    stale = report.read_bytes()
    stainsvc.normalize(slide, out, "macenko", overwrite=True)
    report.write_bytes(stale)
    assert [stainsvc.normalize(slide, out, "macenko").skipped for _ in range(2)] == [False, True]


def test_a_hold_keeps_the_report_of_a_result_in_another_format(slide, section, out):
    write_slide(slide, scan(section * 0, LAB_A))
    stainsvc.normalize(slide, out, force=True)
    before = snapshot(out)
    assert stainsvc.normalize(slide, out, format="tiff").output is None
    assert snapshot(out) == before


@pytest.mark.parametrize("lost", ["report", "output"])
def test_half_of_a_result_is_made_whole(slide, out, lost):
    first = stainsvc.normalize(slide, out)
    first.report.unlink() if lost == "report" else shutil.rmtree(first.output)
    again = stainsvc.normalize(slide, out)
    assert (again.skipped, again.output.is_dir(), again.report.is_file()) == (False, True, True)


def test_a_hold_does_not_destroy_the_earlier_result(slide, section, out):
    stainsvc.normalize(slide, out)
    before = snapshot(out)
    write_slide(slide, scan(section * 0, LAB_A))
    result = stainsvc.normalize(slide, out, overwrite=True)
    assert (result.verdict, result.output) == ("hold", None)
    assert snapshot(out) == before


def test_a_source_is_never_replaced_not_even_through_a_link(tmp_path, picture, out):
    Image.fromarray(picture[:300]).save(tmp_path / "patch.png")
    out.mkdir()
    os.link(tmp_path / "patch.png", out / "patch.png")
    before = snapshot(tmp_path)
    for folder in (tmp_path, out):
        with pytest.raises(OutputError, match="source"):
            stainsvc.normalize(tmp_path / "patch.png", folder, overwrite=True)
    assert snapshot(tmp_path) == before


def test_a_source_that_changes_during_the_run_is_not_published(slide, out):
    batch = Batch.plan(Job.create(None, None, None, {}), find_sources([slide]), out)
    (result,) = batch.run(lambda pixels: os.utime(slide, (1, 1)))
    assert isinstance(result.error, InputError)
    assert list(out.iterdir()) == []


def test_of_two_runs_of_one_slide_the_first_to_finish_wins(slide, out):
    late = Batch.plan(Job.create(None, None, None, {}), find_sources([slide]), out)
    stainsvc.normalize(slide, out)
    before = snapshot(out)
    assert [result.skipped for result in late.run()] == [True]
    assert snapshot(out) == before


@pytest.mark.parametrize("format", ["zarr", "tiff"])
def test_a_batch_that_cannot_fit_on_the_disk_is_refused(slide, out, monkeypatch, format):
    monkeypatch.setattr(Batch, "free_bytes", lambda batch: 1000)
    with pytest.raises(OutputError, match="1 kB of disk space") as refusal:
        stainsvc.normalize(slide, out, format=format)
    assert ("--format tiff" in str(refusal.value)) == (format == "zarr")


@pytest.mark.parametrize("format", ["zarr", "tiff", "png"])
def test_the_expected_size_is_within_a_factor_of_two(tmp_path, picture, out, format):
    write_slide(tmp_path / "slide.svs", np.tile(picture, (2, 2, 1)))
    batch = Batch.plan(
        Job.create("macenko", None, None, {"format": format}), find_sources([tmp_path / "slide.svs"]), out
    )
    list(batch.run())
    assert 0.5 < batch.expected_bytes / sum(len(content) for _, content in snapshot(out).values()) < 2
