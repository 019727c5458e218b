"""The first half of a job: check the input, fit, and check what the fit would do."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import HeldError, InputError, PluginError, StainsvcError, describe
from stainsvc.base.threads import ordered_map
from stainsvc.color.colormap import ColorMap, GlassMap
from stainsvc.color.transform import Transform
from stainsvc.methods.lab import with_lab_glass
from stainsvc.methods.tiling import TileTransform
from stainsvc.pipeline.job import Job, SharedFit
from stainsvc.qc import rules
from stainsvc.qc.measures import Measures, measure
from stainsvc.qc.model_rules import check_model_suits, check_texture_scale
from stainsvc.slides.geometry import ceil_div
from stainsvc.slides.sample import Sample, pool_samples
from stainsvc.slides.slide import Slide
from stainsvc.slides.sources import Source

MAX_POOLED = 256  # inputs, spread evenly over a batch


@dataclass(frozen=True)
class Fit:
    transform: Transform | None
    """None if the input was held before fitting."""
    measures: Measures
    findings: tuple[rules.Finding, ...]

    def usable(self, job: Job, slide: Slide) -> Transform:
        """Raises HeldError where `normalize` would hold the slide."""
        holds = [finding.reason for finding in self.findings if finding.verdict is Verdict.HOLD]
        if self.transform is None or (holds and not job.settings.force):
            raise HeldError(f"{slide.path}: {' '.join(holds)} To use it anyway, pass force=True.")
        return self.transform


def fit_slide(job: Job, slide: Slide, sample: Sample) -> Fit:
    template, compared = job.template, job.normalizer.uses_template
    if job.model:  # so that the checks judge by the glass that the model does
        sample = with_lab_glass(sample, job.model.source.glass)
    findings = _as_they_count(job, _check_input(job, slide, sample)) if compared else []
    if rules.verdict_of(findings) is Verdict.HOLD and not job.settings.force:
        return Fit(None, measure(slide, sample, template), tuple(findings))
    depends_on_tissue = compared and not (job.model or job.shared_fit or job.normalizer.is_replica)
    has_enough = rules.is_worth_fitting(slide, sample)
    transform: Transform = GlassMap(source_glass=sample.glass, target_glass=template.glass)
    with _blaming_method(job, str(slide.path)):
        if job.shared_fit:
            transform = job.shared_fit.transform
        elif has_enough or not depends_on_tissue:
            transform = _fit(job, sample)
        measures = measure(slide, sample, template, transform)
    if compared:
        findings += _as_they_count(job, rules.check_output(measures, template, is_shared=bool(job.shared_fit)))
    if job.model:
        findings += check_texture_scale(slide, job.model, transform)
    # With a shared fit or a model, it is ordinary for one patch to be sparse, or unlike the template.
    # A replica's fit is right if it is the other program's, however unsound.
    if depends_on_tissue and has_enough:
        findings += [*rules.check_fit(measures, template), *rules.check_amount(sample, measures)]
    elif depends_on_tissue and sample.has_tissue:
        findings.append(rules.nearly_blank(sample))
    elif depends_on_tissue and not sample.coverage.dark_field:
        findings += rules.check_blank(slide, sample)
    if compared and has_enough:
        findings += rules.check_tissue(sample, template)
    return Fit(transform, measures, tuple(findings))


@contextmanager
def _blaming_method(job: Job, subject: str) -> Iterator[None]:
    if job.model and job.model.file:
        subject += f", with the model {job.model.file}"
    try:
        yield
    except StainsvcError as error:
        raise PluginError(f"{subject}: {error}") from error
    except Exception as error:  # a plugin can raise anything
        problem = f"method '{job.method}' failed ({describe(error)})"
        raise PluginError(f"{subject}: {problem}. Try another method.") from error


def _check_input(job: Job, slide: Slide, sample: Sample) -> Iterator[rules.Finding]:
    yield from rules.check_input(slide, sample, job.template)
    if job.model:
        yield from check_model_suits(slide, sample, job.model)


def _as_they_count(job: Job, findings: Iterable[rules.Finding]) -> list[rules.Finding]:
    return [found._replace(verdict=Verdict.REVIEW) if job.normalizer.is_replica else found for found in findings]


def _fit(job: Job, sample: Sample) -> Transform:
    transform = job.normalizer.fit(sample, job.model or job.template)
    if not isinstance(transform, ColorMap | TileTransform):
        raise TypeError(f"fit returned {type(transform).__name__}, not a ColorMap or a TileTransform")
    return job.placed(transform)


def with_shared_fit(job: Job, sources: Sequence[Source]) -> Job:
    """The job with one transform for all `sources`, fitted on their pooled tissue.

    Inputs that cannot be read or would be held are left out here, and get their own result later.
    """
    if not (job.normalizer.uses_template or job.normalizer.keeps_profile):
        return job  # it converts each input from that input's own profile
    chosen = sources[:: ceil_div(len(sources), MAX_POOLED)]

    def usable_sample(source: Source) -> Sample | None:
        with suppress(InputError), job.open(source) as slide:
            sample = job.sample(slide)
            held = rules.verdict_of(rules.check_input(slide, sample, job.template)) is Verdict.HOLD
            if rules.is_worth_fitting(slide, sample) and (job.settings.force or not held):
                return sample.thinned(len(chosen))
        return None

    samples = [sample for sample in ordered_map(usable_sample, chosen, job.settings.threads) if sample]
    if not samples:
        return job
    pooled = pool_samples(samples)
    with _blaming_method(job, "The shared fit"):
        transform = _fit(job, pooled)
    return replace(job, shared_fit=SharedFit(transform, transform.digest))
