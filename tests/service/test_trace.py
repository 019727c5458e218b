"""`stainsvc trace`."""

import pytest

import stainsvc
from stainsvc.base.errors import InputError, NotFoundError
from stainsvc.base.version import SOFTWARE
from stainsvc.catalog import events
from stainsvc.service.purging.removing import purge
from tests.service.operating import command, finished, records


def test_a_moved_and_renamed_output_leads_to_its_job(site, small):
    command(site.home, "template", "add", "twin", small)
    command(site.home, "template", "add", "house", small)
    done = [finished(site, small, template="house", format=format, lab="North") for format in ("zarr", "tiff", "png")]
    with site.service.catalog.writing() as connection:
        events.record(connection, "token:chief", "released", done[1].id)
    for job, released_by in zip(done, [None, "token:chief", None], strict=True):
        moved = site.path(job.output).rename(site.folder / f"moved-{job.id}")
        (facts,) = records(site.home, "trace", moved)
        expected = {"job": job.id, "slide": str(small), "template": "house@1", "software": SOFTWARE, "lab": "North"}
        expected |= {"submitted_by": "test", "released_by": released_by, "workers": ["bench"]}
        assert {name: facts[name] for name in expected} == expected

    purge(site.service, done[0].slide_id, "test")
    text = command(site.home, "trace", moved).stdout
    assert "house@1" in text
    assert "small" not in text


@pytest.mark.parametrize("site", ["embedded"], indirect=True)
def test_what_no_job_made_is_explained(site, small):
    finished(site, small)
    elsewhere = stainsvc.normalize(small, site.folder / "own", method="reinhard").output
    with pytest.raises(NotFoundError, match="no job in this catalog"):
        command(site.home, "trace", elsewhere)
    for path, cause in [(small, "not an output"), (site.out, "not an output"), (site.out / "gone", "cannot be read")]:
        with pytest.raises(InputError, match=cause):
            command(site.home, "trace", path)
