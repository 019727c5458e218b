"""How large a part may be, for a transform whose speed is not known beforehand."""

import time

import numpy as np

from stainsvc.base.threads import ordered_map
from stainsvc.methods.tiling import TileTransform
from stainsvc.outputs.pyramid import CHUNK
from stainsvc.pipeline.job import Job

PART_SECONDS = 45  # in tissue; the tiles that a part shares with its neighbours add up to as much again

_MOST_ON_GPU = 64 * CHUNK**2  # pixels; a CPU takes over if the GPU's worker dies


def pixels_in_a_part(job: Job, transform: TileTransform) -> int:
    """What this worker maps in `PART_SECONDS`."""
    tiling, threads = transform.tiling, job.settings.threads
    tissue = job.model.source.pixels if job.model else job.template.pixels  # since glass may skip the work
    tile = np.resize(tissue, (1, tiling.size, tiling.size, 3))

    def trial() -> float:
        started = time.perf_counter()
        list(ordered_map(transform.map_tiles, [tile] * threads, threads))
        return time.perf_counter() - started

    seconds = min(trial(), trial())  # the first may be spent on loading or compiling
    pixels = int(PART_SECONDS * threads * tiling.stride**2 / max(seconds, 1e-6))
    return min(pixels, _MOST_ON_GPU) if job.normalizer.uses_gpu and job.settings.device != "cpu" else pixels
