from stainsvc.pipeline import demo


def prepare(desk):
    desk.monkeypatch.setattr(demo, "_SIZE", (900, 700))


def check(desk):
    assert (desk.folder / "demo/before-after.png").exists()
