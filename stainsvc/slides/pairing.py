"""Which file of one folder shows the same glass as which file of another."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from stainsvc.base.errors import InputError
from stainsvc.slides.sources import Source


class Pairing(NamedTuple):
    pairs: list[tuple[Source, Source]]
    unpaired: list[Source]
    """From either side."""


def pair_by_stem(sources: Sequence[Source], targets: Sequence[Source]) -> Pairing:
    """Where a stem occurs in several subfolders, the subfolders must agree too. Two lone files are a pair anyway."""
    if len(sources) == len(targets) == 1:
        return Pairing([(sources[0], targets[0])], [])
    repeated = {
        stem
        for side in (sources, targets)
        for stem, count in Counter(each.name.name for each in side).items()
        if count > 1
    }
    first, second = _by_key(sources, repeated), _by_key(targets, repeated)
    return Pairing(
        [(source, second[key]) for key, source in first.items() if key in second],
        [each for own, other in ((first, second), (second, first)) for key, each in own.items() if key not in other],
    )


def _by_key(side: Sequence[Source], repeated: set[str]) -> dict[str, Source]:
    found: dict[str, Source] = {}
    for source in side:
        key = str(source.name) if source.name.name in repeated else source.name.name
        if key in found:
            cause = f"has the same stem as {found[key].path}, so its partner is unclear"
            raise InputError(source.path, cause, "Rename or remove one of them.")
        found[key] = source
    return found
