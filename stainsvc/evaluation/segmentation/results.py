"""What a study found. Its JSON is the stored format."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal, TypeVar

from pydantic import Field

from stainsvc.base.records import Record
from stainsvc.base.version import SOFTWARE
from stainsvc.evaluation.segmentation.design import Arm, Lesson, Sites
from stainsvc.evaluation.segmentation.lessons import Course, Outcome, Scored
from stainsvc.evaluation.segmentation.settings import Settings
from stainsvc.evaluation.statistics import Comparison, Difference, compare, holm

K = TypeVar("K")


class Score(Record):
    arm: str
    seed: int
    site: str
    image: str
    dice: float


class Row(Record):
    """One arm. Seeds are averaged within an image, and images within a site."""

    name: str
    dice: float
    """The mean over sites."""
    sites: dict[str, float]
    images: dict[str, float]
    seeds: tuple[float, ...]
    """The mean over sites, for each seed alone."""


class Contrast(Record):
    """A comparison that was planned before the study ran."""

    by_site: Difference
    by_image: Difference
    """Too hopeful where a site's images resemble each other."""
    holm_p: float
    """Of the test by site, corrected for the number of contrasts."""
    sites_better: int


class Study(Record):
    format_version: Literal[1] = 1
    software: str = SOFTWARE
    source: str
    settings: Settings
    folds: tuple[Sites, ...]
    """The sites that were left out together."""
    rows: tuple[Row, ...]
    contrasts: tuple[Contrast, ...]
    comparison: Comparison
    """Of all rows, by site."""
    training_dice: float
    """Of the baseline, on the images that it was trained on."""
    networks: int
    cpu_seconds: float
    """Of training and scoring them, in this run or an earlier one."""
    devices: tuple[str, ...]
    scores: tuple[Score, ...]
    pictures: dict[str, dict[str, str]] = Field(default_factory=dict, exclude=True, repr=False)
    """Data URLs by image, then by caption."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the page, the CSV files and the JSON there, in the place of any earlier ones."""
        from stainsvc.evaluation.segmentation.files import save

        save(self, Path(folder))


def summarize(
    source: str, course: Course, folds: Sequence[Sites], arms: Sequence[Arm], outcomes: Mapping[Lesson, Outcome]
) -> Study:
    site_of = {image.name: image.site for image in course.images}
    scores: dict[Arm, list[Score]] = {arm: [] for arm in arms}
    pictures = {image.name: {"mask": course.picture(image, image.mask)} for image in course.shown}
    for arm in arms:
        for lesson in (each for seed in range(course.settings.seeds) for each in arm.lessons(folds, seed)):
            scored = _scored(arm, outcomes[lesson])
            scores[arm] += [
                Score(arm=arm.name, seed=lesson.seed, site=site_of[image], image=image, dice=dice)
                for image, dice in sorted(scored.dice.items())
            ]
            for image in pictures.keys() & scored.pictures:
                pictures[image][arm.name] = scored.pictures[image]
    rows = {arm: _row(arm.name, scores[arm]) for arm in arms}
    by_site = _compared({row.name: row.sites for row in rows.values()})
    return Study(
        source=source,
        settings=course.settings,
        folds=tuple(folds),
        rows=tuple(rows.values()),
        contrasts=_contrasts(rows, by_site),
        comparison=by_site,
        training_dice=fmean(
            dice for each in outcomes.values() if each.training for dice in each.training.dice.values()
        ),
        networks=len(outcomes),
        cpu_seconds=round(sum(each.cpu_seconds for each in outcomes.values()), 1),
        devices=tuple(sorted({each.device for each in outcomes.values()})),
        scores=tuple(score for arm in arms for score in scores[arm]),
        pictures=pictures,
    )


def _scored(arm: Arm, outcome: Outcome) -> Scored:
    scored = outcome.normalized if arm.normalizes_unseen else outcome.plain
    assert scored is not None
    return scored


def _row(name: str, scores: Sequence[Score]) -> Row:
    sites = _means(scores, lambda score: score.site)
    by_seed = _means(scores, lambda score: (score.seed, score.site))
    return Row(
        name=name,
        dice=fmean(sites.values()),
        sites=sites,
        images=_means(scores, lambda score: score.image),
        seeds=tuple(fmean(by_seed[seed, site] for site in sites) for seed in sorted({each.seed for each in scores})),
    )


def _means(scores: Iterable[Score], key: Callable[[Score], K]) -> dict[K, float]:
    groups = defaultdict(list)
    for score in sorted(scores, key=lambda score: (score.site, score.image, score.seed)):
        groups[key(score)].append(score.dice)
    return {name: fmean(values) for name, values in groups.items()}


def _compared(values: Mapping[str, Mapping[str, float]]) -> Comparison:
    comparison = compare(values, higher_is_better=True)
    assert comparison is not None  # a study has several arms and sites
    return comparison


def _contrasts(rows: Mapping[Arm, Row], by_site: Comparison) -> tuple[Contrast, ...]:
    by_image = _compared({row.name: row.images for row in rows.values()})
    of_sites, of_images = (
        {(each.first, each.second): each for each in test.differences} for test in (by_site, by_image)
    )
    pairs = [(rows[rival], row) for arm, row in rows.items() for rival in arm.rivals]
    p_values = [of_sites[rival.name, row.name].t_p for rival, row in pairs]
    return tuple(
        Contrast(
            by_site=of_sites[rival.name, row.name],
            by_image=of_images[rival.name, row.name],
            holm_p=p,
            sites_better=sum(dice > rival.sites[site] for site, dice in row.sites.items()),
        )
        for (rival, row), p in zip(pairs, holm([1.0 if p is None else p for p in p_values]), strict=True)
    )
