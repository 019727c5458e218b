"""How far a random pen stroke moves the rest of a result: python -m benchmarks.strokes DATA [--seed N]."""

import argparse
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.slides import base_picture
from stainsvc.base.arrays import Floats, Pixels, to_levels
from stainsvc.color.transform import Transform
from stainsvc.pipeline.fitting import fit_slide
from stainsvc.pipeline.job import Job
from stainsvc.qc.rules import Finding
from stainsvc.slides.survey import READ_WHOLE_BELOW
from stainsvc.slides.synthetic import write_slide

METHODS = ("vahadane", "macenko", "ruifrok", "reinhard", "histogram", "khan")
_SLIDES = "slides/CMU-1-Small-Region.svs", "slides/TCGA-CR-7395-01A-01-TS1.svs"
_FIELDS = (
    *("labelled/monuseg/images/*", "pairs/mitos14/*.png", "domains/camelyon17_rois/*/*"),
    *("samples/henorm/example*", "samples/vahadane/source1*", "samples/tiatoolbox/target*"),
    "slides/openslide_refuses/OS-1-detail.ome.tif",
)
_LARGE_SIDE = 7000  # pixels; such a slide is sampled in windows
_COMPARED = 100_000  # pixels
_WIDTHS = 0.004, 0.07  # of the picture's shorter side


@dataclass(frozen=True)
class Ground:
    """What strokes are drawn on."""

    group: str
    source: Path | None
    """None for generated tissue."""
    strokes: int
    is_large: bool = False

    def picture(self, random: np.random.Generator) -> Pixels:
        """Turned and trimmed at random, so that the sample's points fall elsewhere for each seed."""
        top, left, turns = random.integers((32, 32, 4))
        picture = np.rot90(base_picture(self.source)[top:, left:], turns)
        if self.is_large:
            picture = np.pad(picture, [(0, _LARGE_SIDE - side) for side in picture.shape[:2]] + [(0, 0)], "symmetric")
        return np.ascontiguousarray(picture)


@dataclass(frozen=True)
class Stroke:
    path: Floats
    """(N, 2) x and y, in pixels."""
    width: int
    color: Floats
    opacity: float
    is_dye: bool
    """It filters the light, as a felt pen does. Otherwise it replaces it, as paint does."""

    @classmethod
    def draw(cls, shape: tuple[int, ...], random: np.random.Generator) -> "Stroke":
        size, along = np.array(shape[1::-1]), np.linspace(0, 1, 200)[:, np.newaxis]
        start, end, bend = random.uniform(0.05, 0.95, (3, 2)) * size
        line = (1 - along) * start + along * end
        curve = line + 2 * along * (1 - along) * (bend - (start + end) / 2)
        circle = np.hstack([np.cos(2 * np.pi * along), np.sin(2 * np.pi * along)])
        ring = size * (random.uniform(0.35, 0.65, 2) + random.uniform(0.12, 0.33, 2) * circle)
        return cls(
            path=(line, curve, ring)[random.integers(3)],
            width=max(round(size.min() * np.exp(random.uniform(*np.log(_WIDTHS)))), 3),
            color=random.uniform(0, 255, 3),
            opacity=min(random.uniform(0.3, 1.15), 1),
            is_dye=bool(random.integers(2)),
        )

    def on(self, picture: Pixels) -> Pixels:
        cover = cv2.polylines(np.zeros(picture.shape[:2], np.uint8), [np.int32(self.path)], False, 255, self.width)
        cover, marked = cv2.GaussianBlur(cover, (0, 0), 1.5), picture.copy()
        under = picture[cover > 0]
        ink = under * self.color / 255 if self.is_dye else self.color
        marked[cover > 0] = to_levels(under + self.opacity * cover[cover > 0, np.newaxis] / 255 * (ink - under))
        return marked


def real_fields(data: Path) -> list[Path]:
    return [path for pattern in _FIELDS for path in sorted(data.glob(pattern))]


def grounds(data: Path) -> Iterator[Ground]:
    slides, fields = [data / name for name in _SLIDES], real_fields(data)
    for source in [*slides, None]:
        yield Ground("Two real slides and a generated one, read whole", source, 60)
    for source in [*slides, fields[0], *sorted(data.glob("pairs/mitos14/*.png"))[:1]]:
        yield Ground("Four slides of 49 million pixels, tiled from real images", source, 20, is_large=True)
    for series in sorted(data.glob("slides/dicom_camelyon_*")):
        yield Ground("Two real overviews, at 29 µm a pixel", min(series.iterdir()), 80)
    for source in fields:
        yield Ground(f"{len(fields)} real fields, nearly all tissue", source, 20)


def changes(ground: Ground, seed: tuple[int, int], methods: list[str]) -> Floats:
    """(strokes, methods): the mean change, in levels, of the pixels that each stroke does not touch."""
    random = np.random.default_rng(seed)
    clean = ground.picture(random)
    spots = tuple(random.integers(0, clean.shape[:2], (_COMPARED, 2)).T)
    before = np.float32([transform(clean[spots]) for transform, _ in fits(clean, methods)])
    rows = []
    for _ in range(ground.strokes):
        marked = Stroke.draw(clean.shape, random).on(clean)
        after = np.float32([transform(clean[spots]) for transform, _ in fits(marked, methods)])
        untouched = (marked[spots] == clean[spots]).all(axis=1)
        rows.append(np.abs(after - before)[:, untouched].mean(axis=(1, 2)))
    return np.array(rows)


def fits(picture: Pixels, methods: list[str]) -> list[tuple[Transform, tuple[Finding, ...]]]:
    """By each method. A picture that is too large to be read whole is saved as a slide first, to have an overview."""
    jobs = [Job.create(method, None, None, {"force": True}) for method in methods]
    with tempfile.TemporaryDirectory() as folder:
        file, is_large = Path(folder) / "slide.svs", picture[..., 0].size > READ_WHOLE_BELOW
        if is_large:
            write_slide(file, picture)
        with jobs[0].open(file if is_large else picture) as slide:
            sample = jobs[0].sample(slide)
            found = [fit_slide(job, slide, sample) for job in jobs]
            return [(fit.usable(job, slide), fit.findings) for job, fit in zip(jobs, found, strict=True)]


def print_table(by_group: dict[str, Floats], methods: list[str]) -> None:
    def row(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|")

    row("Drawn on", "Strokes", *(f"`{method}`" for method in methods))
    print("|---" * (len(methods) + 2) + "|")
    for group, moved in by_group.items():
        row(group, len(moved), *np.count_nonzero(moved >= 1, axis=0))
    moved = np.concatenate(list(by_group.values()))
    summaries = {"Mean change, in levels": np.mean, "99th percentile": partial(np.percentile, q=99)}
    for name, summary in (summaries | {"Largest change": np.max}).items():
        row(name, "", *(f"{value:.2f}" for value in summary(moved, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public images that the tests use")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", action="append", help=f"default: {', '.join(METHODS)}")
    arguments = parser.parse_args()
    methods, cases = arguments.method or list(METHODS), list(grounds(arguments.data))
    seeds = [(arguments.seed, number) for number in range(len(cases))]
    by_group: dict[str, list[Floats]] = {}
    with ProcessPoolExecutor() as pool:
        for ground, moved in zip(cases, pool.map(partial(changes, methods=methods), cases, seeds), strict=True):
            by_group.setdefault(ground.group, []).append(moved)
    print_table({group: np.concatenate(moved) for group, moved in by_group.items()}, methods)


if __name__ == "__main__":
    main()
