import stainsvc
from tests.service.servers import wait_for


def prepare(desk):
    desk.slides("incoming/a.svs")
    desk.monkeypatch.setenv("STAINSVC_SETTLE_SECONDS", "0")


def check(desk):
    with stainsvc.Client() as client:
        wait_for(lambda: [job.state for job in client.jobs()] == ["done", "done"])
        assert {job.watch for job in client.jobs()} == {"incoming", None}
    assert sorted(path.name for path in (desk.folder / "normalized").glob("a*")) == ["a.ome.zarr", "a.qc.json"]
    assert "1 worker" in desk.printed[-1]
    assert "incoming had 1 slide" in desk.printed[-1]
