"""The contract that every normalizer plugin fulfils."""

from abc import abstractmethod
from typing import ClassVar

from stainsvc.base.records import Record
from stainsvc.color.colormap import ColorMap
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample


class Normalizer(Record):
    """A method, together with its options.

    A subclass declares each option as a pydantic field with a default and a description, and is registered
    under the entry-point group ``stainsvc.normalizers``. The first line of its docstring is its summary.
    """

    uses_template: ClassVar[bool] = True
    """False for a method that converts to sRGB whatever the slide shows. It is also given slides without
    tissue, its output is tagged sRGB, and QC does not compare it with the template."""

    @abstractmethod
    def fit(self, sample: Sample, template: Template) -> ColorMap:
        """The one transform for the whole slide. The same arguments must give the same result."""
