"""What a user does with each kind of file. The seed varies the options."""

import json
from contextlib import suppress
from functools import cache

from typer.testing import CliRunner

import stainsvc
from stainsvc.base.errors import StainsvcError
from stainsvc.cli.app import app
from stainsvc.color.transform import Transform
from stainsvc.methods.registry import find_method
from stainsvc.pipeline.inspection import inspect_source
from stainsvc.pipeline.reporting import merge_runs
from stainsvc.service.config import load_config
from stainsvc.slides.sources import source_at
from stainsvc.slides.synthetic import generate_section
from tests.scans import LAB_A, scan


@cache
def picture():
    return scan(generate_section((256, 192), tissue_share=0.8), LAB_A)


def slide(path, seed):
    method, format = ("reinhard", "macenko", "icc")[seed % 3], ("tiff", "zarr")[seed % 2]
    settings = {"format": format, "fill_damage": seed % 5 == 4, "force": seed % 7 == 0, "threads": 1}
    assert stainsvc.normalize(path, path.parent / "out", method, **settings).output or not settings["force"]
    json.dumps(inspect_source(source_at(path)), allow_nan=False)


def template(path, seed):
    method = ("macenko", "vahadane", "reinhard", "histogram", "ruifrok")[seed % 5]
    json.dumps(inspect_source(source_at(path)), allow_nan=False)
    stainsvc.normalize(path.with_name("a.png"), path.parent / "out", method, path, force=True, threads=1)


def model(path, seed):
    rgb = picture()[48:144, 80:176]
    assert stainsvc.fit(rgb, model=path, force=True, device="cpu", threads=1)(rgb).shape == rgb.shape


def transform(path, seed):
    """One is only ever stored inside another file, so its errors name none."""
    find_method(path.stem)  # which loads the plugin
    rgb = picture()[80:112, 112:144]
    with suppress(StainsvcError):
        assert Transform.from_bytes(path.read_bytes()).on("cpu")(rgb).shape == rgb.shape


def report(path, seed):
    """It is merged into a page, and then decides whether its slide is done already."""
    merge_runs(path.parent)
    stainsvc.normalize(path.parents[1] / "a.png", path.parent, "reinhard", threads=1)


def regions(path, seed):
    classes = ({}, {"include": ["Tumor"]}, {"exclude": ["Stroma"]})[seed % 3]
    stainsvc.fit(path.with_name("a.png"), "reinhard", regions=path, force=True, threads=1, **classes)


def project(path, seed):
    _command("qupath", "list", path, "--json")
    _command("qupath", "normalize", path, "-o", path.parent / "out", "--add", "--method", "reinhard", "--threads", 1)


def notes(path, seed):
    _command("qupath", "sync", path, "-o", path.parent)
    _command("qupath", "list", path)


def settings(path, seed):
    load_config(path).model_dump_json()


def _command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "unexpectedly" not in result.output, result.output[result.output.index("unexpectedly") :]
