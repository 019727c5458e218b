"""What only a GPU can show. `python -m benchmarks.cuda` runs these."""

from dataclasses import replace

import numpy as np
import pytest

import stainsvc
from stainsvc.base.errors import UsageError
from stainsvc.learning.devices import find_device
from stainsvc.methods.contract.scans import SOURCE, TARGET
from stainsvc.methods.trainer import Run
from stainsvc.slides.synthetic import write_slide
from tests.networks import (
    rms,
    stopped_and_resumed,
    tissue,
    torch,
    trained,
    transform_of,
    unpaired_labs,
    untrained_unet,
)
from tests.scans import blurred, difference, read_zarr

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]

CUDA = Run(device="cuda")


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    return unpaired_labs(tmp_path_factory.mktemp("labs"))


@pytest.fixture(scope="module")
def full_model(labs):
    return untrained_unet(labs, "4B", width=64)


@pytest.fixture
def limit_memory():
    def limit(more_bytes):
        torch.cuda.empty_cache()
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + more_bytes) / total)

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_auto_picks_the_gpu():
    assert find_device("auto") == torch.device("cuda:0")


@pytest.mark.parametrize("generator", ["4B", "6B", "8B"])
def test_the_gpu_gives_what_the_cpu_gives(labs, generator):
    model, rgb = untrained_unet(labs, generator, width=16), SOURCE.scan(tissue())
    levels = difference(transform_of(model, "cuda")(rgb), transform_of(model, precision="full")(rgb))
    assert levels.mean() < 0.15
    assert levels.max() <= 2


def test_many_threads_give_the_slide_that_one_gives(tmp_path, full_model):
    write_slide(tmp_path / "slide.svs", np.tile(SOURCE.scan(tissue()), (11, 11, 1)))
    settings = {"model": full_model, "device": "cuda", "force": True}
    one, many = (
        read_zarr(stainsvc.normalize(tmp_path / "slide.svs", tmp_path / str(count), threads=count, **settings).output)
        for count in (1, 8)
    )
    assert difference(one, many).max() <= 1  # batches differ, and with them the order of sums


def test_too_little_memory_makes_batches_smaller(full_model, limit_memory):
    transform = transform_of(full_model, "cuda")
    tiles = np.stack([np.tile(SOURCE.scan(tissue(seed)), (3, 3, 1)) for seed in range(3)])
    expected = transform.map_tiles(tiles)
    limit_memory(500e6)
    before = torch.cuda.memory_stats()["num_ooms"]
    assert difference(transform.map_tiles(tiles), expected).max() <= 1
    assert torch.cuda.memory_stats()["num_ooms"] > before


def test_training_that_does_not_fit_says_what_to_change(labs, limit_memory):
    limit_memory(500e6)
    with pytest.raises(UsageError, match="smaller batch"):
        trained(labs, CUDA, "paper", steps=1)


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_mixed_precision_learns_colour_and_softness(tmp_path, monkeypatch, half):
    monkeypatch.setattr("stainsvc.learning.loop._mixed_precision", lambda device: getattr(torch, half))
    model = trained(unpaired_labs(tmp_path, target=lambda amounts: blurred(TARGET.scan(amounts), 1.2)), CUDA, steps=800)
    result, truth = transform_of(model, "cuda")(SOURCE.scan(tissue())), blurred(TARGET.scan(tissue()), 1.2)
    assert rms(result, truth) < 0.7 * rms(TARGET.scan(tissue()), truth)


@pytest.mark.parametrize(("preset", "options"), [("quick", {}), ("paper", {"width": 16, "side": 128})])
def test_training_resumes_to_the_same_model(tmp_path, labs, monkeypatch, preset, options):
    options = options | {"preset": preset, "steps": 10}
    resumed, first_report = stopped_and_resumed(labs, monkeypatch, replace(CUDA, folder=tmp_path), **options)
    assert first_report > 0.1
    assert resumed.digest == trained(labs, CUDA, **options).digest
