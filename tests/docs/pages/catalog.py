import shutil
from contextlib import closing

import stainsvc
from stainsvc.base.chores import repeating
from tests.scans import LAB_B
from tests.service.operating import finished, work
from tests.service.serving import api_on_a_thread
from tests.service.site import Site


def prepare(desk):
    desk.slides("good-1.svs", "good-2.svs", "north/c.svs", "srv/slides/case-17.svs", "srv/slides/north/a.svs")
    desk.slides("srv/slides/south/b.svs", lab=LAB_B, seed=3)
    desk.run("stainsvc template create srv/slides/south -o other.template")
    desk.run("stainsvc train --method transport --source north --target srv/slides/south -o north-south.model")
    desk.monkeypatch.delenv("STAINSVC_PORT")
    site = desk.enter_context(closing(Site(desk.folder / "srv")))
    desk.monkeypatch.setenv("STAINSVC_HOME", str(site.home))
    done = finished(site, site.slides / "case-17.svs", format="tiff")
    shutil.copy(site.path(done.output), "copy-of-result.tif")
    desk.enter_context(api_on_a_thread(site))
    desk.enter_context(repeating("worker", 0.1, lambda: work(site)))
    desk.replace("submit a.svs", "submit /srv/slides/north/a.svs")
    desk.replace("staincut", "transport")


def check(desk):
    assert [text.strip() for text in desk.printed[:2]] == ["house@1", "house@2"]
    with stainsvc.Client() as client:
        found = [(job.model, job.state) for job in client.jobs()]
    assert found == [("ns@2", "done"), ("ns@1", "done"), (None, "done")]
    assert not list((desk.folder / "srv/out").glob("case-17*"))
