"""However a run ends, nothing half-written has a final name, and a rerun clears up."""

import signal
import sys

import numpy as np
import pytest

from stainsvc.slides.synthetic import write_slide
from tests.command import caught_normalizing, json_lines, run

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture(scope="module")
def large(tmp_path_factory, picture):
    path = tmp_path_factory.mktemp("large") / "large.svs"
    write_slide(path, np.tile(picture, (7, 7, 1)))
    return path


def caught_rendering(slide, out):
    """A run that has written its first chunk."""
    return caught_normalizing(slide, out, 1, ".stainsvc-*/*/0/0/0/0")


def names(folder):
    return {path.name for path in folder.iterdir()} - {"report.html"}


def test_a_killed_run_publishes_nothing_and_the_next_clears_its_leftovers(tmp_path, large):
    with caught_rendering(large, tmp_path) as process:
        process.kill()
    assert names(tmp_path)
    assert all(name.startswith(".stainsvc-") for name in names(tmp_path))
    assert run("normalize", large, "-o", tmp_path).returncode == 0
    assert names(tmp_path) == {"large.ome.zarr", "large.qc.json"}


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_stopped_run_leaves_nothing(tmp_path, large, name):
    with caught_rendering(large, tmp_path) as process:
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 130
    assert names(tmp_path) == set()


@posix_only
def test_a_live_run_survives_another_in_the_same_folder(tmp_path, large, slide):
    out = tmp_path / "out"
    with caught_rendering(large, out) as process:
        process.send_signal(signal.SIGSTOP)
        assert run("normalize", slide, "-o", out).returncode == 0
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert names(out) == {"large.ome.zarr", "large.qc.json", "slide.ome.zarr", "slide.qc.json"}


@posix_only
@pytest.mark.parametrize("format", ["zarr", "tiff", "png"])
def test_a_write_that_runs_out_of_room_fails_clearly_and_leaves_nothing(tmp_path, slide, format):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    process = run("normalize", slide, "-o", tmp_path / "out", "--format", format, "--json", preexec_fn=limit_file_size)
    assert process.returncode == 1
    assert "free space" in json_lines(process)[0]["error"]
    assert names(tmp_path / "out") == set()
