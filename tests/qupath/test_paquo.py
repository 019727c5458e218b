"""Working through an installed QuPath. All but the first test run only where paquo finds one."""

import json
import os
import subprocess
import sys

import pytest

from stainsvc.base.errors import UsageError
from stainsvc.qupath import through_paquo
from stainsvc.qupath.project import Project
from stainsvc.slides.geojson import read_outlines
from tests.qupath.projects import marked_slide, opened, ours_in, qupath, write_project

_DRAW = """
import sys
from paquo.classes import QuPathPathClass
from paquo.images import QuPathImageType
from paquo.projects import QuPathProject
from shapely.geometry import box
with QuPathProject(sys.argv[1], mode="x") as project:
    entry = project.add_image(sys.argv[2], image_type=QuPathImageType.BRIGHTFIELD_H_E)
    entry.hierarchy.add_annotation(roi=box(200, 150, 600, 480), path_class=QuPathPathClass("Tumor"))
"""
_READ = """
import json, sys
from paquo.projects import QuPathProject
data = list(QuPathProject(sys.argv[1], mode="r").java_object.getImageList())[-1].readImageData()
(roi,) = (each.getROI() for each in data.getHierarchy().getAnnotationObjects())
names = [str(data.getImageType().name()), str(data.getColorDeconvolutionStains().getName())]
print("\\n" + json.dumps([*names, roi.getBoundsX(), roi.getBoundsY()]))
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STAINSVC_HOME", str(tmp_path / "home"))


def python(code, *arguments):
    ended = subprocess.run([sys.executable, "-c", code, *map(os.fspath, arguments)], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_without_qupath_nothing_is_started(tmp_path, picture, monkeypatch):
    monkeypatch.setenv("PAQUO_QUPATH_DIR", str(tmp_path))
    project = write_project(tmp_path / "study", {"a": opened(marked_slide(tmp_path / "a.svs", picture))})
    with pytest.raises(UsageError, match="paquo"):
        qupath("normalize", project, "-o", tmp_path / "out", "--add", "--paquo")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def project(tmp_path, picture):
    """Made by QuPath, with one annotation."""
    try:
        through_paquo.check_available()
    except UsageError as error:
        pytest.skip(f"needs paquo and QuPath: {error}")
    project = tmp_path / "study" / "project.qpproj"
    python(_DRAW, project, marked_slide(tmp_path / "a.svs", picture))
    return project


def test_qupath_gives_its_annotations_and_leaves_the_project_as_it_was(project, tmp_path):
    loaded, file = Project.load(project), tmp_path / "a.geojson"
    through_paquo.export_annotations(loaded, {loaded.entries[0].id: str(file)})
    ((label, is_detection, (ring,)),) = read_outlines(file)
    assert (label, is_detection, *ring.min(axis=0), *ring.max(axis=0)) == ("Tumor", False, 200, 150, 600, 480)
    assert project.read_bytes() == loaded.content


def test_qupath_writes_the_entry(project, tmp_path):
    assert qupath("normalize", project, "-o", tmp_path / "out", "--annotations", "--add", "--paquo").exit_code == 0
    (added,) = ours_in(project)
    assert "stainsvc.pending" not in added["metadata"]
    assert "regions" in json.loads(added["metadata"]["stainsvc.recipe"])
    (line,) = (line for line in python(_READ, project).splitlines() if line.startswith('["'))
    assert json.loads(line) == ["BRIGHTFIELD_H_E", "stainsvc template", 200, 150]
