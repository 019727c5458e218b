"""A template, QC report, project, GeoJSON or settings file with one thing changed works, or is refused."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import stainsvc
from stainsvc.slides.synthetic import write_slide
from tests.fuzzing import mutations, uses
from tests.qupath.projects import cropped, opened, qupath, rotated, sized, write_project

CASES = 15


@pytest.fixture
def image(folder):
    Image.fromarray(uses.picture()).save(folder / "a.png")
    return folder / "a.png"


def test_templates(campaign, image):
    stainsvc.Template.create([image], force=True).save(file := image.with_name("a.template"))
    assert campaign.faults(uses.template, file, mutations.in_fields, CASES) == []
    assert campaign.faults(uses.template, file, mutations.in_bytes, CASES) == []


def test_qc_reports(campaign, folder, image):
    result = stainsvc.normalize(shutil.move(image, folder.parent), folder, "reinhard")
    assert campaign.faults(uses.report, result.report, mutations.in_json, CASES) == []


def test_geojson(campaign, image):
    def feature(label, kind, coordinates):
        properties = {"objectType": "annotation", "classification": label}
        return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}

    outer, hole = [[9, 9], [240, 9], [240, 180], [9, 180]], [[50, 50], [80, 50], [80, 80.5]]
    features = [
        feature({"name": "Tumor"}, "Polygon", [outer, hole]),
        feature({"names": ["Stroma", "Positive"]}, "MultiPolygon", [[hole]]),
    ]
    (file := image.with_name("a.geojson")).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert campaign.faults(uses.regions, file, mutations.in_json, CASES) == []


@pytest.fixture
def project(folder):
    write_slide(slide := folder.parent / "a.svs", uses.picture())
    whole = opened(slide, "--series", "0", metadata=sized(256, 192, sizeZ=1, pixelType="UINT8"))
    return write_project(folder, {"a": rotated(cropped(whole, 9, 9, 200, 150), 90)}, metadata={"a": {"stain": "HE"}})


def test_projects(campaign, project):
    assert campaign.faults(uses.project, project, mutations.in_json, CASES) == []


def test_what_is_noted_in_a_project(campaign, project):
    before = project.read_bytes()
    qupath("normalize", project, "-o", project.parents[1] / "out", "--add", "--method", "reinhard")
    project.write_bytes(before)

    def in_a_note(path, chance):
        return mutations.in_json(chance.choice(sorted(path.parent.glob(".stainsvc_qupath/*.json"))), chance)

    assert campaign.faults(uses.notes, project, in_a_note, CASES) == []


def test_settings(campaign, folder):
    example = (Path(__file__).parents[2] / "deploy" / "stainsvc.toml").read_text(encoding="utf-8")
    lines = [line.removeprefix("# ") if " = " in line else line for line in example.splitlines()]
    (file := folder / "stainsvc.toml").write_text("\n".join(lines), encoding="utf-8")
    assert campaign.faults(uses.settings, file, mutations.in_text, CASES) == []
