import json

from tests.scans import LAB_B
from tests.service.receiving import SECRET, receiving
from tests.service.servers import wait_for


def prepare(desk):
    desk.slides("data/slides/a.svs", "data/slides/march/m.svs", "data/slides/north/b.svs")
    desk.slides("data/slides/south/c.svs", lab=LAB_B, seed=2)
    desk.names["receiver"] = receiver = desk.enter_context(receiving())
    desk.monkeypatch.setenv("STAINSVC_WEBHOOKS", json.dumps([{"url": f"{receiver.url}/lis", "secret": SECRET}]))
    desk.monkeypatch.setenv("no_proxy", "127.0.0.1")


def check(desk):
    assert json.loads(desk.printed[1])["reference"] == "H24-7"
    assert "m.svs" in (desk.folder / "march.csv").read_text(encoding="utf-8")
    headers, body = wait_for(lambda: desk.names["receiver"].received["/lis"])[0]
    assert json.loads(body).keys() == desk.json[0].keys()
    assert [desk.names["is_genuine"](headers, each, SECRET.encode()) for each in (body, body + b" ")] == [True, False]
