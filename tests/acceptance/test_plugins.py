"""A stranger's package, found through real entry points."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.command import json_lines, run
from tests.scans import read_zarr

GUIDE = Path(__file__).parents[2] / "docs" / "plugins.md"
FAULTY = """
import stainsvc

class Raises(stainsvc.Normalizer):
    def fit(self, sample, template):
        raise ArithmeticError("singular\\nmatrix")

class Unfinished(stainsvc.Normalizer):
    pass
"""
ENTRY_POINTS = """
[stainsvc.normalizers]
density = density_plugin:MeanDensity
raises = faulty:Raises
unfinished = faulty:Unfinished
missing = not_installed:Method
exits = exits:Method
"""


@pytest.fixture
def installed(tmp_path):
    """The environment of a process that has the guide's example plugin, and some broken ones."""
    metadata = tmp_path / "site" / "stranger-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: stranger\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    example = re.search(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)[1]
    for name, source in {
        "density_plugin": example,
        "faulty": FAULTY,
        "exits": "raise SystemExit('no licence')",
    }.items():
        (tmp_path / "site" / f"{name}.py").write_text(source)
    return {"PYTHONPATH": str(tmp_path / "site")}


def test_broken_plugins_are_listed_with_their_reasons_beside_the_working_ones(installed):
    plugins = {line["name"]: line for line in json_lines(run("plugins", "--json", env=installed))}
    assert {name for name, plugin in plugins.items() if plugin["error"]} == {"missing", "exits", "unfinished"}
    assert "not_installed" in plugins["missing"]["error"]
    assert plugins["density"]["package"] == "stranger 1.0"
    for name in ("macenko", "vahadane", "reinhard", "icc", "density"):
        assert plugins[name]["summary"]
        assert all(option["description"] for option in plugins[name]["options"].values())
    assert "FAILED to load: SystemExit: no licence" in run("plugins", env=installed).stdout


def test_the_guides_plugin_normalizes_a_slide(tmp_path, slide, picture, installed):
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
