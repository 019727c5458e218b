"""Deciding on doubted results, through the API."""

import numpy as np
import pytest

import stainsvc
from stainsvc.base.errors import AccessError, ConflictError, UsageError
from stainsvc.catalog import notices, reviews
from stainsvc.qc.report import Report
from stainsvc.service.purging.removing import purge
from stainsvc.slides.synthetic import write_slide
from stainsvc_worker import steps
from tests.service.operating import finished, names_in, records, work
from tests.service.serving import api_on_a_thread, new_token
from tests.service.site import embedded_only

DOUBTED = {"source_mpp": 5000, "format": "tiff"}  # a pixel size that asks for a review


@pytest.fixture
def ann(site):
    with api_on_a_thread(site), stainsvc.Client(site.url, new_token(site, "ann", "reviewer")) as client:
        yield client


@pytest.fixture
def blank(site):
    write_slide(site.slides / "blank.svs", np.full((300, 300, 3), 240, np.uint8))
    return site.slides / "blank.svs"


def messages(site):
    with site.service.catalog.writing() as connection:
        notices.address_new(connection, ["lis"])
        sent = []
        while notice := notices.next_due(connection, "lis"):
            sent.append((notice.event, notice.job_id, notice.detail["state"], notice.detail["review"]))
            notices.remove(connection, notice)
    return sent


def test_accepting_keeps_a_result_and_releases_a_held_one(site, small, blank, ann):
    good, doubted = finished(site, small, format="png"), finished(site, small, lab="north", **DOUBTED)
    held = finished(site, blank)
    assert [(job.id, job.verdict) for job in ann.reviews()] == [(doubted.id, "review"), (held.id, "hold")]
    assert [job.id for job in ann.reviews("north")] == [job.id for job in ann.jobs(review="pending", lab="north")]
    with pytest.raises(ConflictError, match="does not wait for a review"):
        ann.reject(good.id)
    messages(site)

    assert ann.accept(doubted.id, "Looks right").output == str(site.path(doubted.output))
    assert ann.accept(held.id).state == "queued"
    work(site)
    assert (ann.job(held.id).state, ann.job(held.id).review, list(ann.reviews())) == ("done", "accepted", [])
    assert messages(site) == [
        ("job_reviewed", doubted.id, "done", "accepted"),
        ("job_ended", held.id, "done", "accepted"),
    ]
    (facts,) = records(site.home, "trace", site.path(doubted.output))
    assert (facts["review"], facts["reviewed_by"], facts["review_note"]) == ("accepted", "token:ann", "Looks right")
    assert records(site.home, "trace", ann.job(held.id).output)[0]["released_by"] == "token:ann"


def test_a_rejected_result_is_set_aside_and_can_be_had_back(site, small, ann):
    first, twin = (finished(site, small, **DOUBTED) for _ in range(2))
    output = site.path(first.output)
    pixels = output.read_bytes()
    messages(site)

    rejected = ann.reject(first.id, "Case 17 is too blue")
    aside = site.out / f"small.tif.rejected-{first.id}-1"
    assert (rejected.state, rejected.output, rejected.review) == ("held", None, "rejected")
    assert (ann.job(twin.id).state, list(ann.reviews())) == ("held", [])
    assert (names_in(site.out), aside.read_bytes()) == (["small.qc.json", aside.name], pixels)
    assert Report.load(site.path(first.report)).output is None
    assert messages(site) == [("job_reviewed", job.id, "held", "rejected") for job in (first, twin)]
    assert {facts["review"] for facts in records(site.home, "trace", aside)} == {"rejected"}

    with stainsvc.Client(home=site.home) as admin:
        for undo in (ann.accept, admin.release, admin.retry):
            with pytest.raises(ConflictError, match="rejected by token:ann"):
                undo(first.id)
    ann.accept(first.id, overrule=True)
    work(site)
    assert (output.read_bytes(), Report.load(site.path(first.report)).output) == (pixels, "small.tif")

    purge(site.service, first.slide_id, "test")
    assert (names_in(site.out), site.job(twin.id).review_note) == ([], None)


