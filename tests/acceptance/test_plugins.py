"""A stranger's package, found through real entry points."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import stainsvc
from stainsvc.methods import registry
from stainsvc.slides.synthetic import write_slide
from tests.command import json_lines, run
from tests.scans import all_bytes, read_zarr
from tests.service.serving import start_server
from tests.service.site import Site

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "density-plugin"
GUIDES_CODE = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8"), re.DOTALL)
FAULTY = """
import stainsvc

class Raises(stainsvc.Normalizer):
    def fit(self, sample, template):
        raise ArithmeticError("singular\\nmatrix")

class Unfinished(stainsvc.Normalizer):
    pass

class Careless(stainsvc.Trainer):
    gain: str = "1"

    def train(self, source, target, run):
        return self.gain and stainsvc.Learned({"gains": [float(self.gain)]})

class Fitless(stainsvc.ModelNormalizer):
    trainer = Careless

    def fit(self, sample, model):
        pass
"""
ENTRY_POINTS = """
[stainsvc.normalizers]
sharper = tiled:Sharper
gains = trained:LabGains
raises = faulty:Raises
fitless = faulty:Fitless
unfinished = faulty:Unfinished
missing = not_installed:Method
exits = exits:Method
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a process that has the example package, the guide's other methods, and some broken ones."""
    folder = tmp_path_factory.mktemp("plugins")
    site, copy = folder / "site", shutil.copytree(EXAMPLE, folder / "example")  # building writes beside the source
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, copy], check=True)
    metadata = site / "stranger-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: stranger\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    for name, source in {
        "tiled": GUIDES_CODE[1],
        "trained": GUIDES_CODE[2],
        "faulty": FAULTY,
        "exits": "raise SystemExit('no licence')",
    }.items():
        (site / f"{name}.py").write_text(source)
    return {"PYTHONPATH": str(site)}


def test_broken_plugins_are_listed_with_their_reasons_beside_the_working_ones(installed):
    plugins = {line["name"]: line for line in json_lines(run("plugins", "--json", env=installed))}
    assert {name for name, plugin in plugins.items() if plugin["error"]} == {"missing", "exits", "unfinished"}
    assert "not_installed" in plugins["missing"]["error"]
    assert plugins["density"]["package"] == "stainsvc-density 1.0"
    for name in ("macenko", "vahadane", "reinhard", "icc", "density"):
        assert plugins[name]["summary"]
        assert all(option["description"] for option in plugins[name]["options"].values())
    assert "FAILED to load: SystemExit: no licence" in run("plugins", env=installed).stdout


def test_a_name_shows_one_plugins_options(installed):
    shown = run("plugins", "gains", env=installed).stdout
    assert "percentile=75  [number, from 50 up to 100]" in shown
    assert "density (" not in shown
    assert run("plugins", "none").returncode == 2


def test_the_example_normalizes_a_slide(tmp_path, slide, picture, installed):
    process = run("normalize", slide, "-o", tmp_path, "--method", "density", "--set", "strength=0", env=installed)
    assert process.returncode == 0
    relit = np.clip(np.maximum(picture, 1) * (245 / np.array([240, 236, 238])), 0, 255)
    np.testing.assert_allclose(read_zarr(tmp_path / "slide.ome.zarr"), relit, atol=0.7)


@pytest.mark.parametrize(("method", "status", "told"), [("raises", 1, "singular matrix"), ("missing", 2, "stranger")])
def test_a_failing_plugin_gets_one_clear_line(tmp_path, slide, installed, method, status, told):
    process = run("normalize", slide, "-o", tmp_path / "out", "--method", method, env=installed)
    assert process.returncode == status
    assert told in process.stderr
    assert not list(tmp_path.glob("out/slide*"))


def test_so_does_one_that_fails_at_a_shared_fit(tmp_path, slide, installed):
    process = run("normalize", slide, "-o", tmp_path / "out", "--method", "raises", "--shared-fit", env=installed)
    assert process.returncode == 1
    assert "The shared fit: method 'raises' failed" in process.stderr


@pytest.mark.parametrize(
    ("gain", "told"), [("", "must return a Learned"), ("nan", "not finite"), ("1", "must fit a transform")]
)
def test_a_trainer_that_breaks_the_contract_is_told_how(slide, installed, monkeypatch, request, gain, told):
    monkeypatch.syspath_prepend(installed["PYTHONPATH"])
    registry._entries.cache_clear()
    request.addfinalizer(registry._entries.cache_clear)
    with pytest.raises(stainsvc.StainsvcError, match=told):
        stainsvc.train("fitless", slide, slide, options={"gain": gain})


def test_the_example_gives_the_same_bytes_through_the_queue(tmp_path, picture, installed, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", installed["PYTHONPATH"])
    with closing(Site(tmp_path)) as site:
        slide, options = site.slides / "slide.svs", ("--method", "density", "--set", "strength=0.5")
        write_slide(slide, picture[300:900, 350:1000])
        start_server(site)
        (job,) = json_lines(run("submit", slide, *options, "--wait", "--json", "--home", site.home))
    assert (job["state"], job["verdict"]) == ("done", "pass")
    assert run("normalize", slide, "-o", tmp_path / "local", *options).returncode == 0
    assert all_bytes(site.out / "slide.ome.zarr") == all_bytes(tmp_path / "local" / "slide.ome.zarr") != []


def test_the_guide_shows_the_example_and_its_methods_pass_their_own_tests(tmp_path, installed):
    assert GUIDES_CODE[0] == (EXAMPLE / "density_plugin.py").read_text(encoding="utf-8")
    shutil.copy(EXAMPLE / "test_density.py", tmp_path)
    (tmp_path / "test_guide.py").write_text(GUIDES_CODE[3])
    command = [sys.executable, "-m", "pytest", "-v"]
    process = subprocess.run(command, cwd=tmp_path, env=os.environ | installed, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert set(re.findall(r"::(Test\w+)::.* PASSED", process.stdout)) == {"TestDensity", "TestSharper", "TestGains"}
