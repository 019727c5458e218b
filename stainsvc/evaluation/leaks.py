"""Whether a model is scored on what it was trained on. `jobs` are by row, then by case."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.errors import UsageError
from stainsvc.base.units import counted
from stainsvc.evaluation.subjects import Subject
from stainsvc.pipeline.job import Job
from stainsvc.slides.sketches import is_among


def refuse_seen_images(subjects: Sequence[Subject], jobs: Mapping[str, Mapping[str, Job]]) -> None:
    """Raises UsageError for a file that a model was trained on, under whatever name."""
    models = {id(job.model): job.model for by_case in jobs.values() for job in by_case.values() if job.model}
    seen = {key: {*model.source.fingerprints, *model.target.fingerprints} for key, model in models.items()}
    for scan, case in ((scan, each.case) for each in subjects for scan in (each.source, each.target) if scan and seen):
        with suppress(OSError):  # it is reported when its turn comes
            fingerprint = scan.fingerprint()
            for row, by_case in jobs.items():
                if fingerprint in seen.get(id(by_case[case].model), ()):
                    raise UsageError(
                        f"{scan.path}: the model '{row}' was trained on this image, so its scores would flatter it. "
                        "Score it on other cases."
                    )


def note_unknown_training(jobs: Mapping[str, Mapping[str, Job]]) -> Iterator[str]:
    """For rows that `refuse_seen_images` cannot vouch for: imported models, and what is distilled from them."""
    for row, by_case in jobs.items():
        if any(job.model and not job.model.target.fingerprints for job in by_case.values()):
            yield f"The model '{row}' was trained elsewhere, perhaps on these very images, which would flatter it."


def note_seen_tissue(
    sketches: Mapping[Subject, NDArray[np.uint8]], jobs: Mapping[str, Mapping[str, Job]]
) -> Iterator[str]:
    """For converted copies and other scans of training slides. A likeness is no proof, so these are not refused."""
    for row, by_case in jobs.items():
        names = [
            subject.name
            for subject, sketch in sketches.items()
            if (model := by_case[subject.case].model)
            and any(is_among(sketch, look.sketches) for look in (model.source, model.target))
        ]
        if names:
            images = f"{counted(len(names), 'image')} here, such as {names[0]}"
            yield f"The model '{row}' seems to have been trained on the tissue of {images}, which would flatter it."
