"""The figures in docs/models.md. Run with -s to see them."""

import csv
import shutil
from functools import cache

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import stainsvc
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Look, Model
from stainsvc.methods.trainer import Run
from stainsvc.qc.model_rules import is_unlike
from stainsvc.training.train import Training
from stainsvc_plugins.calibration import pairs as calibration_pairs
from tests.scans import blurred, real, sample_of

CASES = ["case03", "case04", "case07", "case11"]


@pytest.fixture(scope="module")
def scanners(tmp_path_factory):
    frames, labs = real("pairs/mitos14"), []
    for scanner in ("aperio", "hamamatsu"):
        folder = tmp_path_factory.mktemp(scanner)
        for case in CASES:
            shutil.copy(frames / f"{case}_{scanner}.png", folder / f"{case}.png")
        labs.append(Lab.gather([folder]))
    with pytest.MonkeyPatch.context() as patch:  # each pair is then registered once, not in six trainings
        patch.setattr(calibration_pairs, "_read_spots", cache(calibration_pairs._read_spots))
        yield labs


def picture_of(source):
    return np.asarray(Image.open(source.path).convert("RGB"))


def scores(case, rgb, truth):
    """PSNR and SSIM, with each tile of 256 pixels aligned as the data's own table says."""
    pairs = []
    with real("pairs/mitos14/tile_alignment.csv").open() as table:
        for row in (row for row in csv.DictReader(table) if row["case"] == case):
            y, x, *shift = (int(row[name]) for name in ("row", "col", "shift_y", "shift_x"))
            tile = np.s_[256 * y : 256 * y + 256, 256 * x : 256 * x + 256]
            pairs.append((rgb[tile][12:-12, 12:-12], np.roll(truth[tile], shift, (0, 1))[12:-12, 12:-12]))
    similarity = [structural_similarity(*np.float32(pair), channel_axis=2, data_range=255) for pair in pairs]
    return peak_signal_noise_ratio(*np.swapaxes(pairs, 0, 1)), np.mean(similarity)


@pytest.fixture(scope="module")
def doing_nothing(scanners):
    frames = zip(CASES, *(map(picture_of, lab.sources) for lab in scanners), strict=True)
    return np.mean([scores(*each) for each in frames], axis=0)


@pytest.mark.parametrize(
    ("method", "options", "least_gains"),
    [("transport", {}, (2.0, 0)), ("calibration", {}, (2.3, 0.05)), ("calibration", {"sharpness": True}, (3.6, 0.12))],
)
def test_gains_on_mitos_with_each_case_left_out_in_turn(scanners, doing_nothing, method, options, least_gains):
    results = []
    for index, case in enumerate(CASES):
        source, target = (lab.without([lab.sources[index]]) for lab in scanners)
        weights = Training.create(method, options=options).trainer.train(source, target, Run()).weights
        model = Model(method=method, options=options, source=Look.of(source), target=Look.of(target), weights=weights)
        rgb, truth = (picture_of(lab.sources[index]) for lab in scanners)
        results.append(scores(case, stainsvc.fit(rgb, model=model)(rgb), truth))
    print(method, options, "from", doing_nothing, "to", np.mean(results, axis=0))
    assert (np.mean(results, axis=0) - doing_nothing >= least_gains).all()


def test_blurring_alone_gains_much_of_that(scanners, doing_nothing):
    frames = zip(CASES, *(map(picture_of, lab.sources) for lab in scanners), strict=True)
    control = np.mean([scores(case, blurred(rgb, 1.5), truth) for case, rgb, truth in frames], axis=0)
    print("blur only", control)
    assert 1 < control[0] - doing_nothing[0] < 2.3


def test_a_labs_own_unseen_slides_pass_and_the_other_scanners_are_flagged(scanners):
    own_patches = []
    for lab, other in (scanners, scanners[::-1]):
        for index, member in enumerate(lab.members):
            look = Look.of(lab.without([member.source]))
            assert not is_unlike(member.sample, look)
            assert is_unlike(other.members[index].sample, look)
            own, foreign = (each.only([each.members[index]]).tiles(30, 256, None, seed=0) for each in (lab, other))
            assert all(is_unlike(sample_of(patch), look) for patch in foreign)
            own_patches += [is_unlike(sample_of(patch), look) for patch in own]
    print("own patches that are flagged:", sum(own_patches), "of", len(own_patches))
    assert np.mean(own_patches) <= 0.15
