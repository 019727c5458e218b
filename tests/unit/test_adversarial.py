import math
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stainsvc
from stainsvc.base.errors import UsageError
from stainsvc.learning.adversarial_schedules import Phase, ganin_schedule, stainlib_schedule
from stainsvc.learning.balancing import DomainBalancedSampler
from stainsvc.learning.devices import torch_threads

torch = pytest.importorskip("torch")
nn, cross_entropy = torch.nn, torch.nn.functional.cross_entropy


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 4), nn.ReLU(inplace=True), nn.Linear(4, 2))


@pytest.mark.parametrize("strength", [1, 0.3, 0, -1])
def test_reversal_is_the_identity_with_a_scaled_and_negated_gradient(strength):
    features, weights = torch.randn(3, 4, requires_grad=True), torch.randn(3, 4)
    passed = stainsvc.GradientReversal(strength)(features)
    (passed * weights).sum().backward()
    assert torch.equal(passed, features)
    torch.testing.assert_close(features.grad, -strength * weights)


def test_strength_scales_the_features_gradient_once_and_the_heads_not_at_all():
    model = stainsvc.DomainAdversarial(small_network(), "0", features=4, domains=3)
    inputs, labels, domains = torch.randn(6, 5), torch.arange(6) % 2, torch.arange(6) % 3
    weights = model.network[0].weight, model.head[-1].weight
    (of_task,) = torch.autograd.grad(cross_entropy(model.network(inputs), labels), weights[0])
    of_domain = torch.autograd.grad(cross_entropy(model.head(model.network[0](inputs)), domains), weights)
    output, guesses = model(inputs, strength=0.25)
    found = torch.autograd.grad(
        Phase(0.25).loss(cross_entropy(output, labels), cross_entropy(guesses, domains)), weights
    )
    torch.testing.assert_close(found, (of_task - 0.25 * of_domain[0], of_domain[1]))


def test_the_users_network_is_left_as_it_was():
    network, inputs = small_network(), torch.randn(6, 5)
    output, guesses = stainsvc.DomainAdversarial(network, "1", features=4, domains=3)(inputs)
    assert guesses.shape == (6, 3)
    assert torch.equal(output, small_network()(inputs))
    assert torch.equal(output, pickle.loads(pickle.dumps(network))(inputs))  # a hook left behind would not pickle
    assert network.state_dict().keys() == small_network().state_dict().keys()


@pytest.mark.parametrize("shape", [(6, 4), (6, 9, 4), (6, 4, 5, 5), (6, 4, 2, 5, 5)])
def test_vectors_tokens_maps_and_volumes_are_pooled(shape):
    model = stainsvc.DomainAdversarial(nn.Sequential(nn.Tanh()), "0", features=4, domains=2)
    assert model(torch.randn(shape))[1].shape == (6, 2)


@pytest.mark.parametrize(
    ("layer", "features", "domains", "message"),
    [("x", 4, 2, "no layer 'x'.*0, 1, 2"), ("0", 4, 1, "at least 2"), ("0", 7, 2, r"\(6, 4\)"), ("1", 4, 2, "2 times")],
)
def test_a_wrong_layer_is_explained(layer, features, domains, message):
    network = small_network()
    network.append(network[1])
    with pytest.raises(UsageError, match=message):
        stainsvc.DomainAdversarial(network, layer, features=features, domains=domains)(torch.randn(6, 5))


def test_schedules():
    for step in (0, 7, 50, 100):
        assert ganin_schedule(step, 100, 2) == (pytest.approx(2 * math.tanh(step / 20)), True, True)
    task, domain, both = (0, True, False), (-1, False, True), (1, True, True)
    assert [stainlib_schedule(step) for step in range(26)] == [task] * 20 + [task, domain, both] * 2
    assert [stainlib_schedule(step).loss(1, 2) for step in (20, 21, 22)] == [1, 2, 3]


