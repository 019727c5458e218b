from collections import OrderedDict

import pytest


def prepare(desk):
    torch = pytest.importorskip("torch")
    layers = OrderedDict(layer4=torch.nn.Conv2d(3, 512, 1), flat=torch.nn.Flatten(), last=torch.nn.Linear(512, 2))
    network, sites = torch.nn.Sequential(layers), [0, 0, 0, 1, 1, 2]
    dataset = [(torch.full((3, 1, 1), index / 6), index % 2, site) for index, site in enumerate(sites)]
    desk.names.update(network=network, sites=sites, dataset=dataset, untrained=network.layer4.weight.clone())
    desk.replace("10_000", "2")


def check(desk):
    assert desk.names["guesses"].shape == (64, 3)
    assert not desk.names["network"].layer4.weight.equal(desk.names["untrained"])
