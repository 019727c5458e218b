"""The first half of a job: check the input, fit, and check what the fit would do."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import InputError, PluginError, StainsvcError, describe
from stainsvc.base.threads import ordered_map
from stainsvc.color.colormap import ColorMap, GlassMap
from stainsvc.pipeline.job import Job, SharedFit
from stainsvc.qc import rules
from stainsvc.qc.measures import Measures, measure
from stainsvc.slides.geometry import ceil_div
from stainsvc.slides.sample import Sample, pool_samples, sample_slide
from stainsvc.slides.slide import Slide
from stainsvc.slides.sources import Source

MAX_POOLED = 256  # inputs, spread evenly over a batch


@dataclass(frozen=True)
class Fit:
    transform: ColorMap | None
    """None if the input was held before fitting."""
    measures: Measures
    findings: tuple[rules.Finding, ...]


def fit_slide(job: Job, slide: Slide, sample: Sample) -> Fit:
    template, compared = job.template, job.normalizer.uses_template
    findings = list(rules.check_input(slide, sample, template)) if compared else []
    if rules.verdict_of(findings) is Verdict.HOLD and not job.settings.force:
        return Fit(None, measure(slide, sample, template), tuple(findings))
    is_own_fit = not job.shared_fit and (rules.is_worth_fitting(slide, sample) or not compared)
    transform: ColorMap = GlassMap(source_glass=sample.glass, target_glass=template.glass)
    try:
        if job.shared_fit:
            transform = job.shared_fit.transform
        elif is_own_fit:
            transform = _fit(job, sample)
        measures = measure(slide, sample, template, transform)
    except StainsvcError as error:
        raise PluginError(f"{slide.path}: {error}") from error
    except Exception as error:  # a plugin can raise anything
        raise PluginError(
            f"{slide.path}: method '{job.method}' failed ({describe(error)}). Try another method."
        ) from error
    if compared:
        findings += rules.check_output(measures, template)
        # With a shared fit, it is ordinary for one patch to be sparse, all stroma or unlike the template.
        if is_own_fit:
            findings += [*rules.check_fit(measures, template), *rules.check_sample(sample, measures, template)]
        elif sample.has_tissue and not job.shared_fit:
            findings.append(rules.nearly_blank(sample))
    return Fit(transform, measures, tuple(findings))


def _fit(job: Job, sample: Sample) -> ColorMap:
    transform = job.normalizer.fit(sample, job.template)
    if not isinstance(transform, ColorMap):
        raise TypeError(f"fit returned {type(transform).__name__}, not a ColorMap")
    return transform


def with_shared_fit(job: Job, sources: Sequence[Source]) -> Job:
    """The job with one transform for all `sources`, fitted on their pooled tissue.

    Inputs that cannot be read or would be held are left out here, and get their own result later.
    """
    chosen = sources[:: ceil_div(len(sources), MAX_POOLED)]

    def usable_sample(source: Source) -> Sample | None:
        with suppress(InputError), job.open(source) as slide:
            sample = sample_slide(slide)
            held = rules.verdict_of(rules.check_input(slide, sample, job.template)) is Verdict.HOLD
            if rules.is_worth_fitting(slide, sample) and (job.settings.force or not held):
                return sample.thinned(len(chosen))
        return None

    samples = [sample for sample in ordered_map(usable_sample, chosen, job.settings.threads) if sample]
    if not samples:
        return job
    transform = _fit(job, pool_samples(samples))
    return replace(
        job, shared_fit=SharedFit(transform, hashlib.sha256(transform.model_dump_json().encode()).hexdigest())
    )
