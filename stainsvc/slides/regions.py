"""Annotations that say which of a slide's tissue steers a fit."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Mask
from stainsvc.base.errors import InputError, UsageError
from stainsvc.slides.areas import Area
from stainsvc.slides.file_types import is_file, is_folder
from stainsvc.slides.geojson import Outline, read_outlines
from stainsvc.slides.slide import Slide
from stainsvc.slides.sources import output_name

MAX_OUTLINE = 200_000_000  # pixels of edges, which is what the time to use them grows with
IGNORED = "Ignore*"
"""QuPath's class for what no analysis should use."""

_SUFFIXES = (".geojson", ".json")


@dataclass(frozen=True, eq=False)
class Regions:
    """In the level-0 pixels of the slide as it is opened, which are QuPath's."""

    path: Path
    included: Area | None
    """None stands for the whole slide."""
    excluded: Area

    @property
    def digest(self) -> str:
        included = b"all" if self.included is None else self.included.edges.astype("<f8").tobytes()
        return hashlib.sha256(included + b" but " + self.excluded.edges.astype("<f8").tobytes()).hexdigest()

    def contains(self, pixels: NDArray[np.int64]) -> Mask:
        """For (..., 2) x and y."""
        flat = pixels.reshape(-1, 2)
        inside = ~self.excluded.contains(flat)
        if self.included:
            inside &= self.included.contains(flat)
        return inside.reshape(pixels.shape[:-1])


@dataclass(frozen=True)
class RegionChoice:
    """A GeoJSON file, or a folder with one for each slide, and the classes to use."""

    path: Path
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    _last: dict[Path, Regions] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def create(
        cls, path: str | os.PathLike[str] | None, include: Iterable[str] | None, exclude: Iterable[str] | None
    ) -> Self | None:
        """None without a path. Raises UsageError, or InputError for a file that could serve no slide."""
        names = [(given,) if isinstance(given, str) else tuple(given or ()) for given in (include, exclude)]
        if path is None:
            if any(names):
                raise UsageError("Classes to include or exclude need annotations. Give them with --regions.")
            return None
        choice = cls(Path(path), *names)
        if not is_folder(choice.path):
            choice._load(choice.path)
        return choice

    def for_slide(self, slide: Slide) -> Regions | None:
        """None if there is nothing to exclude from it. Raises InputError."""
        file = self.file_for(slide)
        return self._load(file) if file else None

    def file_for(self, slide: Slide) -> Path | None:
        """The file that `for_slide` reads."""
        if not is_folder(self.path):
            return self.path
        stems = [str(slide.name), slide.name.name]
        if slide.name.name == output_name(slide.path).name:  # and so not one of several framings of the file
            stems.append(slide.path.name)
        files = [self.path / f"{stem}{suffix}" for stem in stems for suffix in _SUFFIXES]
        if file := next(filter(is_file, files), None):
            return file
        if self._only_excludes:
            return None
        raise InputError(slide.path, f"has no annotations in {self.path}", f"Export them as {files[0]}.")

    @property
    def _only_excludes(self) -> bool:
        return bool(self.exclude) and not self.include

    def _load(self, file: Path) -> Regions:
        """Keeps the last one: a job asks several times for each slide, and often for the same file for all."""
        regions = self._last.get(file) or self._read(file)
        self._last.clear()
        self._last[file] = regions
        return regions

    def _read(self, file: Path) -> Regions:
        outlines = read_outlines(file)
        # Cells lie inside their annotation, and often have its class or another's.
        outlines = [outline for outline in outlines if not outline.is_detection] or outlines
        classes = ", ".join(sorted({outline.label for outline in outlines})[:20]) or "none"
        for name in (*self.include, *self.exclude) if file == self.path else ():  # one slide of many may lack a class
            if not any(_is_in(outline, [name]) for outline in outlines):
                raise InputError(file, f"has no region of the class '{name}'", f"Its classes: {classes}.")
        barred = self.exclude if IGNORED.casefold() in map(str.casefold, self.include) else (*self.exclude, IGNORED)
        excluded = [outline.rings for outline in outlines if _is_in(outline, barred)]
        wanted = [outline for outline in outlines if not self.include or _is_in(outline, self.include)]
        included = [outline.rings for outline in wanted if not _is_in(outline, barred) and not self._only_excludes]
        if not included and self.include:
            raise InputError(
                file, f"has no region of the class {' or '.join(self.include)}", f"Its classes: {classes}."
            )
        if not (outlines or self._only_excludes):
            raise InputError(file, "has no annotation with an area", "Draw one; points and lines do not count.")
        regions = Regions(file, Area.of(included) if included else None, Area.of(excluded))
        length = sum(area.edge_lengths.sum() for area in (regions.included, regions.excluded) if area)
        if length > MAX_OUTLINE:
            cause = f"has {length:,.0f} pixels of outline; the limit is {MAX_OUTLINE:,}"
            raise InputError(file, cause, "Simplify its shapes, or use fewer.")
        return regions


def _is_in(outline: Outline, classes: Iterable[str]) -> bool:
    """A class includes those derived from it, as Tumor does Tumor: Positive."""
    own = _parts(outline.label)
    return any(own[: len(wanted)] == wanted for wanted in map(_parts, classes))


def _parts(name: str) -> list[str]:
    return [part.strip() for part in unicodedata.normalize("NFC", name).casefold().split(":")]
