"""How far folds, dust and margins move the rest of a result: python -m benchmarks.artefacts DATA [--seed N]."""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from benchmarks.slides import base_picture
from benchmarks.strokes import Stroke, fits, real_fields
from stainsvc.base.arrays import Pixels, to_levels
from stainsvc.base.choices import DEFAULT_METHOD

_GLASS = 243  # levels
_SECTION, _SMALL, _LARGE = 1000, 1600, 4800  # pixels a side; a large slide is sampled in windows


def on_glass(field: Pixels, side: int, random: Generator) -> Pixels:
    """A round section in the middle of bare glass."""
    width = min(_SECTION, *field.shape[:2])
    slide = np.tile(to_levels(random.normal(_GLASS, 1, (400, 400, 3))), (side // 400, side // 400, 1))
    inside = np.hypot(*np.indices((width, width)) - width / 2) < width / 2
    start = (side - width) // 2
    slide[start : start + width, start : start + width][inside] = np.rot90(field[:width, :width], random.integers(4))[
        inside
    ]
    return slide


def folds(slide: Pixels, random: Generator, heights: tuple[float, ...]) -> Pixels:
    """Across the section, each with one or two more layers of it."""
    cover, side = np.zeros(slide.shape[:2], np.uint8), len(slide)
    for height in heights:
        left, right = (side * (height + random.uniform(-0.05, 0.05, 2))).astype(int).tolist()
        cv2.line(cover, (0, left), (side, right), 255, int(random.integers(40, 130)))
    layers = [np.minimum(np.roll(slide, shift, axis=0) / _GLASS, 1) for shift in (30, -20)[: random.integers(1, 3)]]
    return to_levels(slide * np.prod(layers, axis=0) ** (cv2.GaussianBlur(cover, (0, 0), 2)[..., np.newaxis] / 255))


def dust(slide: Pixels, random: Generator, specks: int, radius: int) -> Pixels:
    cover = np.zeros(slide.shape[:2], np.uint8)
    for centre in random.integers(len(slide), size=(specks, 2)).tolist():
        cv2.circle(cover, centre, int(random.integers(2, radius)), int(random.integers(75, 255)), -1)
    return to_levels(slide * (1 - cv2.GaussianBlur(cover, (0, 0), 2)[..., np.newaxis] / np.float32(255)))


def ring(slide: Pixels, random: Generator) -> Pixels:
    angles = np.linspace(0, 2 * np.pi, 200)
    path = len(slide) / 2 + random.uniform(900, 1500) * np.column_stack([np.cos(angles), np.sin(angles)])
    return Stroke(path, int(random.integers(60, 500)), random.uniform(10, 220, 3), 1, is_dye=True).on(slide)


def black_margin(slide: Pixels, random: Generator) -> Pixels:
    top, left = random.integers(100, 290, 2)
    return np.pad(slide[top:, left:], [(top, 0), (left, 0), (0, 0)])


ARTEFACTS: dict[str, tuple[int, Callable[[Pixels, Generator], Pixels]]] = {
    "A pen's ring around it, 60 to 500 pixels wide": (_LARGE, ring),
    "A black margin": (_SMALL, black_margin),
    "One fold, over about a tenth of it": (_SMALL, partial(folds, heights=(0.45,))),
    "Two such folds": (_SMALL, partial(folds, heights=(0.37, 0.6))),
    "40 specks of dust, over 1% of the slide": (_SMALL, partial(dust, specks=40, radius=25)),
    "400 fine specks, over 1%": (_SMALL, partial(dust, specks=400, radius=8)),
    "200 specks, over 5%": (_SMALL, partial(dust, specks=200, radius=25)),
}


def changes(source: Path, seed: tuple[int, int]) -> list[tuple[float, bool]]:
    """For each artefact: the mean change of the tissue that it does not touch, in levels, and whether it passes."""
    random, field = np.random.default_rng(seed), base_picture(source)
    slides = {side: on_glass(field, side, random) for side in (_SMALL, _LARGE)}
    before = {side: fits(slide, [DEFAULT_METHOD])[0][0] for side, slide in slides.items()}
    rows = []
    for side, add in ARTEFACTS.values():
        clean, marked = slides[side], add(slides[side], random)
        ((after, findings),) = fits(marked, [DEFAULT_METHOD])
        rest = clean[(clean == marked).all(axis=-1) & (clean[..., 1] < 200)][::7]
        rows.append((np.abs(np.float32(before[side](rest)) - after(rest)).mean(), not findings))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public images that the tests use")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    fields = real_fields(arguments.data)
    with ProcessPoolExecutor() as pool:
        results = np.array(list(pool.map(changes, fields, [(arguments.seed, n) for n in range(len(fields))])))
    print(f"| Added to {len(fields)} sections | Median change | Largest | 1 or more | Of those, `pass` | Largest |")
    print("|---" * 6 + "|")
    for name, (moved, passed) in zip(ARTEFACTS, results.transpose(1, 2, 0), strict=True):
        figures = f"{np.median(moved):.1f} | {moved.max():.1f} | {np.count_nonzero(moved >= 1)}"
        print(f"| {name} | {figures} | {np.count_nonzero(moved * passed >= 1)} | {(moved * passed).max():.1f} |")


if __name__ == "__main__":
    main()
