"""Scoring one image in every row."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import DamageError, StainsvcError, describe
from stainsvc.base.text import readable
from stainsvc.base.threads import ordered_map
from stainsvc.evaluation.fsim import fsim
from stainsvc.evaluation.results import BLUR, NOTHING, Example, Score
from stainsvc.evaluation.settings import Settings
from stainsvc.evaluation.similarity import psnr, squared_error, ssim
from stainsvc.evaluation.specimen import Specimen, open_specimen
from stainsvc.evaluation.subjects import Subject
from stainsvc.evaluation.treatments import Treatment, blurred, normalized, unchanged
from stainsvc.pipeline.job import Job
from stainsvc.qc.pages.document import picture_url
from stainsvc.qc.rules import verdict_of
from stainsvc.slides.sketches import sketch_of

Metric: TypeAlias = Callable[[Pixels, Sequence[Pixels]], Sequence[float]]
"""Of several pictures with one reference, which is then prepared only once."""

_WORTH_REPEATING = 5  # seconds; in a longer run, loading and compiling hardly count


class Scored(NamedTuple):
    scores: list[Score]
    example: Example
    unmatched_tiles: int
    sketch: NDArray[np.uint8]


@dataclass
class Scorer:
    settings: Settings
    lpips: Metric | None
    _warm: set[str] = field(default_factory=set)

    def score(self, subject: Subject, jobs: Mapping[str, Job]) -> Scored:
        """`jobs` are by row. Raises InputError if the image cannot be scored in any."""
        treatments: dict[str, Treatment] = {NOTHING: unchanged, BLUR: blurred}
        treatments |= {row: partial(normalized, job) for row, job in jobs.items()}
        facts: dict[str, dict[str, Any]] = {}
        tiles: dict[str, list[Pixels]] = {}
        with open_specimen(subject, self.settings) as specimen:
            for row, treatment in treatments.items():
                try:
                    tiles[row], facts[row] = self._try(specimen, row, treatment, jobs.get(row))
                except Exception as error:  # a plugin's transform can raise anything
                    if row not in jobs or isinstance(error, DamageError):
                        raise
                    facts[row] = {
                        "error": readable(str(error) if isinstance(error, StainsvcError) else describe(error))
                    }
            shown = specimen.richest
        for name, values in self._against_targets(specimen.targets, list(tiles.values())).items():
            for row, value in zip(tiles, values, strict=True):
                facts[row]["values"][name] = value
        common = {"image": subject.name, "case": subject.case, "tiles": len(specimen.regions)}
        example = Example(
            image=subject.name,
            target=picture_url(specimen.targets[shown]) if specimen.targets else None,
            by_row={row: picture_url(each[shown]) for row, each in tiles.items()},
        )
        scores = [Score.model_validate({"row": row, **common, **each}) for row, each in facts.items()]
        return Scored(scores, example, specimen.unmatched, sketch_of(specimen.sample.overview.rgb))

    def _try(
        self, specimen: Specimen, row: str, treatment: Treatment, job: Job | None
    ) -> tuple[list[Pixels], dict[str, Any]]:
        """The treated tiles, and fields of their Score."""
        started = time.perf_counter()
        tiles, findings = specimen.treat(treatment)
        seconds = time.perf_counter() - started
        if job and row not in self._warm and seconds < _WORTH_REPEATING:
            self._warm.add(row)
            return self._try(specimen, row, treatment, job)
        color, values = specimen.describe(tiles)
        values["seconds"] = seconds + (specimen.sampling_seconds if job else 0)
        if self.settings.restained:
            agreement = specimen.restained(treatment)
            values |= {f"restained_{name}": getattr(agreement, name) for name in ("distance", "structure", "contrast")}
        facts: dict[str, Any] = {"color": color, "values": values}
        if job:
            recipe = job.recipe_for(specimen.slide)
            facts |= {"template": recipe.template, "model": recipe.model, "verdict": verdict_of(findings)}
            facts["reasons"] = [finding.reason for finding in findings]
        return tiles, facts

    def _against_targets(self, targets: list[Pixels], rows: list[list[Pixels]]) -> dict[str, list[float]]:
        """By measure, each row's mean over the tiles' area."""

        def means(metric: Metric, most: int = len(targets), threads: int = self.settings.threads) -> list[float]:
            count = min(most, len(targets))
            chosen = [(2 * step + 1) * len(targets) // (2 * count) for step in range(count)]
            by_tile = ordered_map(lambda tile: metric(targets[tile], [row[tile] for row in rows]), chosen, threads)
            return list(map(float, np.average(list(by_tile), 0, [targets[tile].size for tile in chosen])))

        if not targets:
            return {}
        errors = means(partial(_each, squared_error))
        values = {"psnr": list(map(psnr, errors)), "ssim": means(partial(_each, ssim)), "fsim": means(fsim)}
        return values | ({"lpips": means(self.lpips, self.settings.lpips_tiles, threads=1)} if self.lpips else {})


def _each(metric: Callable[[Pixels, Pixels], float], reference: Pixels, pictures: Sequence[Pixels]) -> list[float]:
    return [metric(reference, picture) for picture in pictures]