@given(st.lists(st.sampled_from("abcde"), min_size=1, max_size=40), st.integers(1, 12), st.integers(0, 9))
def test_batches_are_balanced_and_an_epoch_uses_every_item_evenly(domains, batch_size, seed):
    sampler = DomainBalancedSampler(domains, batch_size, seed=seed)
    batches = list(sampler)
    assert [len(batch) for batch in batches] == [batch_size] * len(sampler)
    drawn = [index for batch in batches for index in batch]
    assert set(drawn) == set(range(len(domains)))
    for indices in (*batches, drawn):
        counts = Counter(domains[index] for index in indices)
        assert np.ptp([counts[domain] for domain in set(domains)]) <= 1
    for domain in set(domains):
        assert np.ptp([drawn.count(index) for index, own in enumerate(domains) if own == domain]) <= 1


def test_a_data_loader_gets_new_batches_each_epoch_and_can_resume():
    domains = torch.tensor([0] * 20 + [1] * 3)
    loader = torch.utils.data.DataLoader(range(23), batch_sampler=DomainBalancedSampler(domains, 4, seed=5))
    first, second = ([batch.tolist() for batch in loader] for _ in range(2))
    assert first != second
    assert all(domains[batch].sum() == 2 for batch in first)
    resumed = DomainBalancedSampler(domains.numpy(), 4, seed=5)
    resumed.set_epoch(1)
    assert list(resumed) == second
    with pytest.raises(UsageError, match="nothing to sample"):
        DomainBalancedSampler([], 4)


def shifted_domains(seed):
    """Inputs, classes and domains. A class and a domain each shift the inputs, in directions of their own."""
    random, shifts = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(5, 12))
    labels, domains = random.integers(2, size=3000), random.integers(3, size=3000)
    inputs = shifts[labels] + shifts[2 + domains] + 0.6 * random.normal(size=(3000, 12))
    return torch.tensor(inputs, dtype=torch.float32), torch.tensor(labels), torch.tensor(domains)


def task_and_probe_accuracy(strength, seed, steps=500):
    (inputs, labels, domains), (new_inputs, new_labels, new_domains) = shifted_domains(1), shifted_domains(2)
    torch.manual_seed(seed)
    body = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 6))
    network = nn.Sequential(body, nn.Linear(6, 2))
    model = stainsvc.DomainAdversarial(network, "0", features=6, domains=3, hidden=32)
    groups = [{"params": network.parameters(), "lr": 0.002}, {"params": model.head.parameters(), "lr": 0.02}]
    optimizer = torch.optim.Adam(groups, betas=(0.5, 0.99))
    for step, batch in enumerate(DomainBalancedSampler(domains, 96, batches=steps, seed=seed)):
        phase = ganin_schedule(step, steps, strength)
        output, guesses = model(inputs[batch], strength=phase.strength)
        optimizer.zero_grad()
        phase.loss(cross_entropy(output, labels[batch]), cross_entropy(guesses, domains[batch])).backward()
        optimizer.step()
    with torch.no_grad():
        known, new = (np.c_[body(each).numpy(), np.ones(len(each))] for each in (inputs, new_inputs))
        task = (network(new_inputs).argmax(dim=1) == new_labels).float().mean().item()
    probe = np.linalg.lstsq(known, np.eye(3)[domains.numpy()], rcond=None)[0]
    return task, np.mean((new @ probe).argmax(axis=1) == new_domains.numpy())


def test_a_fresh_probe_finds_the_domain_less_well_in_new_data_while_the_task_is_learned():
    with torch_threads(1):
        plain, adversarial = ([task_and_probe_accuracy(strength, seed) for seed in range(2)] for strength in (0, 1))
    (_, exposed), (task, hidden) = np.mean(plain, axis=0), np.mean(adversarial, axis=0)
    assert task > 0.95
    assert hidden < exposed - 0.15  # single seeds give 0.18 to 0.38 less
