"""`stainsvc augment`, here and on a service."""

import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import stainsvc
from stainsvc.base.errors import UsageError
from stainsvc.cli.app import app
from stainsvc.slides.synthetic import write_slide
from tests.scans import difference, read_zarr
from tests.service.serving import api_on_a_thread
from tests.service.site import Site


def augment(*arguments):
    result = CliRunner().invoke(app, ["augment", *map(str, arguments), "--json"], catch_exceptions=False)
    return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def images(tmp_path, picture):
    """Two copies of a patch but for one pixel's worth of shift, and a blank one."""
    (tmp_path / "in" / "sub").mkdir(parents=True)
    for name, rgb in {
        "a": picture[500:600, 600:700],
        "sub/b": picture[501:601, 600:700],
        "c": picture[:40, :40],
    }.items():
        Image.fromarray(rgb).save(tmp_path / "in" / f"{name}.png")
    return tmp_path / "in"


def test_variants_differ_by_number_input_and_seed_and_are_never_held(images, tmp_path):
    asked = images, "--augmenter", "rgb", "--preset", "strong", "--count", 2, "-o"
    status, lines = augment(*asked, tmp_path / "out")
    assert (status, {line["verdict"] for line in lines}) == (0, {"pass"})
    names = [f"{name}_rgb_strong_{number}" for number in (1, 2) for name in ("a", "c", "sub/b")]
    assert [line["output"] for line in lines] == [str(tmp_path / "out" / f"{name}.png") for name in names]
    reports = [json.loads((tmp_path / "out" / f"{name}.qc.json").read_text()) for name in names]
    assert len({tuple(report["transform"]["gains"]) for report in reports}) == 6
    with Image.open(images / "a.png") as source, Image.open(lines[0]["output"]) as variant:
        levels = np.asarray(source) * np.array(reports[0]["transform"]["gains"]) + reports[0]["transform"]["shifts"]
        assert difference(variant, levels.clip(0, 255)).max() <= 0.5
    assert augment(*asked, tmp_path / "out")[0] == 0
    status, lines = augment(*asked, tmp_path / "out", "--seed", 1)
    assert status == 1
    assert "from another recipe" in lines[0]["error"]


def test_the_sheet_has_a_row_for_each_strength_and_they_grow(images, tmp_path):
    assert augment(images / "a.png", "--augmenter", "macenko", "--count", 0, "-o", tmp_path / "out") == (0, [])
    with Image.open(tmp_path / "out" / "contact-sheet-macenko.png") as sheet:
        cells = np.asarray(sheet)[:-8, 8:].reshape(3, 130, 8, 108, 3)[:, 30:, :, :100]
    light, medium, strong = difference(cells[:, :, 1:], cells[:, :, :1]).mean(axis=(1, 2, 3, 4))
    assert 1 < light < medium < strong


def test_templates_are_read_here_but_never_named_in_a_job(images, tmp_path, picture):
    template = stainsvc.Template.create([picture[300:700, 400:800]])
    template.save(tmp_path / "lab")
    asked = images / "a.png", "--augmenter", "labs", "--set", f"templates={tmp_path / 'lab'}", "--count", 1
    assert augment(*asked, "-o", tmp_path / "out")[0] == 0
    recipe = json.loads((tmp_path / "out" / "a_labs_1.qc.json").read_text())["recipe"]
    assert recipe["options"]["options"]["templates"] == [template.digest]
    with pytest.raises(UsageError, match="without --queue"):
        augment(*asked, "--queue")
    for options in ({"augmenter": "labs", "templates": "lab"}, {"augmenter": "randstainna", "images": str(images)}):
        with pytest.raises(UsageError, match=r"read only by|no option 'images'"):
            stainsvc.fit(picture, "augment", options=options)


def test_a_queued_variant_of_a_slide_is_the_local_one(tmp_path, picture):
    site = Site(tmp_path)
    try:
        write_slide(site.slides / "slide.svs", picture[300:700, 350:800])
        asked = site.slides / "slide.svs", "--augmenter", "randstainna", "--set", f"images={site.slides}", "--count", 2
        site.start_workers()
        with api_on_a_thread(site):
            status, queued = augment(*asked, "--queue", "--wait", "--home", site.home)
    finally:
        site.close()
    assert (status, [line["state"] for line in queued]) == (0, ["done", "done"])
    _, local = augment(*asked, "-o", tmp_path / "here")
    for number, line in enumerate(local, 1):
        (output,) = site.out.rglob(f"slide_randstainna_{number}.ome.zarr")
        np.testing.assert_array_equal(read_zarr(output), read_zarr(line["output"]))
    assert difference(*(read_zarr(line["output"]) for line in local)).mean() > 1
