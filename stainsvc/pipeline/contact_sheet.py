"""A picture of what an augmenter does at each of its strengths."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import InputError
from stainsvc.base.files import write_atomically
from stainsvc.methods.augmentation import Augmentation
from stainsvc.methods.augmenter import Augmenter
from stainsvc.outputs.sheets import Panel, picture_sheet
from stainsvc.pipeline.job import Job
from stainsvc.slides.sources import Source

_SHOWN, _TRIED = 3, 30  # inputs
_DRAWS = 7


def draw_contact_sheet(
    job: Job, sources: Sequence[Source], strengths: Mapping[str, Augmenter], seed: int, path: Path
) -> bool:
    """For a few inputs, a row for each strength: a crop as it is, then draws. False if no input shows tissue.

    Every strength starts from the same seed, so a column shows one draw growing stronger.
    """
    crops = _crops(job, sources)
    if not crops:
        return False
    rows: list[list[Panel]] = []
    for crop in crops:
        for caption, augmenter in strengths.items():
            augment = Augmentation(augmenter, seed)
            rows.append([("original", crop), *(("" if column else caption, augment(crop)) for column in range(_DRAWS))])
    write_atomically(path, picture_sheet(rows))
    return True


def _crops(job: Job, sources: Sequence[Source]) -> list[Pixels]:
    """From inputs spread over the list. One that cannot be read gets its error when its variants are made."""
    crops: list[Pixels] = []
    stride = max(len(sources) // _SHOWN, 1)
    for index in sorted(range(len(sources)), key=lambda each: each % stride)[:_TRIED]:
        with suppress(InputError), job.open(sources[index]) as slide:
            sample = job.sample(slide, job.settings.threads)
            crops += sample.patches[:1] if sample.has_tissue else []
        if len(crops) == _SHOWN:
            break
    return crops
