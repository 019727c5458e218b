"""Training tiles. Which ones a step gets depends on the seed and the step's number alone."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stainsvc.base.arrays import Pixels
from stainsvc.color.colormap import ColorMap
from stainsvc.learning.tensors import to_images
from stainsvc.methods.lab import Lab
from stainsvc.slides.geometry import ceil_div

_POOL_PIXELS = 1 << 25  # of one lab. One pool is in use on the device while the next is read.
_POOL_TILES = 2048
_USES = 4  # of each tile in a pool, every time mirrored another way
_SURVEY_PIXELS = 1 << 22  # in one batch of `survey`


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


@dataclass(frozen=True)
class TileFeed:
    source: Lab
    target: Lab
    device: torch.device
    threads: int
    source_colors: ColorMap | None
    steps: int
    batch: int
    side: int
    glass_share: float
    seed: int
    waiting: Callable[[], None] = lambda: None
    """Called every second or so while tiles are read."""

    @property
    def pixel_size(self) -> float | None:
        """The source lab's, since its slides are what the model will be given."""
        return self.source.pixel_size

    def batches(self, first_step: int) -> Generator[tuple[Tensor, Tensor], None, None]:
        """Source and target images for each step from `first_step` on."""
        most = max(min(_POOL_PIXELS // self.side**2, _POOL_TILES) // self.batch, 1)
        per_use = min(most, ceil_div(self.steps, _USES))  # steps that take a pool once
        per_pool = per_use * _USES
        with ThreadPoolExecutor(1, thread_name_prefix="stainsvc-tiles") as reader:
            for step in range(first_step, self.steps):
                number, within = divmod(step, per_pool)
                if step == first_step:
                    coming = reader.submit(self._read_pools, number, per_use * self.batch)
                if step == first_step or not within:
                    while wait([coming], timeout=1).not_done:
                        self.waiting()
                    pools = torch.from_numpy(coming.result()).to(self.device)
                    if (number + 1) * per_pool < self.steps:
                        coming = reader.submit(self._read_pools, number + 1, per_use * self.batch)
                use, place = divmod(within, per_use)
                tiles = pools[:, place * self.batch : (place + 1) * self.batch]
                source, target = tiles.flip([(), (2,), (3,), (2, 3)][use])
                yield to_images(source), to_images(target)

    def survey(self, lab: Lab, count: int, side: int | None = None) -> Iterator[Tensor]:
        """About `count` tissue tiles of either lab as it is, as images in equal batches that fit in memory."""
        side = side or self.side
        batch = min(max(_SURVEY_PIXELS // side**2, 1), count)
        for number in range(ceil_div(count, batch)):
            self.waiting()
            tiles = lab.tiles(batch, side, self.pixel_size, derived_seed(self.seed, 2, number), self.threads)
            yield to_images(torch.from_numpy(tiles).to(self.device))

    def _read_pools(self, number: int, count: int) -> Pixels:
        """(2, count, side, side, 3). Both labs get glass in the same places, so that it cannot tell them apart."""
        random = np.random.RandomState(derived_seed(self.seed, 1, number))
        seeds = random.randint(2**31, size=2).tolist()
        with_glass = np.flatnonzero(random.random_sample(count) < self.glass_share)
        widths = random.randint(self.side // 4, 3 * self.side // 2, len(with_glass))
        pools = np.empty((2, count, self.side, self.side, 3), np.uint8)
        for pool, lab, seed in zip(pools, (self.source, self.target), seeds, strict=True):
            pool[:] = lab.tiles(count, self.side, self.pixel_size, seed, self.threads)
            for index, width, glass in zip(
                with_glass, widths, lab.glass_tiles(len(widths), self.side, seed), strict=True
            ):
                pool[index, :, :width] = glass[:, :width]
        if self.source_colors:
            pools[0] = self.source_colors(pools[0])
        return pools
