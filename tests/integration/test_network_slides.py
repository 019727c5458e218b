"""Frozen networks over whole pictures: no seams, glass stays glass, and the same pixels however they are run."""

import numpy as np
import pytest

import stainsvc
from stainsvc.base.errors import UsageError
from stainsvc.color.colormap import GlassMap
from stainsvc.learning.devices import torch_threads
from stainsvc.methods.contract.scans import SOURCE
from stainsvc.methods.model import Model
from stainsvc.slides.synthetic import write_slide
from tests.command import run
from tests.networks import tissue, torch, trained, transform_of, unpaired_labs, untrained_unet, with_tiles
from tests.scans import difference, read_zarr


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    return unpaired_labs(tmp_path_factory.mktemp("labs"))


@pytest.fixture(scope="module")
def model(labs):
    return untrained_unet(labs, "4B")


def strip(length, breadth=256):
    """Sections side by side, each stained more strongly than the last."""
    sections = [SOURCE.scan(tissue() * (0.5 + step / 4)) for step in range(length // 384 + 1)]
    return np.hstack(sections)[64 : 64 + breadth, :length]


def change_by_shifting(transform, rgb):
    """For each column, the mean change in levels when the grid moves by a multiple of its alignment."""
    shift = 512 + 32 * (transform.tiling.alignment <= 32)
    return difference(transform(rgb)[:, shift:], transform(rgb[:, shift:])).mean(axis=(0, 2))[512:-128]


@pytest.mark.parametrize("generator", ["correction", "4B", "6B", "8B"])
def test_shifting_the_grid_leaves_no_trace(labs, generator):
    make = {
        "correction": lambda: trained(labs, steps=20, batch=2),
        "8B": lambda: trained(labs, preset="paper", generator="8B", width=4, steps=2, batch=1),
    }.get(generator, lambda: untrained_unet(labs, generator))  # exact halos hold for any weights at all
    transform = transform_of(make())
    change = change_by_shifting(transform, strip(max(transform.tiling.stride + 1024, 2048)))
    assert change.mean() < 0.5
    assert change.max() < (1 if transform.tiling.overlap else 0.05)


def test_each_tiles_own_statistics_do_leave_a_trace(model):
    assert change_by_shifting(transform_of(model, statistics="tile"), strip(1700)).mean() > 0.5


def test_4b_tiles_join_exactly_with_their_halo_and_not_with_less(model):
    transform, rgb = transform_of(model, precision="full"), strip(700)
    assert difference(with_tiles(transform, size=256)(rgb), transform(rgb)).mean() < 0.001
    assert difference(with_tiles(transform, size=256, halo=32)(rgb), transform(rgb)).mean() > 0.01


def test_half_precision_is_close_to_full(model):
    rgb = strip(384)
    assert difference(transform_of(model)(rgb), transform_of(model, precision="full")(rgb)).mean() < 0.6


def test_glass_stays_glass_whatever_the_network_makes_of_it(model):
    transform, rgb = transform_of(model), strip(384).copy()
    rgb[:, 200:] = SOURCE.scan(np.zeros((256, 184, 2)), noise=2)
    rgb[100:, 300:] = 255
    relit = GlassMap(source_glass=transform.source_glass, target_glass=transform.target_glass)(rgb)
    levels = difference(transform(rgb), relit)
    assert levels[:, 202:].max() <= 1
    assert levels[:, 100:190].mean() > 20


def test_tiles_of_pure_glass_skip_the_network(model, monkeypatch):
    transform, seen = transform_of(model), []
    monkeypatch.setattr(transform._runner, "_network", lambda images: seen.append(len(images)) or images)
    glass = SOURCE.scan(np.zeros((64, 64, 2)), noise=2)
    transform.map_tiles(np.stack([glass, strip(200)[64:128, 128:192], glass]))
    assert seen == [1]


def test_out_of_memory_means_smaller_batches_and_at_last_a_clear_error(model, monkeypatch):
    transform, tiles = transform_of(model), strip(384).reshape(4, 64, 384, 3)
    expected, network, room = transform.map_tiles(tiles), transform._runner._network, 1

    def limited(images):
        if len(images) > room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return network(images)

    for name, value in {"_network": limited, "_batch_pixels": 1 << 22, "_takes_turns": False}.items():
        monkeypatch.setattr(transform._runner, name, value)
    np.testing.assert_array_equal(transform.map_tiles(tiles), expected)
    room = 0
    with pytest.raises(UsageError, match="does not fit in the memory"):
        transform.map_tiles(tiles)


def test_a_slide_is_the_same_on_any_number_of_threads_and_equals_the_picture(tmp_path, model):
    write_slide(tmp_path / "slide.svs", rgb := strip(2200), compression="adobe_deflate")
    settings = {"model": model, "device": "cpu", "force": True}
    with torch_threads(2):
        expected = stainsvc.fit(tmp_path / "slide.svs", **settings)(rgb)
    for count in (1, 3):
        result = stainsvc.normalize(tmp_path / "slide.svs", tmp_path / str(count), threads=count, **settings)
        np.testing.assert_array_equal(read_zarr(result.output), expected)


@pytest.mark.parametrize("lost", ["to_rgb.weight", "encoder.1.1.statistics"])
def test_a_model_without_all_its_weights_is_refused(model, lost):
    weights = {name: array for name, array in model.weights.items() if name != lost}
    with pytest.raises(UsageError, match="Train it again"):
        transform_of(Model(**model.model_dump() | {"weights": weights}))(strip(64))


def test_a_missing_device_is_one_line_before_any_slide_is_read(tmp_path, model):
    model.save(tmp_path / "model")
    (tmp_path / "damaged.svs").write_bytes(b"never opened")
    for command in ("normalize . --model model", "train --method staincut --source . --target ."):
        process = run(*command.split(), "-o", "out", "--device", "cuda:9", cwd=tmp_path)
        assert (process.returncode, process.stderr.count("\n")) == (2, 1)
        assert "no device 'cuda:9'" in process.stderr
