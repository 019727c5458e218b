"""Running a frozen network over tiles, on any device and from any number of threads."""

import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.base.errors import PluginError, UsageError, describe
from stainsvc.learning.devices import half_precision, torch_threads
from stainsvc.learning.freezing import fold_statistics
from stainsvc.learning.tensors import load_weights, to_images, to_unrounded_levels
from stainsvc.learning.transform import MASK_REACH

_BATCH_PIXELS = 6_000_000  # four tiles of 4B
_CUDA_LANES = 4  # enough to keep an H100 busy; more only queue for the interpreter lock
# The share of light that a neighbourhood absorbs: up to the first it is glass, and from the second tissue.
_GLASS, _TISSUE = 0.04, 0.10


class Runner:
    """A GPU is served by a few threads of its own, each with a stream, while the callers' threads read and write.

    On the CPU each caller takes one tile at a time on one core, so that no result depends on how many there are.
    """

    def __init__(
        self,
        make_network: Callable[[], nn.Module],
        weights: Mapping[str, NDArray[Any]],
        device: torch.device,
        *,
        half: bool,
        fold: bool,
    ) -> None:
        self._device, self._half = device, half_precision(device) if half else None
        with torch.device("meta"):
            network = make_network()
        load_weights(network, weights)
        if fold:
            fold_statistics(network, weights)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.to(dtype=self._half, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network = network.eval().requires_grad_(False).to(device)
        if device.type == "cuda":
            torch.cuda.synchronize(device)  # other streams are about to read the weights
        self._batch_pixels = 0 if device.type == "cpu" else _BATCH_PIXELS
        lanes = _CUDA_LANES if device.type == "cuda" else 1
        self._lanes = ThreadPoolExecutor(lanes, "stainsvc-device", _open_lane, (device,))
        self._alone = threading.Lock()
        self._takes_turns = False

    def run(self, tiles: Pixels, source_glass: Triple, target_glass: Triple) -> Pixels:
        if self._device.type == "cpu":
            with torch_threads(1):
                return self._run_in_batches(torch.from_numpy(tiles.copy()), source_glass, target_glass)
        host = torch.empty(tiles.shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        host.numpy()[:] = tiles
        return self._lanes.submit(self._run_in_batches, host, source_glass, target_glass).result()

    def _run_in_batches(self, tiles: Tensor, source_glass: Triple, target_glass: Triple) -> Pixels:
        """In place."""
        start, area = 0, tiles.shape[1] * tiles.shape[2]
        while start < len(tiles):
            batch, takes_turns = tiles[start : start + max(self._batch_pixels // area, 1)], self._takes_turns
            try:
                with self._alone if takes_turns else nullcontext():
                    self._run_batch(batch, source_glass, target_glass)
                start += len(batch)
            except RuntimeError as error:  # MPS and cuDNN raise no OutOfMemoryError
                if not re.search("out of memory|ALLOC_FAILED", str(error)):
                    raise PluginError(f"The network failed ({describe(error)}). Try another --device.") from error
                self._use_less_memory(len(batch), area, takes_turns)
        return tiles.numpy()

    def _use_less_memory(self, count: int, area: int, was_alone: bool) -> None:
        """First by smaller batches, then by one lane at a time."""
        if count > 1:
            self._batch_pixels = count // 2 * area
        elif not was_alone:
            self._takes_turns = True
        else:
            raise UsageError(f"One tile does not fit in the memory of {self._device}. Use --device cpu.")

    @torch.inference_mode()
    def _run_batch(self, tiles: Tensor, source_glass: Triple, target_glass: Triple) -> None:
        pixels = tiles.to(self._device, non_blocking=self._device.type == "cuda")
        source, target = torch.tensor([source_glass, target_glass], device=self._device)
        light = pixels / source
        tissue = _tissue_mask(light)
        levels = light.mul_(target)
        chosen = [index for index, most in enumerate(tissue.amax((1, 2, 3)).tolist()) if most > 0]
        if chosen:
            some = slice(None) if len(chosen) == len(tiles) else chosen
            with torch.autocast(self._device.type, self._half, enabled=self._half is not None):
                images = self._network(to_images(pixels[some]))
            levels[some] = levels[some].lerp_(to_unrounded_levels(images), tissue[some])
        tiles.copy_(levels.clamp_(0, 255).round_().to(torch.uint8))


def _open_lane(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.cuda.set_stream(torch.cuda.Stream(device))  # type: ignore[no-untyped-call]


def _tissue_mask(light: Tensor) -> Tensor:
    """(N, H, W, 1): 0 on glass, rising to 1 on tissue. `light` is NHWC, and 1 on glass."""
    red, green, blue = light.unbind(-1)
    darkest = torch.minimum(torch.minimum(red, green), blue).clamp_(max=1)
    padded, side = functional.pad(darkest, [MASK_REACH] * 4, "replicate"), 2 * MASK_REACH + 1
    around = padded.unfold(1, side, 1).sum(-1).unfold(2, side, 1).mean(-1).div_(side)  # faster than pooling
    return around.sub_(1 - _GLASS).div_(_GLASS - _TISSUE).clamp_(0, 1).unsqueeze(-1)
