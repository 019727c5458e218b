import json
from contextlib import closing

from stainsvc.service.server.webhooks import notifying
from tests.service.drifting import add_slides
from tests.service.receiving import SECRET, receiving
from tests.service.servers import wait_for
from tests.service.site import Site


def check(desk):
    desk.slides("slides/a.svs")
    with (
        receiving() as receiver,
        closing(Site(desk.folder, webhooks=[{"url": receiver.url, "secret": SECRET}])) as site,
    ):
        job = site.submit(site.slides / "a.svs", lab="north", scanner="s1")
        add_slides(site, job, 50)
        add_slides(site, job, 10, hematoxylin_strength=1.6)
        with notifying(site.service):
            message = json.loads(wait_for(lambda: receiver.received["/"])[0][1])
    assert (message.keys(), message["changes"].keys()) == (desk.json[0].keys(), desk.json[0]["changes"].keys())
