"""Running a frozen network over tiles, on any device and from any number of threads."""

import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.base.errors import UsageError
from stainsvc.learning.devices import half_precision, torch_threads
from stainsvc.learning.freezing import fold_statistics
from stainsvc.learning.tensors import load_weights, to_images, to_unrounded_levels
from stainsvc.learning.transform import MASK_REACH

_BATCH_PIXELS = 1 << 22
# The share of light that a neighbourhood absorbs: up to the first it is glass, and from the second tissue.
_GLASS, _TISSUE = 0.04, 0.10


class Runner:
    """Each thread has a CUDA stream of its own, so one reads or writes while the device computes for another.

    On the CPU each thread takes one tile at a time on one core, so that no result depends on how many there are.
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
        self._threads = threading.local()
        self._alone = threading.Lock()
        self._takes_turns = device.type == "mps"  # which cannot take work from two threads at once

    def run(self, tiles: Pixels, source_glass: Triple, target_glass: Triple) -> Pixels:
        mapped, start = np.empty_like(tiles), 0
        area = tiles.shape[1] * tiles.shape[2]
        while start < len(tiles):
            batch, takes_turns = slice(start, start + max(self._batch_pixels // area, 1)), self._takes_turns
            try:
                with self._alone if takes_turns else nullcontext(), self._stream(), torch_threads(1):
                    mapped[batch] = self._run_batch(tiles[batch], source_glass, target_glass)
                start = batch.stop
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                    raise
                self._use_less_memory(len(tiles[batch]), area, takes_turns)
        return mapped

    def _use_less_memory(self, count: int, area: int, was_alone: bool) -> None:
        """First by smaller batches, then by one thread at a time."""
        if count > 1:
            self._batch_pixels = count // 2 * area
        elif not was_alone:
            self._takes_turns = True
        else:
            raise UsageError(f"One tile does not fit in the memory of {self._device}. Use --device cpu.")

    def _stream(self) -> AbstractContextManager[object]:
        if self._device.type != "cuda":
            return nullcontext()
        if not hasattr(self._threads, "stream"):
            self._threads.stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
        return torch.cuda.stream(self._threads.stream)

    @torch.inference_mode()
    def _run_batch(self, tiles: Pixels, source_glass: Triple, target_glass: Triple) -> Pixels:
        is_cuda = self._device.type == "cuda"
        host = torch.empty(tiles.shape, dtype=torch.uint8, pin_memory=is_cuda)
        host.numpy()[:] = tiles
        pixels = host.to(self._device, non_blocking=is_cuda)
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
        return host.copy_(levels.clamp_(0, 255).round_().to(torch.uint8)).numpy()


def _tissue_mask(light: Tensor) -> Tensor:
    """(N, H, W, 1): 0 on glass, rising to 1 on tissue. `light` is NHWC, and 1 on glass."""
    red, green, blue = light.unbind(-1)
    darkest = torch.minimum(torch.minimum(red, green), blue).clamp_(max=1)
    around = functional.avg_pool2d(darkest[:, None], 2 * MASK_REACH + 1, 1, MASK_REACH, count_include_pad=False)
    return around.sub_(1 - _GLASS).div_(_GLASS - _TISSUE).clamp_(0, 1).permute(0, 2, 3, 1)
