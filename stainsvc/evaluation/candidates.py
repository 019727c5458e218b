"""What is compared, and the job with which each case is normalized."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from stainsvc.base.errors import InputError
from stainsvc.evaluation.subjects import Subject
from stainsvc.methods.model import Model
from stainsvc.methods.registry import METHODS, split_options
from stainsvc.methods.template import Template
from stainsvc.pipeline.job import Job, choose_method
from stainsvc.slides.geometry import ceil_div
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import open_slide

_MOST_TEMPLATE_SCANS = 16


@dataclass(frozen=True)
class Candidate:
    """One row of an evaluation."""

    name: str
    method: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    template: Template | str | os.PathLike[str] | None = None
    model: Model | str | os.PathLike[str] | Callable[[str], Model] | None = None
    """A function is called once with each case's name, for a model that was trained without that case."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """From METHOD or METHOD:KEY=VALUE,KEY=VALUE."""
        return cls(text, *split_options(METHODS, text))

    def jobs(self, cases: Sequence[str], looks: "TargetLooks", settings: Mapping[str, Any]) -> dict[str, Job]:
        """By case."""
        if callable(self.model):
            return {
                case: Job.create(self.method, self.template, self.options, settings, self.model(case)) for case in cases
            }
        has_goal = self.template or self.model
        if has_goal or not choose_method(self.method, self.options, None, has_template=False)[1].uses_template:
            return dict.fromkeys(cases, Job.create(self.method, self.template, self.options, settings, self.model))
        return {case: Job.create(self.method, looks.without(case), self.options, settings) for case in cases}


class TargetLooks:
    """Templates from the target scans, which have not seen the case that they are used on."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self._subjects = subjects
        self._made: dict[str | None, Template] = {}
        self.note: str | None = None
        """Where the templates came from, once one was asked for."""

    def without(self, case: str) -> Template | None:
        """None without target scans."""
        if not self._samples:
            return None
        key = case if case in self._samples and len(self._samples) > 1 else None
        if key not in self._made:
            self._made[key] = Template.of_samples([each for other, each in self._samples.items() if other != key])
        self.note = (
            "Methods without a template of their own aim at the target scans of the other cases."
            if len(self._samples) > 1
            else "The template is from a target scan that is also scored, which flatters the methods that use it."
        )
        return self._made[key]

    @cached_property
    def _samples(self) -> dict[str, Sample]:
        """By case, of one scan each."""
        scans = list({each.case: each.target for each in self._subjects if each.target}.items())
        samples = {}
        for case, scan in scans[:: max(ceil_div(len(scans), _MOST_TEMPLATE_SCANS), 1)]:
            with suppress(InputError), open_slide(scan) as slide:  # it is reported when its turn comes
                if (sample := sample_slide(slide)).has_tissue:
                    samples[case] = sample.thinned(1)
        return samples
