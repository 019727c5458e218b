import pytest

from tests.scans import LAB_B


def prepare(desk):
    pytest.importorskip("torch")
    desk.slides("their-slides/a.png", "slides/b.png")
    desk.slides("our-slides/a.png", lab=LAB_B)
    desk.replace("--method staincut", "--method staincut --set steps=2")


def check(desk):
    assert (desk.folder / "normalized/b.png").exists()
