def prepare(desk):
    desk.slides("slide.svs")
    desk.skip("pip install", "it is installed, and .ci/run tries the wheel")
    desk.skip("stainsvc serve", "docs/service.md runs it")


def check(desk):
    assert {"slide.ome.zarr", "slide.qc.json", "report.html"} <= {path.name for path in (desk.folder / "out").iterdir()}
    assert desk.names["result"].output.exists()
