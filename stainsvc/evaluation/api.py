"""`stainsvc.evaluate`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stainsvc.base.errors import InputError, UsageError
from stainsvc.base.text import readable
from stainsvc.base.units import counted
from stainsvc.evaluation.candidates import Candidate, TargetLooks
from stainsvc.evaluation.leaks import note_seen_tissue, note_unknown_training, refuse_seen_images
from stainsvc.evaluation.results import BLUR, NOTHING, Evaluation, Example, LeftOut, Row, Score
from stainsvc.evaluation.scoring import Scorer
from stainsvc.evaluation.settings import Settings
from stainsvc.evaluation.statistics import SIGNIFICANCE
from stainsvc.evaluation.subjects import find_subjects
from stainsvc.evaluation.summary import compare_rows, summarize, with_cohort_values
from stainsvc.learning.devices import find_device
from stainsvc.learning.transform import NetworkNormalizer
from stainsvc.slides.geometry import ceil_div

MAX_ROWS = 64

_EXAMPLES = 6
_FEW_CASES = 6
_GET_LPIPS = 'pip install "stainsvc[lpips]"'


def evaluate(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str] | None = None,
    candidates: Iterable[Candidate | str] = (),
    *,
    progress: Callable[[int, int, str], None] = lambda number, total, name: None,
    **settings: Any,
) -> Evaluation:
    """Compare methods and models on the images in `source`, beside doing nothing and only blurring.

    `target` holds scans of the same glass in the look to reach, with the same stems. A candidate that is text is
    METHOD or METHOD:KEY=VALUE,KEY=VALUE. `settings` are the command's: `case_pattern`, `tiles`, `restained`, `lpips`,
    `lpips_backbone`, `lpips_tiles`, `source_mpp`, `threads` and `device`. `progress` is told of each image in turn.

    Raises UsageError for a model that was trained on any of the images, and InputError if none can be scored.
    """
    chosen = Settings.from_options("evaluate", settings)
    named = _by_name(candidates)
    subjects, left_out = find_subjects(Path(source), None if target is None else Path(target), chosen.case_pattern)
    cases, looks = list(dict.fromkeys(subject.case for subject in subjects)), TargetLooks(subjects)
    job_settings = {"force": True, **chosen.model_dump(include={"source_mpp", "threads", "device"})}
    jobs = {name: candidate.jobs(cases, looks, job_settings) for name, candidate in named.items()}
    if any(isinstance(job.normalizer, NetworkNormalizer) for by_case in jobs.values() for job in by_case.values()):
        find_device(chosen.device)  # or its row would only fail, image by image
    refuse_seen_images(subjects, jobs)
    scorer, backbone = _scorer(chosen, is_paired=target is not None)

    by_row: dict[str, list[Score]] = {name: [] for name in (NOTHING, BLUR, *named)}
    examples: list[Example] = []
    errors: list[InputError] = []
    unmatched, sketches = 0, {}
    for index, subject in enumerate(subjects):
        progress(index + 1, len(subjects), subject.name)
        try:
            scored = scorer.score(subject, {name: by_case[subject.case] for name, by_case in jobs.items()})
        except InputError as error:
            errors.append(error)
            continue
        for score in scored.scores:
            by_row[score.row].append(score)
        unmatched += scored.unmatched_tiles
        sketches[subject] = scored.sketch
        if index >= len(examples) * ceil_div(len(subjects), _EXAMPLES):
            examples.append(scored.example)
    if not examples:
        raise errors[0]

    by_row = {name: with_cohort_values(scores) for name, scores in by_row.items()}
    rows = [summarize(name, jobs[name][cases[0]] if name in jobs else None, each) for name, each in by_row.items()]
    left_out += [
        LeftOut(path=readable(str(each.path)), reason=readable(f"{each.cause}. {each.remedy}")) for each in errors
    ]
    case_count = len({score.case for score in by_row[NOTHING]})
    return Evaluation(
        source=readable(os.fspath(source)),
        target=None if target is None else readable(os.fspath(target)),
        images=len(by_row[NOTHING]),
        cases=case_count,
        lpips_backbone=backbone,
        rows=tuple(rows),
        comparisons=compare_rows(rows),
        scores=tuple(score for scores in by_row.values() for score in scores),
        left_out=tuple(left_out),
        notes=(
            *filter(None, [looks.note]),
            *note_seen_tissue(sketches, jobs),
            *note_unknown_training(jobs),
            *_notes(rows, case_count, unmatched, backbone, chosen),
        ),
        examples=tuple(examples),
    )


def _by_name(candidates: Iterable[Candidate | str]) -> dict[str, Candidate]:
    named: dict[str, Candidate] = {}
    for given in [candidates] if isinstance(candidates, str) else candidates:
        candidate = Candidate.parse(given) if isinstance(given, str) else given
        if (name := readable(candidate.name)) in (NOTHING, BLUR, *named):
            raise UsageError(f"'{name}' is named twice. Each row needs a name of its own.")
        named[name] = candidate
    if len(named) > MAX_ROWS:
        raise UsageError(f"That makes {len(named)} rows; the limit is {MAX_ROWS}. Compare fewer at once.")
    return named


def _scorer(settings: Settings, *, is_paired: bool) -> tuple[Scorer, str | None]:
    """And LPIPS's backbone, in words."""
    if not (settings.lpips or settings.lpips_backbone):
        return Scorer(settings, None), None
    if not is_paired:
        raise UsageError("LPIPS compares with a scan of the same glass. Give those scans as the target.")
    if missing := [package for package in ("torch", "lpips", "huggingface_hub") if not find_spec(package)]:
        raise UsageError(f"LPIPS needs {' and '.join(missing)}. Run: {_GET_LPIPS}")
    from stainsvc.evaluation.lpips import Lpips

    lpips = Lpips(settings.lpips_backbone, settings.device)
    return Scorer(settings, lpips), readable(lpips.backbone)


def _notes(rows: Sequence[Row], cases: int, unmatched: int, backbone: str | None, settings: Settings) -> Iterator[str]:
    if unmatched:
        yield f"Not found in the target scans, and so not scored: {counted(unmatched, 'tile')}."
    if backbone:
        yield f"LPIPS is on {backbone}, for up to {counted(settings.lpips_tiles, 'tile')} of each image."
    elif "psnr" in rows[0].values:
        yield f"LPIPS was left out, as it is slow. For it, {_GET_LPIPS} and add --lpips, which downloads 553 MB once."
    if "color_spread" in rows[0].values and not settings.restained:
        yield "Do not choose by colour spread, which matching each image's mean wins by construction. Add --restained."
    if any(row.held for row in rows):
        yield "Held images are scored as if forced, so that no method gains by refusing hard ones."
    if any(row.failed for row in rows):
        yield "A row with failures has means over fewer images. The tests use only the cases that all rows have."
    if cases < 2:
        yield "With one case there are no statistical tests."
    elif cases < _FEW_CASES:
        yield f"With {cases} cases only large differences reach p < {SIGNIFICANCE}, and Friedman's p is approximate."
