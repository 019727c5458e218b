"""Everything before rendering, ending in a frozen transform and a report that any machine can go on from."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import SourceChangedError
from stainsvc.base.records import Record
from stainsvc.color.colormap import ColorMap
from stainsvc.color.transform import Transform
from stainsvc.pipeline.fitting import fit_slide
from stainsvc.pipeline.job import Job
from stainsvc.qc import rules
from stainsvc.qc.model_rules import check_structure
from stainsvc.qc.pictures import take_pictures
from stainsvc.qc.report import Report, SourceFacts
from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import Slide
from stainsvc.slides.sources import Source

_LARGEST_RECORDED_TRANSFORM = 20_000  # bytes; a larger one holds a table or a profile
_MOST_RECORDED_CELLS = 10_000


class Observed(Record):
    """What rendering all or part of a slide found."""

    damage: tuple[Region, ...] = ()
    changed: tuple[Region, ...] = ()
    seconds: float = 0


@dataclass(frozen=True)
class Prepared:
    transform: Transform | None
    """None if the slide is held."""
    report: Report
    """As yet without what rendering will find."""

    def completed(self, parts: Sequence[Observed], force: bool) -> Report:
        """Its `output` is None if the result must not be published after all."""
        report, source = self.report, self.report.source
        damage = tuple(sorted({*report.damage, *(tile for part in parts for tile in part.damage)}))
        changed = tuple(sorted({cell for part in parts for cell in part.changed}))
        tissue_pixels = max(report.measures.tissue_fraction * source.width * source.height, 1)
        earlier = [rules.Finding(report.verdict, *found) for found in zip(report.codes, report.reasons, strict=True)]
        findings = _holds_first([*earlier, *check_structure(changed, tissue_pixels), *rules.check_damage(damage)])
        verdict = rules.verdict_of(findings)
        return report.model_copy(
            update={
                "verdict": verdict,
                "reasons": tuple(finding.reason for finding in findings),
                "codes": tuple(finding.code for finding in findings),
                "output": None if verdict is Verdict.HOLD and not force else report.output,
                "damage": damage,
                "changed": changed[:_MOST_RECORDED_CELLS],
                "pictures": report.pictures.marking_changed(changed, (source.width, source.height)),
                "timings": report.timings
                | ({"render": round(sum(part.seconds for part in parts), 4)} if parts else {}),
            }
        )


def prepare(job: Job, source: Source, slide: Slide, stamp: str, output_name: str, threads: int) -> Prepared:
    """`stamp` is the source's from before it was opened. `output_name` is the file's, without folders."""
    timings: dict[str, float] = {}

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        timings[stage] = round(time.perf_counter() - started, 4)

    with timed("fingerprint"):
        facts = _facts(slide, stamp, source.fingerprint())
    with timed("sample"):
        sample = job.sample(slide, threads)
    with timed("fit_and_check"):
        fit = fit_slide(job, slide, sample)
    with timed("pictures"):
        pictures = take_pictures(sample, fit.transform)
    findings = _holds_first([*fit.findings, *rules.check_source(slide)])
    verdict, recipe, transform = rules.verdict_of(findings), job.recipe_for(slide), fit.transform
    held = verdict is Verdict.HOLD and not job.settings.force
    is_small = isinstance(transform, ColorMap) and len(transform.to_bytes()) <= _LARGEST_RECORDED_TRANSFORM
    report = Report(
        verdict=verdict,
        reasons=tuple(finding.reason for finding in findings),
        codes=tuple(finding.code for finding in findings),
        output=None if held else output_name,
        recipe=recipe,
        source=facts,
        measures=fit.measures,
        transform=transform.model_dump(mode="json") if transform and is_small else None,
        damage=tuple(sorted(slide.damage)),
        timings=timings,
        pictures=pictures,
    )
    return Prepared(None if held else transform, report)


def check_unchanged(source: Source, stamp: str) -> None:
    if source.stamp() != stamp:
        raise SourceChangedError(source.path, "changed while it was being read", "Run again once it is complete.")


def _holds_first(findings: Iterable[rules.Finding]) -> list[rules.Finding]:
    return sorted(findings, key=lambda found: found.verdict is not Verdict.HOLD)


def _facts(slide: Slide, stamp: str, fingerprint: str) -> SourceFacts:
    return SourceFacts(
        fingerprint=fingerprint,
        stamp=stamp,
        format=slide.info.format,
        width=slide.region.width,
        height=slide.region.height,
        offset=(slide.crop.x, slide.crop.y),
        pixel_size=slide.pixel_size,
        magnification=slide.info.magnification,
        has_profile=slide.info.profile is not None,
    )
