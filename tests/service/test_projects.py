"""QuPath projects in the catalog, on each database."""

from stainsvc.qupath.project import Project
from stainsvc.service.jobs.projects import ServedProject
from stainsvc.service.watching.projects import ProjectWatcher
from tests.qupath.projects import marked_slide, opened, rotated, write_project
from tests.scans import all_bytes
from tests.service.watched import all_jobs


def test_a_watched_project_has_each_new_image_queued_once(site, picture):
    slide, late = marked_slide(site.slides / "a.svs", picture), site.slides / "late.svs"
    builders = {"a": opened(slide), "ihc": rotated(opened(slide), 180), "ours": opened(slide), "late": opened(late)}
    metadata = {name: {"stain": "HE"} for name in ("a", "late", "turned")}
    metadata["ours"] = {"stain": "HE", "stainsvc.source": "1"}
    project = write_project(site.folder / "study", builders, metadata=metadata)
    site.configure(projects=[{"path": project.parent, "metadata": {"stain": "HE"}, "lab": "north"}], settle_seconds=5)
    now = [0]

    def start():
        return ProjectWatcher(site.service, site.service.config.projects[0], "study", lambda: now[0])

    def settle(watcher):
        watcher.scan()
        now[0] += 5
        return watcher.scan(), [job.name for job in all_jobs(site)]

    watcher, second = start(), start()
    second.scan()
    status, names = settle(watcher)
    assert (names, status.slides, status.waiting) == (["a"], 2, 1)
    assert "path maps" in status.problem
    marked_slide(late, picture)
    write_project(project.parent, builders | {"turned": rotated(opened(slide), 90)}, metadata=metadata)
    before = all_bytes(project.parent)
    for each in (watcher, second, start()):
        status, names = settle(each)
        assert (names, status.waiting, status.problem) == (["a", "late", "a-rot90"], 0, None)
    assert all_bytes(project.parent) == before
    assert {job.lab for job in all_jobs(site)} == {"north"}
    project.unlink()
    assert "cannot be read" in watcher.scan().problem


def test_a_result_goes_to_its_own_entry_and_not_to_a_namesake_in_a_copied_project(site, picture):
    ours, theirs = (
        ServedProject(site.service, Project.load(write_project(folder, {"scan": opened(folder / "scan.svs")})))
        for folder in (marked_slide(site.slides / case / "scan.svs", picture).parent for case in ("a", "b.zarr"))
    )
    site.start_workers()
    for served, output in ((ours, "a/scan.ome.zarr"), (theirs, "b.zarr/scan.tif")):
        (entry,) = served.project.entries
        assert served.outcomes([entry]) == []
        site.ended(served.queue(served.image(entry), {"method": "reinhard", "force": True}, "ann").job)
        (ended,) = served.outcomes([entry])
        assert ended.result.output == str(site.out / output)
        assert ended.result.describes(site.out / output)
