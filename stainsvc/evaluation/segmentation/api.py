"""A whole study, from folders to results."""

import os
from pathlib import Path
from typing import Any

from stainsvc.base.text import readable
from stainsvc.evaluation.segmentation.design import list_arms, split_sites
from stainsvc.evaluation.segmentation.labelled import load_labelled
from stainsvc.evaluation.segmentation.lessons import Course
from stainsvc.evaluation.segmentation.results import Study, summarize
from stainsvc.evaluation.segmentation.running import Progress, give_all
from stainsvc.evaluation.segmentation.settings import Settings
from stainsvc.learning.devices import find_device


def evaluate_segmentation(
    images: str | os.PathLike[str],
    masks: str | os.PathLike[str],
    *,
    runs: str | os.PathLike[str] | None = None,
    progress: Progress = lambda done, total, lesson: None,
    **settings: Any,
) -> Study:
    """Train U-Nets with whole sites left out, and score each arm on those. `settings` are the command's.

    The scores of finished networks are kept in the folder `runs`, and are not worked out again. With more than one
    thread it starts processes, so a script must call it under `if __name__ == "__main__":`.
    """
    chosen = Settings.from_options("evaluate segmentation", settings)
    _ = chosen.normalizer, chosen.augmenters_by_name, find_device(chosen.device)  # refused before any image is read
    course = Course(load_labelled(Path(images), Path(masks), chosen), chosen)
    folds = split_sites((image.site for image in course.images), chosen.folds)
    for site in (site for fold in folds for site in fold):
        course.template((site,))  # to refuse a blank site now, and not an hour on
    arms = list_arms(chosen.augmenters, folds)
    lessons = [lesson for seed in range(chosen.seeds) for arm in arms for lesson in arm.lessons(folds, seed)]
    outcomes = give_all(course, list(dict.fromkeys(lessons)), None if runs is None else Path(runs), progress)
    return summarize(readable(os.fspath(images)), course, folds, arms, outcomes)
