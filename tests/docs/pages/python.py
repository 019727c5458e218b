import stainsvc


def prepare(desk):
    desk.slides("slide.svs")


def check(desk):
    assert isinstance(desk.names["transform"], stainsvc.ColorMap)
