import pytest

from tests.labelled import write_sites


def prepare(desk):
    pytest.importorskip("torch")
    write_sites(desk.folder / "monuseg", "ab")
    desk.replace('--site-pattern "TCGA-(..)"', '--site-pattern "lab-(.)" --seeds 1 --steps 1 --threads 1')
    desk.replace('site_pattern="TCGA-(..)"', 'site_pattern="lab-(.)", seeds=1, steps=1, threads=1')


def check(desk):
    (row,) = [line for line in desk.printed[0].splitlines() if line.startswith("| randstainna ")]
    assert f"| {desk.names['dice']['randstainna']:.3f} " in row
