import stainsvc


def prepare(desk):
    desk.slides("slides/a.svs", "slides/b.svs", "slides/c.svs")


def check(desk):
    assert (desk.folder / "preview.png").exists()
    assert (desk.folder / "out/a.ome.zarr").exists()
    assert stainsvc.Template.load("published.template").glass == (240, 240, 240)
