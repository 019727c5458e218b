import pytest

import stainsvc
from tests.scans import LAB_B


def prepare(desk):
    torch = pytest.importorskip("torch")
    from stainsvc_plugins.stainnet.learner import make_network

    desk.slides("lab-a/a.png", "new-slides/b.png", "slide.svs")
    desk.slides("lab-b/a.png", lab=LAB_B)
    desk.slides("same-glass-at-b/a.png", lab=LAB_B)
    torch.save(make_network().state_dict(prefix="rgb_trans."), "StainNet.pth")


def check(desk):
    assert desk.names["result"].output.name == "slide.ome.zarr"
    assert abs(stainsvc.Model.load("fast.model").scores["psnr_lost"]) < 1
    assert stainsvc.Model.load("published.model").method == "stainnet"
