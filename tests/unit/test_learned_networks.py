"""The parts of StainGAN, StainNet and the mixtures, against known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm, poisson

from stainsvc.training.train import Training

torch = pytest.importorskip("torch")

from stainsvc.learning.tensors import to_images  # noqa: E402
from stainsvc_plugins.mixture.classes import negative_log_likelihood  # noqa: E402
from stainsvc_plugins.mixture.hsd import from_hsd, to_hsd  # noqa: E402
from stainsvc_plugins.resflow.flow import Flow, LipSwish, log_determinant  # noqa: E402
from stainsvc_plugins.staingan.learners import ImagePool, PaperLearner  # noqa: E402
from stainsvc_plugins.staingan.resnet import Mirror  # noqa: E402
from stainsvc_plugins.stainnet.learner import make_network  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def paper(method):
    return Training.create(method, "paper").trainer


def test_the_networks_have_their_published_sizes():
    with torch.device("meta"):
        cycle, flow, deep = PaperLearner(paper("staingan")), paper("resflow").classifier(), paper("dcgmm").classifier()
    assert count(cycle.generators[0]) == 11_378_179
    assert count(cycle) == 2 * (11_378_179 + 2_764_737)
    assert count(make_network()) == 1283
    convolutions = (4 * 9 * 128 + 128) + (128 * 128 + 128) + (128 * 9 * 4 + 4)
    assert count(flow) == 16 * (convolutions + 3 + 2 * 4)  # with each activation's one, and ActNorm's
    kernels = 9 * (32 + 32 * 64 + 64 * 64 + 64 * 128 + 2 * 128 * 128 + 128 * 64 + 32 * 4) + 64 * 32
    assert count(deep) == kernels + 2 * 32 + 3 * 64 + 3 * 128 + 4


def test_mirroring_is_reflection_padding():
    images = torch.rand(2, 3, 5, 8)
    assert torch.equal(Mirror(3)(images), torch.nn.ReflectionPad2d(3)(images))


def test_a_full_pool_swaps_half_of_the_images_and_loses_none():
    pool, given = ImagePool(10, 2), torch.arange(410.0).view(-1, 1, 1, 1).expand(-1, 3, 2, 2)
    shown = torch.cat([pool(batch) for batch in given.split(2)])[:, 0, 0, 0]
    assert shown[:10].tolist() == list(range(10))
    assert 170 < (shown[10:] < torch.arange(10, 410)).sum() < 230
    assert sorted([*shown[10:].tolist(), *pool.images[:, 0, 0, 0].tolist()]) == list(range(410))


def test_hsd_has_the_textbook_values_and_comes_back_for_any_colour():
    glass = (240.0, 230.0, 235.0)
    rgb = torch.tensor(np.array([glass * np.exp([-0.3, -0.9, -0.6]), glass]), dtype=torch.float32).view(1, 1, 2, 3)
    assert_allclose(to_hsd(to_images(rgb), glass)[0, 0], [[0.6, -0.5, 0.5 / 3**0.5], [0, 0, 0]], atol=1e-4)
    images = to_images(torch.randint(1, 256, (2, 40, 40, 3)))
    assert_allclose(from_hsd(to_hsd(images, glass), glass), images, atol=1e-4)


@pytest.mark.parametrize("capped", [False, True])
def test_the_likelihood_is_that_of_each_images_weighted_gaussians(capped):
    hsd, shares = torch.rand(2, 9, 7, 3) * 0.9, torch.randn(2, 9, 7, 4).softmax(-1)
    expected = []
    for pixels, weights in zip(hsd.flatten(1, 2).numpy(), shares.flatten(1, 2).numpy(), strict=True):
        likelihood = 0
        for share in weights.T:
            mean = np.average(pixels, 0, share)
            spread = np.sqrt(np.average((pixels - mean) ** 2, 0, share))
            likelihood += share * np.cbrt(norm.pdf(pixels, mean, spread).prod(axis=1))
        expected.append(-np.log(np.minimum(likelihood, 1 if capped else np.inf)))
    assert negative_log_likelihood(hsd, shares, capped=capped).item() == pytest.approx(np.mean(expected), abs=5e-4)


def test_the_log_determinant_and_its_gradient_are_right_on_average(monkeypatch):
    """The average is taken exactly: over every length of the series, and with the axes as probes."""
    matrix = torch.tensor([[-0.6, 0.2], [0.05, -0.4]], requires_grad=True)  # so strong that later terms count
    exact, values, estimate = torch.logdet(torch.eye(2) + matrix), torch.zeros(2, 2, requires_grad=True), 0
    monkeypatch.setattr(torch, "randn_like", lambda values: torch.eye(2))
    for further in range(16):
        monkeypatch.setattr(torch, "poisson", lambda rate, further=further: further)
        estimate += poisson.pmf(further, 2) * log_determinant(values, values @ matrix)
    assert estimate.item() == pytest.approx(exact.item(), abs=1e-3)
    assert_allclose(*(torch.autograd.grad(each, matrix)[0] for each in (estimate, exact)), atol=5e-3)


def test_no_layer_of_the_flow_stretches():
    flow = Flow(classes=2, blocks=1, width=3)
    with torch.no_grad():
        for parameter in flow.parameters():
            parameter.normal_()
        flow.constrain()
        for layer in flow.blocks[0].change[1::2]:
            impulses = torch.eye(layer.in_channels * 100).view(-1, layer.in_channels, 10, 10)
            matrix = torch.conv2d(impulses, layer.weight, padding=layer.padding).flatten(1)
            assert 0.9 < torch.linalg.matrix_norm(matrix, 2) < 0.9801
        assert (LipSwish()(torch.linspace(-9, 9, 1801)).diff() * 100).abs().max() < 1.0001
