from tests.scans import LAB_B


def prepare(desk):
    desk.slides("lab-a/a.png", "slide.svs")
    desk.slides("lab-b/a.png", lab=LAB_B)
    desk.before("--method gains", lambda: desk.install("stainsvc.normalizers", "gains", "density_plugin:LabGains"))


def check(desk):
    assert (desk.folder / "out/slide.ome.zarr").exists()
