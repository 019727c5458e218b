"""`stainsvc train`, and the commands that make one model from another."""

import numpy as np
import pytest
import safetensors.numpy

from stainsvc.base.errors import OutputError
from stainsvc.methods.model import Model
from stainsvc.training.destination import Destination
from tests.command import json_lines, run
from tests.labs import faulty, folder_of, labs  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def between(labs):
    return "--source", folder_of(labs[0]), "--target", folder_of(labs[1]), "--threads", 1


def test_train_then_distil_then_normalize(between, tmp_path):
    assert "passes the gate" in run("train", "--method", "transport", *between, "-o", "t", cwd=tmp_path).stderr
    distilled = run("model", "distill", "t", *between, "-o", "d", cwd=tmp_path)
    assert "PSNR lost by distilling" in distilled.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d", "d.html", "t", "t.html"]
    used = run("normalize", between[1], "--model", "d", "-o", "out", "--json", cwd=tmp_path)
    assert [line["verdict"] for line in json_lines(used)] == ["pass", "pass"]
    again = run("train", "--method", "transport", *between, "-o", "d", cwd=tmp_path)
    assert (again.returncode, "--overwrite" in again.stderr) == (1, True)
    Destination(tmp_path / "d", overwrite=True).save(Model.load(tmp_path / "t"))
    assert Model.load(tmp_path / "d").method == "transport"


@pytest.mark.usefixtures("faulty")
def test_a_killed_training_finds_its_checkpoint_and_leaves_only_the_model_and_its_page(between, tmp_path):
    out = tmp_path / "models" / "a&b.model"
    command = "train", "--method", "faulty", "--preset", "second", "--set", "dies-once=true", *between, "-o", out
    assert (run(*command).returncode, out.exists()) == (9, False)
    finished = run(*command)
    assert finished.returncode == 0
    assert "fails the gate's check 'glass'" in finished.stderr
    assert "--source-mpp" in finished.stderr
    assert sorted(path.name for path in out.parent.iterdir()) == ["a&b.model", "a&b.model.html"]
    page = out.with_name("a&b.model.html").read_text(encoding="utf-8")
    assert ("fails the gate" in page, page.count("<img"), page.count("<polyline")) == (True, 15, 1)
    assert ("<b>" in page, "a&b" in page, "&lt;b&gt;error" in page) == (False, False, True)


@pytest.mark.usefixtures("faulty")
def test_import(between, tmp_path):
    safetensors.numpy.save_file({"net.matrix": np.eye(3)}, tmp_path / "weights")
    assert run("model", "import", "weights", "--method", "faulty", *between, "-o", "m", cwd=tmp_path).returncode == 0
    assert Model.load(tmp_path / "m").origin.startswith("imported")


def test_nothing_but_a_model_and_its_page_is_ever_replaced(tmp_path):
    (tmp_path / "slide.svs").write_bytes(b"a slide")
    (tmp_path / "notes.html").write_bytes(b"<p>mine")
    for path in (tmp_path / "slide.svs", tmp_path / "notes", tmp_path):
        with pytest.raises(OutputError, match="already exists and is not a model"):
            Destination(path, overwrite=True).check()


def test_one_training_runs_once_at_a_time(tmp_path):
    destination = Destination(tmp_path / "model", overwrite=False)
    with destination.checkpoints("key") as folder:
        with pytest.raises(OutputError, match="in use"), destination.checkpoints("key"):
            pass
        assert folder.is_dir()
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("faulty")
def test_a_trainer_that_raises_gets_one_line(between, tmp_path):
    process = run("train", "--method", "faulty", "--set", "fault=unheard-of", *between, "-o", tmp_path / "model")
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    assert "ValueError" in process.stderr.splitlines()[-1]
