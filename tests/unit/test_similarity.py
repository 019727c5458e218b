"""Each paired measure against another implementation."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from stainsvc.base.errors import InputError
from stainsvc.evaluation.fsim import fsim
from stainsvc.evaluation.similarity import MOST_PSNR, psnr, squared_error, ssim
from tests.oracles import oracle
from tests.scans import LAB_B, blurred, jpeg, scan


def pair(section, picture, width, height):
    """The same tissue from another lab, softer and a pixel out of line."""
    other = jpeg(blurred(scan(section[301 : 301 + height, 400 : 400 + width], LAB_B), 1), 60)
    return picture[300 : 300 + height, 400 : 400 + width], other


def planes(rgb):
    import torch

    return torch.tensor(rgb / 255, dtype=torch.float32).permute(2, 0, 1)[None]


@pytest.mark.parametrize("size", [(256, 256), (131, 90)])
def test_psnr_and_ssim_match_scikit_image(section, picture, size):
    first, second = pair(section, picture, *size)
    assert psnr(squared_error(first, second)) == pytest.approx(peak_signal_noise_ratio(first, second))
    assert ssim(first, second) == pytest.approx(structural_similarity(first, second, channel_axis=-1))
    assert ssim(first, second) < 0.9


@pytest.mark.parametrize("size", [(256, 256), (131, 90), (401, 390)], ids=["even", "odd", "pooled"])
def test_fsim_matches_piq(section, picture, size):
    piq = oracle("piq")
    first, second = pair(section, picture, *size)
    expected = float(piq.fsim(planes(first), planes(second), chromatic=False))
    assert fsim(first, [second, first]) == pytest.approx([expected, 1], abs=1e-4)
    assert expected < 0.95


@given(arrays(np.uint8, (2, 12, 9, 3), elements=st.integers(0, 255)))
def test_measures_are_symmetric_and_best_for_the_same_picture(pictures):
    first, second = pictures
    for measure, best in [
        (lambda *both: psnr(squared_error(*both)), MOST_PSNR),
        (ssim, 1),
        (lambda one, other: fsim(one, [other])[0], 1),
    ]:
        assert measure(first, first) == pytest.approx(best)
        assert measure(first, second) == pytest.approx(measure(second, first))
        assert measure(first, second) <= best + 1e-6


def test_lpips_matches_the_authors_package_on_the_same_backbone(section, picture, tmp_path, monkeypatch):
    package = oracle("lpips")
    import torch
    from safetensors.torch import save_file

    from stainsvc.evaluation.lpips import Lpips

    torch.manual_seed(0)
    layers, before = [], 3
    for channels, count in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(count):
            layers += [torch.nn.Conv2d(before, channels, 3, padding=1), torch.nn.ReLU()]
            layers[-2].weight.data *= 6**0.5  # so that the picture still shows in the last stage
            before = channels
        layers.append(torch.nn.MaxPool2d(2))
    features = torch.nn.Sequential(*layers)
    save_file(features.state_dict(prefix="features."), tmp_path / "model.safetensors")
    models = SimpleNamespace(vgg16=lambda pretrained: SimpleNamespace(features=features))
    monkeypatch.setattr(package.pretrained_networks, "tv", models)

    first, second = pair(section, picture, 67, 48)
    expected = package.LPIPS(net="vgg", verbose=False)(planes(first), planes(second), normalize=True).item()
    ours = Lpips(tmp_path, "cpu")
    assert ours(first, [second, first]) == pytest.approx([expected, 0], rel=1e-4)
    assert expected > 0.01
    assert ours.backbone == f"VGG16 ({tmp_path})"


def test_lpips_refuses_a_folder_without_its_backbone(tmp_path):
    oracle("lpips")
    from safetensors.numpy import save_file

    from stainsvc.evaluation.lpips import Lpips

    with pytest.raises(InputError, match="cannot be read as VGG16"):
        Lpips(tmp_path, "cpu")
    save_file({"features.0.weight": np.zeros((64, 3, 11, 11), np.float32)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="does not hold VGG16's layers"):
        Lpips(tmp_path, "cpu")
