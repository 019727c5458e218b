"""Augmenters and fitted transforms in other libraries' hands."""

import multiprocessing
import os
import warnings
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import stainsvc
from stainsvc.base.errors import UsageError

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:This process .* is multi-threaded"
)


@pytest.fixture(scope="module")
def patch(picture):
    return picture[500:564, 600:680].copy()


@pytest.fixture(scope="module", params=["augmenter", "fit", "patch normalizer"])
def make_step(request, picture):
    """Makes steps that all give the same result."""
    if request.param == "augmenter":
        return lambda: stainsvc.augmenter("macenko", seed=0)
    step = stainsvc.fit(picture[400:700, 500:800]) if request.param == "fit" else stainsvc.PatchNormalizer()
    return lambda: step


def library(name):
    with warnings.catch_warnings(action="ignore"):
        try:
            return import_module(name)
        except (ImportError, RuntimeError) as error:  # the latter from a torchvision built for another torch
            is_required = os.environ.get("CI") and name == "albumentations"
            (pytest.fail if is_required else pytest.skip)(f"needs {name}: {error}")


def draws_by_epoch(loader, epochs=2):
    return [[each.numpy().tobytes() for each in loader] for _ in range(epochs)]


def loader_of(patch, context, persistent, seed=0, workers=2):
    """The augmenter is its collate function, so that a spawned worker needs nothing from this file."""
    augment = stainsvc.augmenter("hed", seed, preset="strong")
    augment(patch)  # the stream has been used before it is copied
    return torch.utils.data.DataLoader(
        [torch.from_numpy(patch)] * 4,
        batch_size=None,
        collate_fn=augment,
        num_workers=workers,
        multiprocessing_context=context,
        persistent_workers=persistent,
        generator=torch.Generator().manual_seed(0),
    )


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("persistent", [False, True])
def test_forked_workers_and_epochs_differ_and_a_seeded_run_repeats(patch, persistent):
    first, again, other = (draws_by_epoch(loader_of(patch, "fork", persistent, seed)) for seed in (0, 0, 1))
    assert first == again
    assert len({draw for epoch in first + other for draw in epoch}) == 16


@pytest.mark.parametrize("persistent", [False, True])
def test_and_so_do_spawned_ones(patch, persistent):
    workers = 1 + persistent  # each that starts imports torch
    spawned = draws_by_epoch(loader_of(patch, "spawn", persistent, workers=workers))
    assert len({draw for epoch in spawned for draw in epoch}) == 8
    if "fork" in multiprocessing.get_all_start_methods():
        assert spawned == draws_by_epoch(loader_of(patch, "fork", persistent, workers=workers))


def test_torchruns_processes_and_unseeded_augmenters_differ(patch, monkeypatch):
    results = [stainsvc.augmenter("rgb", seed)(patch).tobytes() for seed in (0, None, None)]
    monkeypatch.setenv("RANK", "1")
    assert len({*results, stainsvc.augmenter("rgb", 0)(patch).tobytes()}) == 4


def test_every_form_comes_back_as_it_went_in(make_step, patch):
    expected, tensor = make_step()(patch), torch.from_numpy(patch).permute(2, 0, 1)
    assert not np.array_equal(expected, patch)
    rgba = make_step()(Image.fromarray(np.dstack([patch, patch[..., 0]])))
    assert_array_equal(rgba, np.dstack([expected, patch[..., 0]]))
    np.testing.assert_allclose(make_step()(tensor).permute(1, 2, 0), expected, atol=1)
    np.testing.assert_allclose(255 * make_step()(tensor[None] / 255)[0].permute(1, 2, 0), expected, atol=1)
    for result in (make_step()(image=patch, mask="kept"), make_step()({"image": patch, "mask": "kept"})):
        assert_array_equal(result.pop("image"), expected)
        assert result == {"mask": "kept"}
    assert make_step()(patch, 7)[1] == 7


def test_what_is_no_rgb_picture_is_refused(make_step, patch):
    tensor = torch.from_numpy(patch).permute(2, 0, 1)
    for wrong, told in [
        (tensor.float(), "from 0 to 1"),
        (tensor * np.nan, "from 0 to 1"),
        (tensor[:2], "CHW or NCHW"),
        (tensor.int(), "torch.int32"),
        (np.moveaxis(patch, -1, 0), "channels last"),
        (Image.fromarray(patch).convert("L"), "convert"),
        ({"picture": patch}, "'image'"),
    ]:
        with pytest.raises(UsageError, match=told):
            make_step()(wrong)


def test_albumentations(make_step, patch, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks the internet
    albumentations = library("albumentations")
    flip, mask = albumentations.HorizontalFlip(p=1), patch[..., 0] // 128
    for step in (make_step(), albumentations.OneOf([albumentations.Lambda(image=make_step())], p=1)):
        result = albumentations.Compose([step, flip])(image=patch, mask=mask)
        assert_array_equal(result["image"], make_step()(patch)[:, ::-1])
        assert_array_equal(result["mask"], mask[:, ::-1])


def test_torchvision(make_step, patch):
    v1, v2, tv_tensors = (library(f"torchvision.{name}") for name in ("transforms", "transforms.v2", "tv_tensors"))
    image, expected = Image.fromarray(patch), np.moveaxis(make_step()(patch), -1, 0)
    for steps in ([make_step(), v1.ToTensor()], [v1.ToTensor(), v1.RandomApply([make_step()], p=1)]):
        np.testing.assert_allclose(255 * v1.Compose(steps)(image), expected, atol=1)
    mask = tv_tensors.Mask(patch[..., 0] // 128)
    result, flipped = v2.Compose([v2.ToImage(), make_step(), v2.RandomHorizontalFlip(1)])(image, mask)
    assert isinstance(result, tv_tensors.Image)
    np.testing.assert_allclose(result.numpy(), expected[..., ::-1], atol=1)
    assert_array_equal(flipped.numpy(), mask.numpy()[:, ::-1])


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_batch_on_a_gpu_stays_there(make_step, patch):
    batch = torch.from_numpy(np.stack([patch, patch[::-1]])).permute(0, 3, 1, 2)
    result = make_step()(batch.cuda())
    assert result.is_cuda
    np.testing.assert_allclose(result.cpu().numpy(), make_step()(batch).numpy(), atol=1)
