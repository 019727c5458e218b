"""How alike a batch's colours are, before and after."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from stainsvc.base.arrays import Floats
from stainsvc.base.text import readable
from stainsvc.qc.pages import plots
from stainsvc.qc.pages.entries import Entry

_MOST_TEMPLATES = 12  # more crosses would hide the slides


class Stage(NamedTuple):
    title: str
    spread: float
    """The slides' mean distance from their own centre, in CIELAB."""
    scatter: Markup
    strip: Markup


class Cohort(NamedTuple):
    size: int
    templates: int
    stages: tuple[Stage, Stage]


def describe_cohort(entries: Sequence[Entry]) -> Cohort | None:
    """Of the published slides with tissue, so that both stages show the same ones. None for fewer than two."""
    members = [entry for entry in entries if entry.published and entry.before and entry.after]
    if len(members) < 2:
        return None
    members.sort(key=lambda entry: entry.before or ())  # dark to light
    names = [readable(entry.name) for entry in members]
    before, after = np.array([entry.before for entry in members]), np.array([entry.after for entry in members])
    templates = sorted({entry.template for entry in members if entry.template})
    targets = np.array(templates[:_MOST_TEMPLATES]).reshape(-1, 3)
    axes = plots.Axes.around(np.concatenate([before, after, targets]))

    def stage(title: str, lab: Floats) -> Stage:
        label = f"Each slide's mean tissue colour {title.lower()} normalizing"
        spread = float(np.linalg.norm(lab - lab.mean(axis=0), axis=1).mean())
        return Stage(title, spread, plots.scatter(axes, lab, names, targets, label), plots.strip(lab, label))

    return Cohort(len(members), len(templates), (stage("Before", before), stage("After", after)))
