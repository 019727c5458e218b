import pytest

import stainsvc
from tests.scans import LAB_B


def prepare(desk):
    pytest.importorskip("torch")
    desk.slides("lab-a/a.png")
    desk.slides("lab-b/a.png", lab=LAB_B)
    desk.replace("stainsvc train", "stainsvc train --set steps=2")


def check(desk):
    assert stainsvc.Model.load("fast.model").options["teacher"] == stainsvc.Model.load("staingan.model").digest
