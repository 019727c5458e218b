"""An augmenter with its stream of random numbers: what `stainsvc.augmenter` returns."""

import copy
import math
import os
import sys
from typing import Any, ClassVar, Self

import numpy as np

from stainsvc.base.arrays import Pixels, is_tensor
from stainsvc.base.errors import PluginError, UsageError
from stainsvc.color.jitter import Jitter, apply_jitters
from stainsvc.color.pictures import Picture, PictureStep, levels_of, through_levels
from stainsvc.color.transform import Transform
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.patches import apply_once
from stainsvc.methods.registry import make_augmenter
from stainsvc.slides.glance import glance, scattered
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import SlideLike, open_slide


def augmenter(name: str, seed: int | None = None, *, preset: str | None = None, **options: Any) -> "Augmentation":
    """The named augmenter, ready to be called on pictures. `options` override the preset's."""
    return Augmentation(make_augmenter(name, preset, options), seed)


class Augmentation(PictureStep):
    """Each picture of each call gets a draw of its own. Picklable."""

    _takes_float_arrays: ClassVar[bool] = True

    def __init__(self, augmenter: Augmenter, seed: int | None = None) -> None:
        self.augmenter = augmenter
        self._stream = _Stream(seed)
        self._slide_fit: Any = None

    def __repr__(self) -> str:
        return f"Augmentation({self.augmenter!r}, seed={self._stream.seed})"

    def for_slide(self, slide: SlideLike | Sample) -> Self:
        """For the patches of one slide, whose stains are found once and not for each. It draws from the same stream."""
        bound = copy.copy(self)
        if self.augmenter.needs_fit:
            if not isinstance(slide, Sample):
                with open_slide(slide) as opened:
                    slide = sample_slide(opened)
            bound._slide_fit = self.augmenter.fit(slide)
        return bound

    def _change(self, rgb: Picture) -> Picture:
        pictures = rgb.reshape(math.prod(rgb.shape[:-3]), *rgb.shape[-3:]) if rgb.ndim > 2 else rgb[None, None]
        count, area = len(pictures), math.prod(pictures.shape[1:3])
        rows = pictures.reshape(count, area, 3)
        draws = [self._draw(pixels) for pixels in levels_of(_thinned(rows))] if area else []
        jitters = {index: draw for index, draw in enumerate(draws) if isinstance(draw, Jitter)}
        if jitters and len(jitters) == count:
            return apply_jitters(list(jitters.values()), rows).reshape(rgb.shape)
        changed = rows.clone() if is_tensor(rows) else rows.copy()
        if jitters:
            changed[list(jitters)] = apply_jitters(list(jitters.values()), rows[list(jitters)])
        for index, draw in enumerate(draws):
            if draw is not None and index not in jitters:
                changed[index] = _apply(draw, pictures[index]).reshape(area, 3)
        return changed.reshape(rgb.shape)

    def _draw(self, pixels: Pixels) -> Transform | None:
        return draw_change(self.augmenter, self._stream.random(), pixels, self._slide_fit)


def draw_change(augmenter: Augmenter, random: np.random.Generator, pixels: Pixels, fit: Any) -> Transform | None:
    """For one picture, or None as often as its `probability` says. Without a `fit`, one is made from `pixels`."""
    if random.random() >= augmenter.probability:
        return None
    if fit is None and augmenter.needs_fit:
        fit = augmenter.fit(glance(pixels))
    drawn = augmenter.draw(random, pixels, fit)
    if not isinstance(drawn, Transform | None):
        raise PluginError(
            f"{type(augmenter).__name__}.draw must return a transform or None, not {type(drawn).__name__}."
        )
    return drawn


def _thinned(rows: Picture) -> Picture:
    positions = scattered(rows.shape[1])
    return rows[:, positions] if is_tensor(rows) else rows.take(positions, axis=1)


def _apply(transform: Transform, picture: Picture) -> Picture:
    return through_levels(lambda levels: apply_once(transform, levels), picture)


class _Stream:
    """Random numbers that start afresh wherever a copy would otherwise repeat the original's.

    A DataLoader gives each worker a seed of its own, and a new one with each epoch unless the worker persists, in
    which case its stream just goes on. torchrun's processes differ by their rank.
    """

    def __init__(self, seed: int | None) -> None:
        if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
            raise UsageError(f"The seed must be a whole number from 0, or None, not {seed!r}.")
        self.seed = seed
        self._current: tuple[tuple[int, ...], np.random.Generator] | None = None

    def random(self) -> np.random.Generator:
        place = self._place()
        if self._current is None or self._current[0] != place:
            self._current = place, np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))
        return self._current[1]

    def _place(self) -> tuple[int, ...]:
        if self.seed is None:
            return (os.getpid(),)
        loading, rank = sys.modules.get("torch.utils.data"), os.environ.get("RANK", "")
        worker = loading.get_worker_info() if loading else None
        return int(rank) if rank.isdecimal() else 0, *([worker.seed] if worker else [])
