"""Whether domain-adversarial training hides the site from a fresh probe, on MoNuSeg. Prints a Markdown table.

python -m benchmarks.adversarial DATA [--seeds N] [--steps N]

The task is to tell whether a tile's middle pixel is in a nucleus. The network and the probes are trained on the upper
part of half of each site's images. They are scored on the lower part of those, and on the other images.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stainsvc.evaluation.segmentation.labelled import Labelled, load_labelled
from stainsvc.evaluation.segmentation.settings import Settings
from stainsvc.evaluation.statistics import paired_t
from stainsvc.evaluation.tables import Table, p_text
from stainsvc.learning.adversarial import DomainAdversarial
from stainsvc.learning.adversarial_schedules import Phase, ganin_schedule, stainlib_schedule
from stainsvc.learning.balancing import DomainBalancedSampler
from stainsvc.learning.tensors import to_images

SIDE, FEATURES, BATCH = 24, 32, 96
SPLIT_ROW = 350  # of 500
PROBE_STEPS = 600
RATE, HEAD_RATE = 5e-4, 5e-3  # a head that lags behind is fooled, and nothing is hidden

Schedule = Callable[[int, int], Phase]
SCHEDULES: dict[str, Schedule] = {
    "task alone": lambda step, steps: Phase(0, trains_domain=False),
    "Ganin's": ganin_schedule,
    "stainlib's": lambda step, steps: stainlib_schedule(step),
}


class Tiles(NamedTuple):
    images: Tensor
    labels: Tensor
    sites: Tensor


def cut_tiles(images: Sequence[Labelled], sites: Sequence[str], rows: slice, each: int) -> Tiles:
    """From each image, so many tiles of each class, wholly inside those rows."""
    random, tiles = np.random.default_rng(0), []
    for image in images:
        rgb, middles = image.rgb[rows], image.cover[rows][SIDE // 2 : -SIDE // 2, SIDE // 2 : -SIDE // 2]
        for label in (0, 1):
            corners = random.choice(np.argwhere(middles == 255 * label), each)
            tiles += [(rgb[y : y + SIDE, x : x + SIDE], label, sites.index(image.site)) for y, x in corners]
    pixels, labels, numbers = (torch.tensor(np.array(column)) for column in zip(*tiles, strict=True))
    return Tiles(to_images(pixels), labels, numbers)


def train(tiles: Tiles, schedule: Schedule, steps: int, seed: int) -> nn.Sequential:
    """Its first half gives the features, and they are all that its second half has to go on."""
    torch.manual_seed(seed)
    layers = [
        layer
        for inputs, outputs in ((3, 16), (16, 32), (32, 32))
        for layer in (nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())
    ]
    body = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * (SIDE // 8) ** 2, FEATURES), nn.BatchNorm1d(FEATURES))
    network = nn.Sequential(body, nn.Sequential(nn.ReLU(), nn.Linear(FEATURES, 2)))
    model = DomainAdversarial(network, "0", features=FEATURES, domains=int(tiles.sites.max()) + 1)
    groups = [{"params": network.parameters(), "lr": RATE}, {"params": model.head.parameters(), "lr": HEAD_RATE}]
    optimizer = torch.optim.AdamW(groups, betas=(0.5, 0.999), fused=True)
    rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step, batch in enumerate(DomainBalancedSampler(tiles.sites, BATCH, batches=steps, seed=seed)):
        phase = schedule(step, steps)
        output, guesses = model(tiles.images[batch], strength=phase.strength)
        losses = map(functional.cross_entropy, (output, guesses), (tiles.labels[batch], tiles.sites[batch]))
        optimizer.zero_grad()
        torch.autograd.backward(phase.loss(*losses))
        optimizer.step()
        rates.step()
    return network.eval()


def fresh_probe(features: Tensor, sites: Tensor, *, linear: bool) -> nn.Module:
    """A classifier of sites that has never met the network, whose features are frozen."""
    width, count = features.shape[1], int(sites.max()) + 1
    layers = [nn.Linear(width, count)] if linear else [nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, count)]
    probe = nn.Sequential(nn.BatchNorm1d(width, affine=False), *layers)
    optimizer = torch.optim.AdamW(probe.parameters(), 0.05 if linear else 0.01, fused=True)
    rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, PROBE_STEPS)
    for batch in DomainBalancedSampler(sites.tolist(), 240, batches=PROBE_STEPS):
        optimizer.zero_grad()
        torch.autograd.backward(functional.cross_entropy(probe(features[batch]), sites[batch]))
        optimizer.step()
        rates.step()
    return probe.eval()


def measure(network: nn.Sequential, training: Tiles, scored: Sequence[Tiles]) -> list[float]:
    """For each set, the accuracy of the task, of a linear probe and of a deeper one. Sites weigh the same."""
    with torch.no_grad():
        known, *unknown = (network[0](tiles.images) for tiles in (training, *scored))
    probes = [fresh_probe(known, training.sites, linear=linear) for linear in (True, False)]
    accuracies = []
    for tiles, features in zip(scored, unknown, strict=True):
        for judge, truth in ((network[1], tiles.labels), *((probe, tiles.sites) for probe in probes)):
            right = (judge(features).argmax(dim=1) == truth).float()
            accuracies.append(float(np.mean([right[tiles.sites == site].mean() for site in np.unique(tiles.sites)])))
    return accuracies


def split(data: Path) -> list[Tiles]:
    """To train on; from other regions of those images; and from other images, of the sites that have several."""
    folder = data / "labelled" / "monuseg"
    images = load_labelled(folder / "images", folder / "masks", Settings.from_user("", {"site_pattern": "TCGA-(..)"}))
    sites = sorted({image.site for image in images})
    known = [image for site in sites for image in [each for each in images if each.site == site][::2]]
    return [
        cut_tiles(known, sites, slice(SPLIT_ROW), 600),
        cut_tiles(known, sites, slice(SPLIT_ROW, None), 150),
        cut_tiles([image for image in images if image not in known], sites, slice(None), 250),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=1500)
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("a paired test needs two seeds")
    torch.set_num_threads(1)
    training, *scored = split(arguments.data)
    rows, baseline = [], None
    for name, schedule in SCHEDULES.items():
        print(name, file=sys.stderr)
        networks = (train(training, schedule, arguments.steps, seed) for seed in range(arguments.seeds))
        found = np.array([measure(network, training, scored) for network in networks])
        rows.append([name, *(f"{column.mean():.1%} ± {100 * column.std(ddof=1):.1f}" for column in found.T)])
        if baseline is None:
            baseline = found
        else:
            tests = map(paired_t, (found - baseline).T)
            rows.append(["p against task alone", *(p_text(test[1] if test else None) for test in tests)])
    header = [f"Other {where}: {what}" for where in ("regions", "images") for what in ("task", "linear", "MLP")]
    print(*Table("", ["Schedule", *header], rows).markdown(), sep="\n")
    print(f"\nMean ± SD over {arguments.seeds} seeds. {time.process_time():.0f} CPU seconds.")


if __name__ == "__main__":
    main()
