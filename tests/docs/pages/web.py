import re
from contextlib import closing

from tests.service.browsing import Visitor
from tests.service.servers import wait_for


def prepare(desk):
    desk.slides("slides/a.svs")
    desk.monkeypatch.setenv("STAINSVC_WORKERS", "0")


def check(desk):
    log = desk.folder / "serve.log"
    url, link = wait_for(lambda: re.search(r"(http://\S+)(/sign-in\?code=\S+)", log.read_text())).groups()
    token = re.search(r"stainsvc_\S+", desk.printed[1])[0]
    with Visitor(url) as admin, closing(Visitor(url, token)) as reviewer:
        admin.get(link)
        assert "a.svs" in admin.get("/submit").text
        assert [reviewer.get(page).status_code for page in ("/review", "/submit")] == [200, 403]
