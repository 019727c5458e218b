"""StainCUT on the CPU, over tissue, beside plain torch with the paper's tiling.

python -m benchmarks.networks [--side PIXELS] [--threads N] [--repeats N]
"""

import argparse
import statistics
import time

import numpy as np
import torch

from stainsvc.base.threads import ordered_map
from stainsvc.learning.devices import half_precision, torch_threads
from stainsvc.learning.tensors import load_weights
from stainsvc.methods.contract import ModelNormalizerContract
from stainsvc.methods.contract.scans import SOURCE, sample_of
from stainsvc.methods.tiling import Blender
from stainsvc.slides.geometry import Region
from stainsvc.slides.synthetic import generate_section
from stainsvc_plugins.staincut import StainCut
from stainsvc_plugins.staincut.generators import make_generator


class Quick(ModelNormalizerContract):
    """For its `model`. Speed does not depend on what was learned."""

    method, training = "staincut", {"steps": 1}


class Full(Quick):
    training = Quick.training | {"generator": "4B", "width": 64, "batch": 1, "side": 64}


@torch.inference_mode()
def plain_torch(network, rgb, threads):
    """Float32, each tile's own statistics, tiles of 512 that overlap by 128, and torch's own threads."""
    images = torch.tensor(rgb).permute(2, 0, 1).contiguous()[None] / 127.5 - 1
    total, weights = torch.zeros_like(images), torch.zeros(images.shape[2:])
    ramp = torch.minimum(torch.arange(512) + 0.5, 511.5 - torch.arange(512))
    with torch_threads(threads):
        for y, x in np.ndindex((len(rgb) - 128) // 384, (len(rgb) - 128) // 384):
            at = ..., slice(384 * y, 384 * y + 512), slice(384 * x, 384 * x + 512)
            tile = images[at]
            *skipped, tile = [tile := layer(tile) for layer in network.encoder]
            for layer in network.decoder:
                tile = torch.cat([layer(tile), skipped.pop()], 1)
            total[at] += network.to_rgb(tile).tanh() * torch.outer(ramp, ramp)
            weights[at] += torch.outer(ramp, ramp)
    return ((total / weights + 1) * 127.5).round().byte()


def ours(transform, rgb, threads):
    """As a slide is rendered: each thread takes whole chunks."""
    whole = Region(0, 0, len(rgb), len(rgb))
    blender = Blender(transform, lambda region: rgb[region.slices], whole[2:])
    return list(ordered_map(blender.read, whole.pieces((1024, 1024)), threads))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2048, help="512, 2048 and 5120 are whole tiles for both")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rgb = SOURCE.scan(generate_section((arguments.side,) * 2, tissue_share=1))
    full, quick = Full.model(), Quick.model()
    network, sample = make_generator("4B", 64), sample_of(rgb)
    load_weights(network, full.weights)
    half = str(half_precision(torch.device("cpu")) or torch.float32).removeprefix("torch.")
    contenders = {
        "4B, plain torch": (plain_torch, network),
        f"4B, by default ({half})": (ours, StainCut().fit(sample, full).on("cpu")),
        "4B, precision=full": (ours, StainCut(precision="full").fit(sample, full).on("cpu")),
        "Quick preset": (ours, StainCut().fit(sample, quick).on("cpu")),
    }
    times = {name: [] for name in contenders}
    for function, subject in contenders.values():
        function(subject, rgb[:512, :512], 1)  # loading is not timed
    for _ in range(arguments.repeats):  # in turns, so that a machine's drift hits all alike
        for name, (function, subject) in contenders.items():
            wall, processor = time.perf_counter(), time.process_time()
            function(subject, rgb, arguments.threads)
            times[name].append((time.perf_counter() - wall, time.process_time() - processor))
    medians = {
        name: np.array([statistics.median(each) for each in zip(*runs, strict=True)]) for name, runs in times.items()
    }
    print(
        f"| {arguments.threads} threads | MP/s | Speed-up | MP for each CPU second | Speed-up |\n|---|---|---|---|---|"
    )
    for name, seconds in medians.items():
        rates, gains = arguments.side**2 / 1e6 / seconds, medians["4B, plain torch"] / seconds
        print(f"| {name} | {rates[0]:.2f} | {gains[0]:.1f} | {rates[1]:.2f} | {gains[1]:.1f} |")


if __name__ == "__main__":
    main()
