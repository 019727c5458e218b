"""Watched folders and the catalog, on both set-ups."""

import logging
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stainsvc import Template
from stainsvc.base.errors import UsageError
from stainsvc.catalog import jobs, templates, watches
from stainsvc.service.purging.removing import purge
from stainsvc.service.watching.running import watching
from stainsvc.service.watching.watcher import Watcher
from stainsvc.service.watching.wholeness import examine
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import find_sources, series_name
from stainsvc.slides.synthetic import write_slide
from tests.make_dicom import write_dicom
from tests.make_vendors import write_vms
from tests.service.servers import wait_for
from tests.service.site import embedded_only
from tests.service.watched import Watched, all_jobs, rewrite_keeping_times

one_set_up = pytest.mark.parametrize("site", ["embedded"], indirect=True)
needs_ctime = pytest.mark.skipif(sys.platform == "win32", reason="needs ctime")


@pytest.fixture
def watched(site, small):
    """With one slide in it, not yet scanned."""
    watched = Watched(site, force=True)
    shutil.copy(small, watched.path / "Doe.svs")
    return watched


def write(site, action, *arguments):
    with site.service.catalog.writing() as connection:
        return action(connection, *arguments, "test")


def reports(site):
    with site.service.catalog.reading() as connection:
        return watches.list_all(connection)


def test_a_slide_is_taken_once_with_its_folders_settings(site, small):
    watched = Watched(site, lab="north", scanner="s1", priority=7, method="reinhard", output=site.out / "north")
    (watched.path / "case").mkdir()
    shutil.copy(small, watched.path / "case" / "a.svs")
    assert watched.settle() == watched.settle() == ["queued"]
    (job,) = watched.jobs
    assert (job.watch, job.lab, job.scanner, job.priority) == ("incoming", "north", "s1", 7)
    route = watched.requests["case/a"].route
    assert (route.order.method, site.path(route.output)) == ("reinhard", site.out / "north")
    assert [(each.name, each.slides, each.waiting, each.problem) for each in reports(site)] == [
        ("incoming", 1, 0, None)
    ]
    write(site, jobs.cancel, job.id)
    watched.restart()
    assert watched.give_up() == ["cancelled"]


def test_two_servers_queue_nothing_twice(site, watched):
    both_have_looked = threading.Barrier(2)

    def examine_in_step(source):
        both_have_looked.wait(60)
        return examine(source)

    folder = site.service.config.watch[0]
    servers = [Watcher(site.service, folder, "incoming", examine_in_step, lambda: watched.now) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(3):
            statuses = list(pool.map(Watcher.scan, servers))
            watched.now += 5
    assert len(watched.jobs) == 1
    assert [status.waiting for status in statuses] == [0, 0]


def test_a_queued_job_is_cancelled_as_soon_as_its_slide_changes(watched):
    watched.settle()
    path = watched.path / "Doe.svs"
    whole, times = path.read_bytes(), path.stat()
    path.write_bytes(whole[:100])
    assert watched.settle(0) == ["cancelled"]
    path.write_bytes(whole)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert watched.settle() == ["cancelled", "queued"]


@pytest.mark.parametrize("by_api", [False, True])
def test_what_was_purged_is_not_remade_unless_it_changes(site, watched, picture, by_api):
    path = watched.path / "Doe.svs"
    site.submit(path) if by_api else watched.settle()
    purge(site.service, watched.jobs[0].slide_id, "test")
    watched.restart()
    assert watched.give_up() == ["cancelled"]
    assert watched.jobs[0].slide is None
    write_slide(path, picture[:300, :300])
    assert watched.settle() == ["cancelled", "queued"]


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_share_that_drops_is_reported_and_causes_no_reruns(site, watched, caplog, leaves_mount_point):
    caplog.set_level(logging.INFO, "stainsvc")
    watched.settle()
    away = watched.path.rename(site.folder / "away")
    if leaves_mount_point:
        watched.path.mkdir()
    watched.restart()
    watched.watcher.create_folder()
    assert watched.path.exists() == leaves_mount_point
    watched.give_up()
    assert "Check its share" in reports(site)[0].problem
    shutil.copytree(away, watched.path, dirs_exist_ok=True)  # with other inodes and ctimes
    assert watched.give_up() == ["queued"]
    assert reports(site)[0].problem is None
    logged = [record for record in caplog.records if record.name == "stainsvc"]
    assert [record.msg for record in logged] == ["slide_taken", "watch_problem", "watch_recovered"]
    assert "Doe" not in str([vars(record) for record in logged])


@one_set_up
def test_the_first_rule_that_matches_wins(site, small):
    rules = [
        {"name": "*[test]*", "skip": True},
        {"name": "urgent/*", "format": "tiff"},
        {"stain": "H-DAB", "skip": True},
        {"name": "only_*.svs", "stain": "H&E", "output": site.out / "he"},
        {"name": "only_*", "skip": True},
    ]
    watched = Watched(site, method="reinhard", rules=rules)
    for name in ("urgent/a [TEST].svs", "Urgent/b.svs", "c.svs", "sub/ONLY_d.svs", "only_e.tif"):
        (watched.path / name).parent.mkdir(exist_ok=True)
        shutil.copy(small, watched.path / name)
    watched.settle()
    requests = {name.lower(): request for name, request in watched.requests.items()}
    assert set(requests) == {"urgent/b", "c", "sub/only_d"}
    urgent, only = requests["urgent/b"], requests["sub/only_d"]
    assert (urgent.route.order.method, urgent.route.order.format, urgent.by_stain) == ("reinhard", "tiff", {})
    assert requests["c"].by_stain == {"H-DAB": None}
    assert site.path(only.route.output) == site.out / "he"
    assert only.by_stain == dict.fromkeys(["H-DAB", "greyscale", "fluorescence", "none"])


@one_set_up
def test_each_job_gets_the_newest_template_and_waits_if_there_is_none(site, small, picture):
    first, second = (Template.create([picture[start:900, 300:900]]) for start in (300, 400))
    stored = write(site, templates.add, "house", first, {})
    watched = Watched(site, template="house")
    shutil.copy(small, watched.path / "a.svs")
    watched.settle()
    write(site, templates.versions.retire, stored)
    shutil.copy(small, watched.path / "b.svs")
    assert watched.give_up() == ["queued"]
    assert "retired" in watched.status.problem
    write(site, templates.add, "house", second, {})
    watched.scan()
    assert [request.route.order.template for request in watched.requests.values()] == ["house@1", "house@2"]
    assert watched.status.problem is None


@one_set_up
@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ([{"method": "macenco"}], "macenco"),
        ([{"template": "absent"}], "no template 'absent'"),
        ([{"scanner": "s1"}], "Name the lab"),
        ([{"rules": [{"name": "a", "skip": True}, {"name": "b", "options": {"x": 1}}]}], "rule 2"),
        ([{"format": "png", "rules": [{"name": "a", "quality": 80}]}], "rule 1: quality"),
        ([{}, {}], "watched twice"),
    ],
)
def test_a_wrong_order_is_refused_at_the_start(site, folders, message):
    site.configure(watch=[{"path": site.slides, **folder} for folder in folders])
    with pytest.raises(UsageError, match=message), watching(site.service):
        pass


