"""Pixels that show the same spots in two labs' scans."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stainsvc.base.arrays import Floats
from stainsvc.base.errors import UsageError
from stainsvc.base.threads import ordered_map
from stainsvc.methods.lab import Lab, Member
from stainsvc.methods.trainer import Run
from stainsvc.slides.geometry import ceil_div
from stainsvc.slides.pairing import pair_by_stem
from stainsvc.slides.registration import RegistrationError, register
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import Source
from stainsvc_plugins.calibration.sharpness import REACH

MAX_PAIRS = 128
"""More would only take longer. Beyond it, a seeded choice is used."""

_TILES, _LEAST_TILES = 256, 4  # in all, and for each pair
_SPOTS = 60_000  # in all
_SIDE = 2 * REACH + 1


@dataclass(frozen=True)
class Spots:
    """In light relative to each slide's glass."""

    windows: Floats
    """(N, side, side, 3) around each spot in the source."""
    wanted: Floats
    """(N, 3) of the spot in the target."""


def gather_spots(source: Lab, target: Lab, seed: int, run: Run) -> tuple[Spots, list[Source]]:
    """As many from each pair, and the slides that were left out, which it also warns of."""
    pairs, left_out = pair_by_stem(source.sources, target.sources)
    if not pairs:
        names = f"{source.members[0].source.path} and {target.members[0].source.path}"
        remedy = "Give both scans of a slide the same stem, or use the method transport, which needs no pairs."
        raise UsageError(f"No file of one lab has a partner in the other, for example {names}. {remedy}")
    for lone in left_out:
        run.warn(f"{lone.path} has no partner of the same stem that shows tissue, and is left out.")
    chosen = [pairs[index] for index in sorted(np.random.RandomState(seed).permutation(len(pairs))[:MAX_PAIRS])]
    sources, targets = ({member.source: member for member in lab.members} for lab in (source, target))

    def read(pair: tuple[Source, Source]) -> Spots | RegistrationError:
        first, second = sources[pair[0]], targets[pair[1]]
        try:
            windows, wanted = _read_spots(first, second, len(chosen), seed)
        except RegistrationError as error:
            return error
        return Spots(windows / source.glass_of(first), wanted / target.glass_of(second))

    found: list[Spots] = []
    with closing(ordered_map(read, chosen, run.threads)) as results:
        for done, (pair, result) in enumerate(zip(chosen, results, strict=True), 1):
            if isinstance(result, Spots):
                found.append(result)
            else:
                run.warn(f"{result.path} {result.cause}. The pair is left out.")
                left_out += pair
                failure = result
            run.report(0.9 * done / len(chosen), {})
    if not found:
        raise RegistrationError(failure.path, f"{failure.cause}, and no other pair registered", failure.remedy)
    windows, wanted = zip(*((each.windows, each.wanted) for each in found), strict=True)
    return Spots(np.concatenate(windows), np.concatenate(wanted)), left_out


def _read_spots(source: Member, target: Member, pair_count: int, seed: int) -> tuple[Floats, Floats]:
    """In levels, from 1."""
    with open_slide(source.source) as first, open_slide(target.source) as second:
        aligned = register(first, second).tiles(max(_TILES // pair_count, _LEAST_TILES))
        tiles = [tile for tile in (each.cropped() for each in aligned) if min(tile.region[2:]) > _SIDE]
    if not tiles:
        cause = f"did not register with {target.source.path}: they overlap too little"
        raise RegistrationError(source.source.path, cause, "Check that both show the same glass.")
    random, count = np.random.RandomState(seed), ceil_div(_SPOTS, pair_count * len(tiles))
    windows, wanted = [], []
    for tile in tiles:
        y, x = random.randint(np.subtract(tile.source.shape[:2], 2 * REACH), size=(count, 2)).T
        windows.append(sliding_window_view(tile.source, (_SIDE, _SIDE, 3))[y, x, 0])
        wanted.append(tile.target[y + REACH, x + REACH])
    return np.maximum(np.concatenate(windows), 1.0), np.maximum(np.concatenate(wanted), 1.0)
