"""Models from their files to published results."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

import stainsvc
from stainsvc.base.errors import InputError, OutputError, StainsvcError, UsageError
from stainsvc.methods.model import Model
from stainsvc.methods.trainer import Run
from stainsvc.qc.pictures import CHANGED
from stainsvc.training.train import Training
from tests.command import json_lines, run
from tests.labs import faulty, labs, section  # noqa: F401
from tests.scans import LAB_A, LAB_B, difference, normalize_picture, read_zarr, scan

# ruff: noqa: F811


@pytest.fixture(scope="module")
def model(labs):
    return Training.create("transport").run(*labs, Run())


def faulty_model(labs, fault):
    return Training.create("faulty", options={"fault": fault}).run(labs[0].only(labs[0].members[:1]), labs[1], Run())


def test_saving_replaces_a_model_and_nothing_else(model, slide, tmp_path):
    model.target.template.save(tmp_path / "lab.template")
    for path in (slide, tmp_path / "lab.template"):
        before = path.read_bytes()
        with pytest.raises(OutputError, match="is not a model"):
            model.save(path)
        assert path.read_bytes() == before
    (tmp_path / "a.model").touch()
    for origin in ("first", "second"):
        model.model_copy(update={"origin": origin}).save(tmp_path / "a.model")
    assert Model.load(tmp_path / "a.model").origin == "second"


def test_inspect_shows_a_model_and_says_what_is_wrong_with_a_damaged_one(model, tmp_path):
    model.save(file := tmp_path / "a-to-b")
    (damaged := tmp_path / "cut.model").write_bytes(file.read_bytes()[:-9])
    facts, failure = json_lines(run("inspect", file, damaged, "--json"))
    assert (facts["format"], facts["method"], facts["digest"]) == ("model", "transport", model.digest)
    assert "is not a model, or is a damaged one" in failure["error"]
    assert f"passed: {model.gate[0].meaning}" in run("inspect", file).stdout


def test_a_result_records_its_model_and_is_reused_for_that_model_only(model, slide, picture, tmp_path):
    model.save(tmp_path / "a-to-b.model")
    result = stainsvc.normalize(slide, tmp_path / "out", model=tmp_path / "a-to-b.model", threads=1)
    recipe = json.loads(result.report.read_bytes())["recipe"]
    assert (result.verdict, recipe["method"], recipe["model"]) == ("pass", "transport", model.digest)
    assert np.array_equal(read_zarr(result.output), stainsvc.fit(slide, model=model)(picture))
    assert stainsvc.normalize(slide, tmp_path / "out", model=model).skipped
    other = Model(**model.model_dump() | {"weights": {"matrix": model.weights["matrix"] * 1.01}})
    with pytest.raises(StainsvcError, match="overwrite"):
        stainsvc.normalize(slide, tmp_path / "out", model=other)


def test_another_labs_slide_is_flagged_and_blank_glass_becomes_the_targets(model, tmp_path):
    assert normalize_picture(tmp_path, scan(section(8), LAB_A), "own", model=model)[1]["codes"] == []
    assert "unlike_source_lab" in normalize_picture(tmp_path, scan(section(8), LAB_B), "other", model=model)[1]["codes"]
    result, _ = normalize_picture(tmp_path, scan(0 * section(8), LAB_A), "blank", model=model)
    assert difference(np.mean(Image.open(result.output), axis=(0, 1)), LAB_B["glass"]).max() < 1


def test_damaged_foreign_and_incomplete_models_are_refused(model):
    content = model.to_bytes()
    for bad, message in [(content[:-1] + bytes([content[-1] ^ 1]), "damaged"), (b"PK\x03\x04", "not a model")]:
        with pytest.raises(InputError, match=message):
            Model.from_bytes(bad, "file")
    with pytest.raises(StainsvcError, match="lacks the weights 'matrix'"):
        stainsvc.fit(scan(section(8), LAB_A), model=Model(**model.model_dump() | {"weights": {"matrix": np.eye(2)}}))
    with pytest.raises(UsageError, match="not 'calibration'"):
        stainsvc.fit(scan(section(8), LAB_A), "calibration", model=model)


@pytest.mark.usefixtures("faulty")
def test_a_model_of_texture_holds_another_pixel_size_and_one_that_failed_its_gate_is_reviewed(labs, tmp_path):
    model, rgb = faulty_model(labs, "invents"), scan(section(8), LAB_A)
    for name, pixel_size, verdict, codes in [
        ("same", 0.46, "review", ["model_failed_gate"]),
        ("unknown", None, "review", ["model_pixel_size", "model_failed_gate"]),
        ("finer", 0.25, "hold", ["model_pixel_size", "model_failed_gate"]),
    ]:
        result, report = normalize_picture(tmp_path, rgb, name, model=model, source_mpp=pixel_size)
        assert (result.verdict, report["codes"], result.output is None) == (verdict, codes, verdict == "hold")


@pytest.mark.usefixtures("faulty")
def test_structure_that_is_lost_in_one_tile_is_found_and_shown(labs, picture, tmp_path):
    rgb = picture.copy()
    rgb[600:604, 600:604] = 0
    result, report = normalize_picture(tmp_path, rgb, model=faulty_model(labs, "erases"), source_mpp=0.5)
    assert (report["codes"], result.output) == (["structure_changed"], None)
    assert report["changed"] == [[x, y, 128, 128] for x in (512, 640) for y in (512, 640)]
    assert "x=512, y=512" in result.reasons[0]
    marks = np.array(Image.open(io.BytesIO(base64.b64decode(report["pictures"]["marks"]))))
    places = np.argwhere(marks == CHANGED) * rgb.shape[1] / marks.shape[1]
    assert difference([places.min(axis=0), places.max(axis=0)], [[512], [768]]).max() < 8


@pytest.mark.usefixtures("faulty")
def test_a_model_of_texture_from_plain_images_is_not_silently_used_at_a_known_pixel_size(labs, tmp_path):
    model = faulty_model(labs, "erases").model_copy(update={"pixel_size": None})
    rgb = scan(section(8), LAB_A)
    for name, pixel_size in [("plain", None), ("known", 0.5)]:
        _, report = normalize_picture(tmp_path, rgb, name, model=model, source_mpp=pixel_size)
        assert ("model_pixel_size" in report["codes"]) == bool(pixel_size)
