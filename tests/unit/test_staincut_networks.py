"""The networks and losses, against published counts and plain restatements."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from stainsvc.learning.freezing import fold_statistics, frozen_statistics  # noqa: E402
from stainsvc.learning.gan import discriminator_loss, generator_loss  # noqa: E402
from stainsvc.learning.tensors import load_weights, weights_of  # noqa: E402
from stainsvc.training.train import Training  # noqa: E402
from stainsvc_plugins.staincut.generators import make_generator  # noqa: E402
from stainsvc_plugins.staincut.patch_nce import PatchNce  # noqa: E402


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(("name", "expected"), [("4B", 16_657_795), ("6B", 41_825_667), ("8B", 66_993_539)])
def test_parameter_counts(name, expected):
    with torch.device("meta"):
        learner = Training.create("staincut", "paper", {"generator": name}).trainer.learner(None, None)
    assert count(learner.generator) == expected
    assert (count(learner.discriminator), count(learner.patch_nce)) == (2_764_737, 707_072)


def plain_unet(network, images, normalize):
    def apply(block, features):
        features = block[0](features)
        features = normalize(features) if isinstance(block[1], torch.nn.InstanceNorm2d) else features
        return torch.where(features > 0, features, 0.2 * features)

    *skipped, images = [images := apply(block, images) for block in network.encoder]
    for block in network.decoder:
        images = torch.cat([apply(block, images), skipped.pop()], 1)
    return network.to_rgb(images).tanh()


def standardized(*axes):
    return lambda x: (x - x.mean(axes, keepdim=True)) / (x.var(axes, correction=0, keepdim=True) + 1e-5).sqrt()


def test_the_unet_is_the_plain_one_and_frozen_it_pools_its_statistics_over_the_tiles():
    network, images = make_generator("4B", 4), torch.rand(4, 3, 256, 288) * torch.arange(1, 5).view(4, 1, 1, 1) / 4
    pooled = plain_unet(network, images, standardized(0, 2, 3))
    torch.testing.assert_close(network(images), plain_unet(network, images, standardized(2, 3)), atol=1e-4, rtol=0)
    assert (network(images) - pooled).abs().max() > 0.1
    fold_statistics(network, frozen_statistics(network, [images]))
    torch.testing.assert_close(network(images[:1]), pooled[:1], atol=2e-3, rtol=0)


@pytest.mark.parametrize(("name", "halo"), [("4B", 64), ("4B", 40), ("4B", 3), ("6B", 128), ("8B", 200)])
def test_sparing_the_decoder_the_halo_changes_nothing_inside_it(name, halo):
    whole, spared, images = make_generator(name, 2), make_generator(name, 2, halo), torch.rand(1, 3, 512, 1024)
    weights = weights_of(whole) | frozen_statistics(whole, [images])
    for network in (whole, spared):
        load_weights(network, weights)
        fold_statistics(network, weights)
    inside = ..., slice(halo, -halo), slice(halo, -halo)
    torch.testing.assert_close(spared(images)[inside], whole(images)[inside], atol=1e-4, rtol=0)


def test_the_correction_starts_as_the_identity_and_its_filter_neither_shifts_nor_tints():
    network, images = make_generator("correction", 4), torch.rand(1, 3, 20, 24)
    assert torch.equal(network(images), images)
    torch.nn.init.normal_(network.quadrant)
    flat = torch.rand(1, 3, 1, 1).expand(1, 3, 9, 9)
    torch.testing.assert_close(network(flat), flat, atol=1e-4, rtol=0)
    for axis in (2, 3):
        torch.testing.assert_close(network(images.flip(axis)).flip(axis), network(images), atol=1e-4, rtol=0)


def test_patch_nce_is_the_cross_entropy_of_finding_each_place_within_its_own_image():
    loss, source, result = PatchNce([5], 16), torch.randn(2, 5, 3, 4, requires_grad=True), torch.randn(2, 5, 3, 4)
    keys, queries = (loss.heads[0](each.flatten(2).mT).detach().numpy() for each in (source, result))
    keys, queries = (each / np.linalg.norm(each, axis=2, keepdims=True) for each in (keys, queries))
    odds = np.exp(np.einsum("nic,njc->nij", queries, keys) / 0.07)
    expected = -np.log(np.einsum("nii->ni", odds) / odds.sum(axis=2)).mean(axis=1)
    values = loss([source], [result])
    np.testing.assert_allclose(values.detach(), expected, rtol=1e-4)
    values.sum().backward()
    assert source.grad is None


@pytest.mark.parametrize(
    ("kind", "of_discriminator", "of_generator"),
    [("least-squares", (0.2**2 + 0.3**2) / 2, 0.7**2), ("log", (0.37110 + 0.85436) / 2, 0.55436)],
)
def test_gan_losses(kind, of_discriminator, of_generator):
    real, made, judge = torch.full((2, 1), 0.8), torch.full((2, 1), 0.3), torch.nn.Identity()
    assert discriminator_loss(judge, real, made, kind) == pytest.approx(of_discriminator, abs=1e-4)
    assert generator_loss(judge, made, kind) == pytest.approx(of_generator, abs=1e-4)
