import stainsvc
from tests.scans import LAB_B


def prepare(desk):
    desk.slides("aperio/a.png", "theirs/b.png", side=256)
    desk.slides("hamamatsu/a.png", "ours/b.png", lab=LAB_B, side=256)
    desk.slides("cohort/a.png", side=160)
    stainsvc.train("transport", "theirs", "ours").save("lab.model")


def check(desk):
    evaluation = desk.names["evaluation"]
    assert evaluation.row("ours").values["psnr"] > evaluation.row("do nothing").values["psnr"]
    assert (desk.folder / "out/methods.csv").exists()
