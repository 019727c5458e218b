"""Many small inputs are spread over processes."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
from PIL import Image

from tests.acceptance.test_interruptions import posix_only
from tests.command import caught_normalizing, command_line, json_lines, run

COUNT = 100


@pytest.fixture(scope="module")
def patches(tmp_path_factory, picture):
    folder = tmp_path_factory.mktemp("patches")
    for index in range(COUNT):
        Image.fromarray(picture[200 + index : 296 + index, 300:396]).save(folder / f"{index:03}.png")
    (folder / "050.png").write_bytes((folder / "050.png").read_bytes()[:2000])
    return folder


@contextmanager
def caught_running(patches, out):
    """A run that has published its first patch, and its children."""
    with caught_normalizing(patches, out, 2, "*.png") as process:
        yield process, [child for child in process.children() if "spawn_main" in " ".join(child.cmdline())]


def test_processes_give_the_same_files_and_lines_as_one_thread(tmp_path, patches):
    lines, files = [], []
    for threads in ("1", "2"):
        process = run("normalize", patches, "-o", tmp_path / threads, "--threads", threads, "--json")
        lines.append([(line["input"], line["verdict"], line["error"]) for line in json_lines(process)])
        files.append({path.name: path.read_bytes() for path in (tmp_path / threads).glob("*.png")})
    assert lines[0] == lines[1]
    assert files[0] == files[1]
    assert len(files[0]) == COUNT - 1


@posix_only
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_no_process_outlives_the_command(tmp_path, patches, name):
    with caught_running(patches, tmp_path) as (process, children):
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.stderr.read()  # which ends once no process can write to it
    assert len(children) == 2


@posix_only
def test_ctrl_c_while_the_processes_start_is_no_crash(tmp_path, patches):
    command = command_line("normalize", patches, "-o", tmp_path, "--threads", "2")
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while len(process.children()) < 3:  # with the one that tracks semaphores
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        time.sleep(0.03)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        said = process.stderr.read()
        assert process.wait() == 130
    assert "KeyboardInterrupt" not in said
    assert "Traceback" not in said


def test_a_process_that_dies_is_reported_and_a_rerun_completes_the_batch(tmp_path, patches):
    with caught_running(patches, tmp_path) as (process, children):
        children[0].kill()
        said = process.stderr.read()
        assert process.wait() == 1
    assert "099.png: was not finished" in said
    assert "Traceback" not in said
    run("normalize", patches, "-o", tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == len(list(tmp_path.glob("*.qc.json"))) == COUNT - 1
