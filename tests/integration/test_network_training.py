"""The shared training loop, and what StainCUT learns with it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stainsvc.base.errors import PluginError, UsageError
from stainsvc.learning.devices import find_device
from stainsvc.methods.contract.scans import SOURCE, TARGET
from stainsvc.methods.lab import Lab
from stainsvc.slides.synthetic import write_slide
from stainsvc.training.train import Training
from tests.networks import CPU, rms, stopped_and_resumed, tissue, torch, trained, transform_of, unpaired_labs
from tests.scans import blurred

TINY_UNET = {"preset": "paper", "width": 4, "side": 32, "batch": 2}

KILLED_RUN = """
import os, sys
from pathlib import Path
import stainsvc.learning.loop as loop
from tests.networks import Lab, Run, trained
loop.CHECKPOINT_SECONDS = loop._REPORT_SECONDS = 0
folder, *labs = map(Path, sys.argv[1:])
run = Run(device="cpu", folder=folder, report=lambda done, losses: done > 0.5 and os._exit(9))
trained([Lab.gather([lab]) for lab in labs], run, steps=30, batch=2)
"""


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    return unpaired_labs(tmp_path_factory.mktemp("labs"))


def feed_of(source, target, **options):
    from stainsvc.learning.feeding import TileFeed

    options = {"steps": 40, "batch": 4, "side": 32, "glass_share": 0, "seed": 0} | options
    return TileFeed(source, target, torch.device("cpu"), 1, None, **options)


def test_the_quick_preset_learns_colour_and_a_softness_that_no_color_map_can(tmp_path):
    labs = unpaired_labs(tmp_path, target=lambda amounts: blurred(TARGET.scan(amounts), 1.2))
    source, truth = SOURCE.scan(tissue()), blurred(TARGET.scan(tissue()), 1.2)
    # Far better than a colour map could be on unseen tissue: the best answer for each small cube of colours.
    cubes = np.unique((source.reshape(-1, 3) // 4) @ np.array([4096, 64, 1]), return_inverse=True)[1]
    means = (
        np.stack([np.bincount(cubes, channel) for channel in truth.reshape(-1, 3).T], 1) / np.bincount(cubes)[:, None]
    )
    error = rms(transform_of(trained(labs, steps=600))(source), truth)
    assert error < rms(means[cubes].reshape(truth.shape), truth)
    assert error < 0.3 * rms(source, truth)


def test_a_unet_learns_a_colour_change_from_scratch(tmp_path):
    def swapped(amounts):
        return SOURCE.scan(amounts)[..., ::-1] // (1, 1, 2)

    labs = unpaired_labs(tmp_path, target=lambda amounts: swapped(amounts).astype(np.uint8))
    model = trained(labs, preset="paper", width=8, side=32, steps=300, learning_rate=2e-3)
    source, truth = SOURCE.scan(tissue()), swapped(tissue())
    inside = tissue().sum(axis=-1) > 0.4
    assert rms(transform_of(model)(source)[inside], truth[inside]) < 0.5 * rms(source[inside], truth[inside])


def test_a_killed_run_resumes_to_the_same_model_on_any_number_of_threads(tmp_path, labs):
    folders = [lab.members[0].source.path.parent for lab in labs]
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, tmp_path, *folders], cwd=Path(__file__).parents[2])
    assert killed.returncode == 9
    shares = []
    run = replace(CPU, folder=tmp_path, threads=2, report=lambda done, losses: shares.append(done))
    resumed, whole = trained(labs, run, steps=30, batch=2), trained(labs, steps=30, batch=2)
    assert shares[0] > 1 / 30
    assert shares[-1] == 1
    assert (resumed.digest, resumed.losses) == (whole.digest, whole.losses)
    assert set(whole.losses) == {"discriminator", "generator", "content", "identity", "anchor"}


def test_a_unet_resumes_too_but_not_from_a_damaged_checkpoint_or_anothers(tmp_path, labs, monkeypatch):
    monkeypatch.setattr("stainsvc.learning.loop._CURVE_POINTS", 3)
    warnings, options = [], TINY_UNET | {"steps": 10}
    run, whole = replace(CPU, folder=tmp_path, warn=warnings.append), trained(labs, **options)
    resumed, first_report = stopped_and_resumed(labs, monkeypatch, run, **options)
    assert first_report > 0.1
    assert (resumed.digest, resumed.losses) == (whole.digest, whole.losses)
    (checkpoint,) = tmp_path.iterdir()
    assert trained(labs, run, **options, seed=1).losses != whole.losses
    checkpoint.write_bytes(checkpoint.read_bytes()[:-4] + b"\1\2\3\4")
    assert trained(labs, run, **options).digest == whole.digest
    assert len(warnings) == 1
    assert "damaged" in warnings[0]


def test_training_leaves_torchs_random_state_alone(labs):
    before = torch.get_rng_state()
    trained(labs, steps=1)
    assert torch.equal(torch.get_rng_state(), before)


def test_each_step_gets_its_own_tiles_wherever_the_run_started(labs, monkeypatch):
    monkeypatch.setattr("stainsvc.learning.feeding._POOL_TILES", 12)
    whole, later = ([torch.cat(pair) for pair in feed_of(*labs).batches(first)] for first in (0, 17))
    assert torch.equal(torch.stack(whole[17:]), torch.stack(later))
    assert len({each.numpy().tobytes() for each in whole}) == 40


def test_both_labs_get_glass_and_the_target_gets_the_sources_pixel_size(tmp_path):
    labs = []
    for mpp in (0.5, 0.25):  # stripes of 8 µm
        stripes = np.sin(2 * np.pi * np.arange(384) * mpp / 8)[:, None, None] * 0.3 + 0.7
        write_slide(tmp_path / f"{mpp}.svs", SOURCE.scan(np.broadcast_to(stripes, (384, 384, 2))), mpp)
        labs.append(Lab.gather([tmp_path / f"{mpp}.svs"]))
    for tiles in next(feed_of(*labs, side=64, batch=40, glass_share=0.3).batches(0)):
        has_glass = tiles[:, 1, :, 0].std(dim=1) < 0.05
        assert 4 < has_glass.sum() < 22
        assert (torch.fft.rfft(tiles[~has_glass, 1, :, 0]).abs()[:, 1:].argmax(dim=1) + 1 == 64 / 16).all()


def test_divergence_is_reported(labs, monkeypatch):
    monkeypatch.setattr("stainsvc_plugins.staincut.patch_nce._TEMPERATURE", 0)
    with pytest.raises(UsageError, match="diverged by step 1"):
        trained(labs, steps=3)


@pytest.mark.parametrize(
    ("options", "message"), [({"generator": "8B", "side": 256}, "multiple of 512"), ({"batch": 65}, "pixels at most")]
)
def test_tiles_that_cannot_be_trained_on_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        Training.create("staincut", "paper", options)


@pytest.mark.parametrize(("gpus", "has_mps", "expected"), [(2, True, "cuda:0"), (0, True, "mps"), (0, False, "cpu")])
def test_auto_picks_cuda_then_mps_then_the_cpu(monkeypatch, gpus, has_mps, expected):
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: has_mps)
    assert str(find_device("auto")) == expected
    with pytest.raises(UsageError, match=f"no device 'cuda:2'.*Choose from: auto, {expected}"):
        find_device("cuda:2")


def test_without_torch_the_error_names_the_extra(labs, monkeypatch):
    model = trained(labs, steps=1)
    monkeypatch.setitem(sys.modules, "torch", None)
    for action in (lambda: trained(labs, steps=1), lambda: transform_of(model)):
        with pytest.raises(PluginError, match=r"stainsvc\[torch\]"):
            action()


def test_the_plugin_loads_without_importing_torch():
    code = "import sys, stainsvc_plugins.staincut as s; s.StainCut.trainer(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
