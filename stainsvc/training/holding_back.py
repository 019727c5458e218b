"""Keeping some slides out of training, so that the gate tries a model on what it has not seen."""

from collections.abc import Collection
from contextlib import suppress

from stainsvc.base.errors import InputError
from stainsvc.methods.lab import Lab
from stainsvc.slides.pairing import pair_by_stem
from stainsvc.slides.sources import Source

_ONE_IN = 10
_MOST = 8


def hold_back(source: Lab, target: Lab | None = None) -> set[Source]:
    """A tenth of the source's slides, so none of fewer than ten, and their partners in the target."""
    by_chance = sorted(source.members, key=lambda member: member.fingerprint)
    held = {member.source for member in by_chance[: min(len(by_chance) // _ONE_IN, _MOST)]}
    if target:
        with suppress(InputError):  # unpaired labs may repeat a name, and then have no partners
            partners = {theirs for ours, theirs in pair_by_stem(source.sources, target.sources).pairs if ours in held}
            return set() if 2 * len(partners) > len(target.members) else held | partners
    return held


def gate_slides(source: Lab, held_back: Collection[Source]) -> tuple[Lab, int]:
    """Those that were held back, or else all, and how many of them the model has not seen."""
    unseen = [member for member in source.members if member.source in held_back]
    return source.only(unseen or source.members), len(unseen)
