"""The images to score, each with its case and its other scan."""

import re
from dataclasses import dataclass
from pathlib import Path

from stainsvc.base.errors import UsageError
from stainsvc.base.text import readable
from stainsvc.evaluation.results import LeftOut
from stainsvc.slides.pairing import pair_by_stem
from stainsvc.slides.sources import Source, find_sources

MAX_IMAGES = 20_000


@dataclass(frozen=True)
class Subject:
    name: str
    case: str
    source: Source
    target: Source | None


def find_subjects(
    source: Path, target: Path | None, case_pattern: re.Pattern[str] | None
) -> tuple[list[Subject], list[LeftOut]]:
    """And the files that have no partner."""
    sources = _listed(source)
    if target is None:
        return [_subject(each, None, case_pattern) for each in sources], []
    pairs, unpaired = pair_by_stem(sources, _listed(target))
    if not pairs:
        raise UsageError(f"No file in {source} has the stem of one in {target}. Name a slide's two scans alike.")
    reason = "has no partner with the same stem in the other folder."
    left_out = [LeftOut(path=readable(str(each.path)), reason=reason) for each in unpaired]
    return [_subject(*pair, case_pattern) for pair in pairs], left_out


def _listed(path: Path) -> list[Source]:
    if not path.exists():
        raise UsageError(f"{path}: there is no such file or folder.")
    sources = find_sources([path])
    if len(sources) > MAX_IMAGES:
        raise UsageError(f"{path} holds {len(sources):,} images; the limit is {MAX_IMAGES:,}. Score a part of them.")
    return sources


def _subject(source: Source, target: Source | None, case_pattern: re.Pattern[str] | None) -> Subject:
    name = readable(str(source.name))
    return Subject(name, find_in_name("case", case_pattern, name) if case_pattern else name, source, target)


def find_in_name(what: str, pattern: re.Pattern[str], name: str) -> str:
    """The first group, or else the whole match. An image's name has its subfolders and no extension."""
    match = pattern.search(name)
    if not (found := match and match[min(pattern.groups, 1)]):
        raise UsageError(f"The {what} pattern '{pattern.pattern}' finds nothing in '{name}'. It must, in every name.")
    return found
