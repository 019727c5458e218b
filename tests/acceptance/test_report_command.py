import csv
import subprocess
import sys

import pytest
from PIL import Image

from stainsvc.slides.synthetic import generate_section
from tests.command import json_lines, run
from tests.scans import IHC, LAB_A, scan


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in")
    section = generate_section((500, 400))
    Image.fromarray(scan(section, LAB_A)).save(folder / "good.png")
    Image.fromarray(scan(section, IHC)).save(folder / "ihc.png")
    (folder / "broken.png").write_bytes(b"not an image")
    return folder


def run_with(patch, *arguments):
    """The command, after a line of Python that makes the page's writer go wrong."""
    code = f"import os\nfrom stainsvc.pipeline import reporting\n{patch}\nfrom stainsvc.cli.app import main\nmain()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120)


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_shards_leave_their_own_pages_and_merge_into_one(inputs, tmp_path):
    for number in (1, 2):
        process = run("normalize", inputs, "-o", tmp_path, "--shard", f"{number}/2", "--json")
        assert f"Report: {tmp_path / f'report-shard-{number}-of-2.html'}" in process.stderr
        assert json_lines(process)
    assert not (tmp_path / "report.html").exists()
    (tmp_path / "other.qc.json").write_text("[]")

    process = run("report", tmp_path)
    assert process.returncode == 0
    assert f"warning: {tmp_path / 'other.qc.json'}: is not a QC report" in process.stderr
    with (tmp_path / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["name"], row["verdict"]) for row in csv.DictReader(file)]
    assert rows == [("broken", "failed"), ("other", "failed"), ("ihc", "hold"), ("good", "pass")]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f"<h3>{name}</h3>" in page for name, _ in rows)


def test_users_own_files_are_kept(inputs, tmp_path):
    for name in ("report.html", "report.csv"):
        (tmp_path / name).write_text("mine")
    for arguments in (["normalize", inputs / "good.png", "-o"], ["report"]):
        process = run(*arguments, tmp_path)
        assert process.returncode == 0
        assert f"warning: {tmp_path / 'report.html'}: was not made by" in process.stderr
        assert f"Report: {tmp_path / 'report-2.html'}" in process.stderr
    assert f"Table: {tmp_path / 'report-2.csv'}" in process.stderr
    assert (tmp_path / "report.html").read_text() == (tmp_path / "report.csv").read_text() == "mine"


def test_page_that_cannot_be_written_costs_one_line_and_no_result(inputs, tmp_path):
    patch = "reporting.write_page = lambda *_: os.close(-1)"
    process = run_with(patch, "normalize", inputs / "good.png", "-o", tmp_path)
    assert process.returncode == 0
    assert process.stderr.splitlines()[-1].startswith(f"warning: {tmp_path / 'report.html'}: no report page")
    assert names_in(tmp_path) == {"good.png", "good.qc.json"}


def test_rerun_clears_what_a_run_killed_while_writing_its_page_left(inputs, tmp_path):
    arguments = "normalize", inputs / "good.png", "-o", tmp_path
    assert run_with("reporting.write_page = lambda *_: os._exit(9)", *arguments).returncode == 9
    assert names_in(tmp_path) > {"good.png", "good.qc.json"}
    assert "report.html" not in names_in(tmp_path)
    assert run(*arguments).returncode == 0
    assert names_in(tmp_path) == {"good.png", "good.qc.json", "report.html"}


@pytest.mark.parametrize(("name", "status", "cause"), [("absent", 2, "is not a folder"), ("", 1, "no QC reports")])
def test_nothing_to_merge_is_one_line_and_writes_nothing(tmp_path, name, status, cause):
    process = run("report", tmp_path / name)
    (line,) = process.stderr.splitlines()
    assert process.returncode == status
    assert cause in line
    assert not names_in(tmp_path)
