import stainsvc
from tests.labs import section
from tests.scans import LAB_A, LAB_B, scan


def prepare(desk):
    desk.slides("slide.svs", "patches/a.png", "training-slides/a.png")
    desk.slides("lab-b/a.png", lab=LAB_B)
    desk.names["rgb"] = scan(section(0), LAB_A)
    (desk.folder / "templates").mkdir()
    stainsvc.Template.create(["lab-b/a.png"]).save("templates/b.template")
    stainsvc.train("transport", "training-slides", "lab-b").save("a-to-b.model")
    desk.skip("--queue", "needs a service")


def check(desk):
    rgb = desk.names["rgb"]
    for augment in (desk.names["for_this_slide"], desk.names["from_a_fit"], stainsvc.augmenter("gamma", 0)):
        assert (augment(rgb) != rgb).any()
    assert (desk.folder / "variants/contact-sheet-macenko.png").exists()
    assert (desk.folder / "variants/slide_hed_strong_4.tif").exists()
