from tests.scans import LAB_B


def prepare(desk):
    desk.slides("our-slides/a.png", "our-slides/b.png", "our-slides/c.png", lab=LAB_B, side=160)
    desk.slides("their-slides/a.png", seed=3, side=160)


def check(desk):
    assert "| reinhard to ours.template " in desk.printed[-1]
    assert (desk.folder / "scores/evaluation.html").exists()
