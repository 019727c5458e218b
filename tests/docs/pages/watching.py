from stainsvc.service.context import Service
from stainsvc.service.watching.routing import Router


def prepare(desk):
    desk.skip("stainsvc serve", "service.md runs the same line")
    desk.slides("good.svs")
    desk.run("stainsvc template add house good.svs")


def check(desk):
    (config,) = desk.settings
    with Service(config) as service:
        router = Router(service, config.watch[0], "test")
        usual, research = (router.route(name).request for name in ("a.svs", "research/b.svs"))
    assert router.skips("Calibration 1.svs")
    assert (usual.route.order.template, usual.by_stain) == ("house@1", {"H-DAB": None})
    assert (research.route.order.method, research.route.order.format) == ("reinhard", "tiff")