@pytest.mark.parametrize("undo", ["release", "overrule"])
def test_a_rejection_holds_later_jobs_until_a_person_decides_otherwise(site, small, ann, undo):
    first, twin = (finished(site, small, **DOUBTED) for _ in range(2))
    ann.reject(first.id)
    for force in (False, True):
        again = finished(site, small, force=force, **DOUBTED)
        assert (again.state, again.verdict, again.review, again.output) == ("held", "hold", "pending", None)
        assert any(f"rejected the same result in job {job.id}." in again.reasons[0] for job in (first, twin))
        assert Report.load(site.path(again.report)).codes == ("rejected", "pixel_size")
        assert not (site.out / "small.tif").exists()
    ann.accept(again.id) if undo == "release" else ann.accept(first.id, overrule=True)
    work(site)
    assert (site.out / "small.tif").exists()
    assert finished(site, small, **DOUBTED).state == "done"


@embedded_only
def test_a_rejection_covers_neither_another_recipe_nor_another_scan(site, small, picture, ann):
    rerun = ann.rerun(finished(site, small, **DOUBTED).id, method="reinhard")
    assert (finished(site, small, **DOUBTED).state, site.job(rerun.id).state) == ("held", "done")
    write_slide(small, picture[300:900, 350:1000][::-1])
    assert finished(site, small, **DOUBTED).state == "done"


@embedded_only
def test_a_rejection_holds_a_job_that_is_already_rendering(site, small, ann, monkeypatch):
    first = finished(site, small, **DOUBTED)
    monkeypatch.setattr(steps, "check_unchanged", lambda *_: ann.reject(first.id))
    assert (finished(site, small, **DOUBTED).state, (site.out / "small.tif").exists()) == ("held", False)


@embedded_only
def test_rejecting_leaves_the_result_of_a_newer_scan(site, small, picture, ann):
    old = finished(site, small, **DOUBTED)
    write_slide(small, picture[300:900, 350:1000][::-1])
    new = finished(site, small, **DOUBTED)
    assert new.output == old.output
    ann.reject(old.id)
    assert (names_in(site.out), site.job(new.id).state) == (["small.qc.json", "small.tif"], "done")
    assert Report.load(site.path(new.report)).output == "small.tif"


@embedded_only
def test_accepting_does_not_cover_a_scan_that_nobody_has_seen(site, blank, ann):
    held = finished(site, blank)
    ann.accept(held.id)
    write_slide(blank, np.full((300, 300, 3), 230, np.uint8))
    work(site)
    job = ann.job(held.id)
    assert (job.state, job.review, job.reviewed_by, names_in(site.out)) == ("held", "pending", None, ["blank.qc.json"])


def test_a_rerun_is_a_new_job_with_only_the_recipe_changed(site, small, ann):
    old = finished(site, small, lab="north", scanner="s1", reference="H24-7", **DOUBTED)
    for recipe, cause in [({}, "recipe that the job had"), ({"template": str(small)}, "not a name in the catalog")]:
        with pytest.raises(UsageError, match=cause):
            ann.rerun(old.id, **recipe)
    new = ann.rerun(old.id, method="reinhard")
    with pytest.raises(ConflictError, match="rerun by token:ann"):
        ann.rerun(old.id, method="macenko")
    work(site)
    new, old = ann.job(new.id), ann.job(old.id)
    assert (old.state, old.review, old.rerun_as, len(list(ann.jobs()))) == ("held", "rerun", new.id, 2)
    assert new.order == old.order | {"method": "reinhard"}
    assert (new.state, new.lab, new.scanner, new.reference) == ("done", "north", "s1", "H24-7")
    assert ([job.id for job in ann.reviews()], (site.out / "small.tif").exists()) == ([new.id], False)
    purge(site.service, new.slide_id, "test")
    with site.service.catalog.reading() as connection:
        assert reviews.count_pending(connection) == 0


@embedded_only
def test_a_reviewer_may_do_nothing_else_and_a_reader_not_this(site, blank, ann):
    held = finished(site, blank)
    refused = [(ann.submit, blank), (ann.cancel, held.id), (ann.retry, held.id), (ann.promote, "ns")]
    with stainsvc.Client(site.url, new_token(site, "bob", "read")) as bob:
        for action, subject in [*refused, (bob.accept, held.id), (bob.reject, held.id), (bob.rerun, held.id)]:
            with pytest.raises(AccessError):
                action(subject)
    with pytest.raises(UsageError, match="force"):
        ann.rerun(held.id, method="reinhard", force=True)
    assert ann.job(held.id).review == "pending"
