"""Queued jobs that fit on annotations, and rules that choose by stain."""

import json
import shutil
import sys

import numpy as np
import pytest

import stainsvc
from stainsvc.base.errors import OutsideRootsError, UsageError
from stainsvc.catalog import jobs
from stainsvc.qc.report import Report
from stainsvc.service.jobs.running import source_of
from stainsvc.service.jobs.showing import job_view
from stainsvc.service.orders import order_taken
from stainsvc.service.purging.removing import purge
from stainsvc.service.viewing.trials import try_orders
from stainsvc.slides.synthetic import write_slide
from tests.service.operating import finished, records, work
from tests.service.serving import api_on_a_thread
from tests.service.site import embedded_only
from tests.service.watched import Watched


def annotate(path, x=50):
    boxes = {"Tumor": (x, 50, x + 400, 500), "Fold": (100, 100, 200, 200)}
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[[x, y], [right, y], [right, low], [x, low], [x, y]]]},
            "properties": {"classification": {"name": name}},
        }
        for name, (x, y, right, low) in boxes.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@embedded_only
def test_a_job_in_parts_has_the_bytes_of_the_command(site, picture, tmp_path):
    write_slide(slide := site.slides / "a.svs", picture)
    regions = annotate(site.slides / "a.geojson", 400)
    site.configure(part_megapixels=1)
    with api_on_a_thread(site):
        options = "--regions", regions, "--include", "Tumor", "--exclude", "Fold", "--format", "tiff"
        (queued,) = records(site.home, "submit", slide, *options)
    work(site)
    job = site.job(queued["id"])
    direct = stainsvc.normalize(
        slide, tmp_path / "direct", regions=regions, include="Tumor", exclude="Fold", format="tiff"
    )
    assert job.recipe["regions"]
    assert site.path(job.output).read_bytes() == direct.output.read_bytes()
    order = order_taken(job.request)
    _, (trial,) = try_orders(site.service, source_of(site.service, job)[0], [order])
    assert trial.measures == Report.load(site.path(job.report)).measures


def test_a_purge_forgets_where_the_annotations_are(site, small):
    job = finished(site, small, regions=str(annotate(site.slides / "Zyxwvu.geojson")), include="Tumor")
    assert job_view(site.service, job).order["regions"] == "slides/Zyxwvu.geojson"
    purge(site.service, job.slide_id, "test")
    assert job_view(site.service, site.job(job.id)).order["regions"] is None
    assert not site.service.catalog.file or b"Zyxwvu" not in site.service.catalog.file.read_bytes()


@embedded_only
def test_a_watched_folder_finds_each_slides_own_and_a_retry_those_that_came_late(site, small):
    (site.slides / "annotations").mkdir()
    watched = Watched(site, regions="../slides/annotations", include=["Tumor"], format="png")
    for case in "ab":
        (watched.path / case).mkdir()
        shutil.copy(small, watched.path / case / "s.svs")
    annotate(site.slides / "annotations/a/s.geojson")
    watched.settle()
    work(site)
    done, failed = sorted(watched.jobs, key=lambda job: job.name)
    assert (done.state, "has no annotations" in failed.error) == ("done", True)
    annotate(site.slides / "annotations/b/s.geojson", 150)
    with site.service.catalog.writing() as connection:
        jobs.retry(connection, failed.id, "test")
    work(site)
    assert site.job(failed.id).recipe["regions"] not in (None, done.recipe["regions"])


@embedded_only
def test_wrong_annotations_are_refused_when_submitting(site, small):
    with pytest.raises(OutsideRootsError):
        site.submit(small, regions=str(annotate(site.folder / "outside.geojson")))
    with pytest.raises(UsageError, match="need annotations"):
        site.submit(small, exclude=["Fold"])
    with pytest.raises(UsageError, match="has no region of the class 'Stroma'"):
        site.submit(small, regions=str(annotate(site.slides / "a.geojson")), include=["Stroma"])


@embedded_only
@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_a_link_out_of_the_roots_is_not_read(site, small):
    (site.slides / "small.geojson").symlink_to(annotate(site.folder / "outside.geojson"))
    error = finished(site, small, regions=str(site.slides), include=["Stroma"]).error
    assert ("leads outside the storage roots" in error, "Tumor" in error) == (True, False)


@embedded_only
def test_a_job_shows_and_reruns_the_route_that_its_stain_chose(site):
    rules = [{"stain": "none", "method": "reinhard", "format": "tiff"}]
    watched = Watched(site, rules=rules)
    write_slide(watched.path / "blank.svs", np.full((300, 300, 3), 240, np.uint8))
    watched.settle()
    work(site)
    (held,) = watched.jobs
    assert (held.state, job_view(site.service, held).order["method"]) == ("held", "reinhard")
    with api_on_a_thread(site):
        (new,) = records(site.home, "jobs", "rerun", held.id, "--method", "macenko", "--note", "pale")
    assert (new["order"]["method"], new["order"]["format"]) == ("macenko", "tiff")
    assert site.job(held.id).review_note == "pale"


def test_a_failed_try_does_not_keep_the_slides_name_but_a_result_that_was_moved_away_does(site, small):
    failed = finished(site, small, regions=str(annotate(site.slides / "far.geojson", 5000)), include="Tumor")
    done = finished(site, small, format="tiff")
    assert (failed.state, done.output.path) == ("failed", "small.tif")
    for location in (done.output, done.report):
        site.path(location).unlink()
    assert finished(site, small, format="tiff", method="reinhard").output.path != "small.tif"