@one_set_up
def test_watching_creates_what_is_safe_to_create_and_scans_until_the_block_ends(site, small):
    (site.folder / "mount").mkdir()
    folders = [site.folder / "new", site.folder / "mount" / "absent"]
    site.configure(watch=folders, scan_seconds=0.05, settle_seconds=0.1)
    with watching(site.service):
        shutil.copy(small, folders[0])
        wait_for(lambda: all_jobs(site) and len(reports(site)) == 2)
    assert [(report.name, bool(report.problem)) for report in reports(site)] == [("absent", True), ("new", False)]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("stainsvc-watch")]


@needs_ctime
def test_with_a_worker_what_changes_is_redone_and_what_was_a_part_is_withdrawn(site, picture):
    watched = Watched(site, force=True, rules=[{"name": "skipped*", "stain": "H&E", "skip": True}])
    site.start_workers()
    rgb = np.ascontiguousarray(picture[300:812, 400:912])
    write_slide(path := watched.path / "a.svs", rgb, compression=None)
    shutil.copy(path, watched.path / "skipped.svs")
    assert watched.finish() == ["done", "cancelled"]

    for each in watched.path.iterdir():
        rewrite_keeping_times(each, each.read_bytes())
    assert len(watched.finish()) == 2
    write_slide(other := site.folder / "other.svs", rgb[::-1], compression=None)
    assert other.stat().st_size == path.stat().st_size
    rewrite_keeping_times(path, other.read_bytes())
    watched.restart()
    assert watched.finish()[2:] == ["done"]
    assert watched.jobs[2].output == watched.jobs[0].output

    header = write_vms(watched.path / "v.vms", rgb).rename(site.folder / "v.vms")
    write_dicom(watched.path / "case" / "low.dcm", rgb[::2, ::2])  # which does not say that it is reduced
    assert watched.finish()[3:] == ["done"] * 5
    series = watched.jobs[-1].output.path
    header.rename(watched.path / "v.vms")
    write_dicom(watched.path / "case" / "full.dcm", rgb)
    assert watched.finish()[3:] == ["cancelled"] * 5 + ["done"] * 2
    stems = ["a", "v", series.removesuffix(".ome.zarr")]
    assert {each.name for each in site.out.glob("[!.]*")} == {
        stem + suffix for stem in stems for suffix in (".ome.zarr", ".qc.json")
    }
    with open_slide(site.out / series) as result:
        assert result.info.levels[0] == (512, 512)


@needs_ctime
@one_set_up
def test_a_job_that_a_copy_disturbed_is_redone_though_size_and_time_come_back(site, small, awkward):
    watched = Watched(site, method="awkward", options={"pause": 1}, force=True)
    times = shutil.copy(small, watched.path / "a.svs").stat()
    watched.settle()
    site.start_workers()
    wait_for(lambda: any(site.out.iterdir()))  # its staging folder
    os.utime(watched.path / "a.svs", (0, 0))
    assert site.ended(watched.jobs[0].id).state == "cancelled"
    os.utime(watched.path / "a.svs", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert len(watched.settle()) == 2


@embedded_only
@pytest.mark.parametrize(("folder", "stem"), [(".", "slides"), ("case", "case"), ("lab/case", "lab/case")])
def test_a_series_has_one_name_whether_it_is_walked_watched_or_submitted(site, picture, folder, stem):
    write_dicom(file := site.slides / folder / "full.dcm", picture[:300, :300])
    watched = Watched(site, path=site.slides)
    watched.settle()
    for given in (file, file.parent):
        site.submit(given)
    names = [job.name for job in watched.jobs] + [str(source.name) for source in find_sources([site.slides])]
    assert names == [series_name(stem, "1.2.3")] * 4
