"""A whole study, from folders to results."""

import os
from pathlib import Path
from typing import Any

from stainsvc.evaluation.segmentation.design import list_arms, split_sites
from stainsvc.evaluation.segmentation.labelled import load_labelled
from stainsvc.evaluation.segmentation.lessons import Course
from stainsvc.evaluation.segmentation.results import Study, summarize
from stainsvc.evaluation.segmentation.running import Progress, give_all
from stainsvc.evaluation.segmentation.settings import Settings, augmenter_from, method_from
from stainsvc.learning.devices import find_device
from stainsvc.qc.pages.text import readable


def evaluate_segmentation(
    images: str | os.PathLike[str],
    masks: str | os.PathLike[str],
    *,
    runs: str | os.PathLike[str] | None = None,
    progress: Progress = lambda done, total, lesson: None,
    **options: Any,
) -> Study:
    """Train U-Nets with whole sites left out, and score each arm on those. `options` are the command's.

    The scores of finished networks are kept in the folder `runs`, and are not worked out again. With more than one
    thread it starts processes, so a script must call it under `if __name__ == "__main__":`.
    """
    settings = Settings.from_user("Segmentation", {name: value for name, value in options.items() if value is not None})
    method_from(settings.method)
    for text in settings.augmenters:
        augmenter_from(text)
    find_device(settings.device)
    course = Course(load_labelled(Path(images), Path(masks), settings), settings)
    folds = split_sites((image.site for image in course.images), settings.folds)
    for site in (site for fold in folds for site in fold):
        course.template((site,))  # to refuse a blank site now, and not an hour on
    arms = list_arms(settings.augmenters, folds)
    lessons = [lesson for seed in range(settings.seeds) for arm in arms for lesson in arm.lessons(folds, seed)]
    outcomes = give_all(course, list(dict.fromkeys(lessons)), None if runs is None else Path(runs), progress)
    return summarize(readable(os.fspath(images)), course, folds, arms, outcomes)
