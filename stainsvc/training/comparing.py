"""Whether two labs are alike enough for one to be taken to the other."""

import numpy as np

from stainsvc.base.errors import UsageError
from stainsvc.base.units import counted
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.stains import concentrations
from stainsvc.color.tissue import Stain
from stainsvc.methods.lab import Lab
from stainsvc.methods.trainer import Run

_MOST_NAMED = 10
_UNLIKE_CONTENT = 1.5  # a ratio; two scans of one breast tumour reach 1.3, breast and lymph node 1.6 to 1.9


def check_labs(source: Lab, target: Lab, run: Run) -> None:
    """Raises UsageError if they are stained differently, and warns of slides that are left out."""
    if source.pooled.stain is not target.pooled.stain:
        raise UsageError(
            f"The source lab's slides, such as {source.members[0].source.path}, look like {source.pooled.stain}, "
            f"but the target's, such as {target.members[0].source.path}, like {target.pooled.stain}. "
            "A model cannot turn one stain into another: choose slides of the same stain."
        )
    known = {member.fingerprint for member in target.members}
    if both := [member.source.path for member in source.members if member.fingerprint in known]:
        run.warn(f"Both labs have {counted(len(both), 'file')} in common, such as {both[0]}. Check the two folders.")
    empty = [*source.left_out, *target.left_out]
    for each in empty[:_MOST_NAMED]:
        run.warn(f"{each.path} shows no stained tissue, and is left out.")
    if len(empty) > _MOST_NAMED:
        run.warn(f"{len(empty) - _MOST_NAMED:,} more show no stained tissue, and are left out.")


def check_content(source: Lab, target: Lab, run: Run) -> None:
    """Warns if an unpaired model would mistake a difference in tissue for one in staining."""
    if source.pooled.stain is Stain.DAB:
        run.warn(
            "These are immunostains. The model will take a difference in positivity for one in staining, and change "
            "DAB's intensity. Before scoring its results, compare them with those of a template, which keeps DAB."
        )
    ratio = _cellularity(source) / _cellularity(target)
    if not 1 / _UNLIKE_CONTENT < ratio < _UNLIKE_CONTENT:
        run.warn(
            f"The two labs' tissue differs a lot: the {'source' if ratio > 1 else 'target'}'s is about "
            f"{max(ratio, 1 / ratio):.1f} times as rich in nuclei. The model will take that for a difference "
            "in staining, and a network may add or remove nuclei. Choose slides of the same kind of tissue."
        )


def _cellularity(lab: Lab) -> float:
    """The mean hematoxylin over that of nuclei, which does not depend on how strong the stain is."""
    hematoxylin = concentrations(lab.pooled.measurable, macenko_stains(lab.pooled.well_stained))[:, 0] + 1e-3
    return float(hematoxylin.mean() / np.percentile(hematoxylin, 99))
