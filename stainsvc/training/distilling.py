"""Turning any model into a colour map."""

import time

import numpy as np

from stainsvc.color.lattice import fit_lattice
from stainsvc.evaluation.similarity import psnr, squared_error
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model
from stainsvc.methods.trainer import Run
from stainsvc.qc.model_rules import is_unlike
from stainsvc.slides.pairing import pair_by_stem
from stainsvc.slides.registration import RegistrationError, register
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import Source
from stainsvc.training.gate import with_gate
from stainsvc.training.holding_back import gate_slides, hold_back
from stainsvc.training.trials import Trial, try_model

_SLIDES, _TILES = 32, 64
_SCORED_SLIDES, _SCORED_TILES = 8, 24
_TILES_OF_PAIR = 12
_STEP = 17  # one pixel in so many is fitted to
_TISSUE_PER_GLASS = 5  # pixels


def distill(teacher: Model, source: Lab, run: Run, target: Lab | None = None) -> Model:
    """The colour map that comes closest to `teacher` on slides of its source lab, with its gate and scores.

    If `target` holds the same glass as the target lab scanned it, the scores say how much PSNR was lost.
    """
    started = time.perf_counter()
    if is_unlike(source.pooled, teacher.source):
        run.warn("These slides are unlike those that the model was trained on, so it may be distilled badly.")
    held_back = hold_back(source)
    before, after = [], []
    for trial in try_model(teacher, source.without(held_back), _SLIDES, _TILES, run, seed=1):
        before.append(np.maximum(trial.before.reshape(-1, 3)[::_STEP], 1) / trial.glass)
        after.append(trial.after.reshape(-1, 3)[::_STEP] / teacher.target.glass)
        run.report(min(0.8 * len(before) * len(trial.before) / _TILES, 0.8), {})
    # Bare glass and its noise stay as they are, whatever the teacher makes of such colours within tissue.
    glass = (
        source.glass_tiles(sum(map(len, before)) // _TISSUE_PER_GLASS, 1, seed=0).reshape(-1, 3) / source.pooled.glass
    )
    fingerprints = {*teacher.source.fingerprints, *(member.fingerprint for member in source.members)}
    sketches = np.unique([*teacher.source.sketches, *(member.sketch for member in source.members)], axis=0)
    student = Model(
        method="distilled",
        options={"teacher": teacher.digest},
        source=teacher.source.model_copy(update={"fingerprints": tuple(sorted(fingerprints)), "sketches": sketches}),
        target=teacher.target,
        weights=fit_lattice(np.concatenate([*before, glass]), np.concatenate([*after, glass])),
        origin=f"distilled from the {teacher.method} model {teacher.digest[:12]}",
        seconds=round(time.perf_counter() - started, 1),
    )
    judged, unseen = gate_slides(source, held_back)
    scores = {"held_back_slides": unseen, **_losses(teacher, student, judged, target, run)}
    return with_gate(student, judged, run, scores)


def _losses(teacher: Model, student: Model, source: Lab, target: Lab | None, run: Run) -> dict[str, float]:
    """On other tiles than were fitted to. Each PSNR is the mean of the slides'."""
    partners = dict(pair_by_stem(source.sources, target.sources).pairs) if target else {}
    if partners:
        source = source.only([member for member in source.members if member.source in partners])
    agreement, paired = [], []
    trials = (try_model(model, source, _SCORED_SLIDES, _SCORED_TILES, run) for model in (teacher, student))
    for taught, learned in zip(*trials, strict=True):
        run.report(0.9, {})
        agreement.append(psnr(squared_error(taught.after, learned.transform(taught.before))))
        if partners:
            try:
                paired.append(_against_scan(taught, learned, partners[taught.lab.sources[0]]))
            except RegistrationError as error:
                run.warn(f"{error.path} {error.cause}. The pair is left out.")
    scores = {"psnr_to_teacher": float(np.mean(agreement))}
    if paired:
        of_teacher, of_student = np.mean(paired, axis=0).tolist()
        scores |= {"teacher_psnr": of_teacher, "psnr_lost": of_teacher - of_student}
    elif target:
        run.warn("No target slide shows the same glass as a source slide of its stem, so no loss in PSNR is given.")
    return scores


def _against_scan(taught: Trial, learned: Trial, partner: Source) -> list[float]:
    with open_slide(taught.lab.sources[0]) as first, open_slide(partner) as second:
        tiles = list(register(first, second).tiles(_TILES_OF_PAIR))
    if not tiles:
        raise RegistrationError(first.path, f"has no tile that is found in {second.path}", "Check the pair.")
    truth = np.concatenate([tile.target[tile.mask] for tile in tiles])
    return [
        psnr(squared_error(np.concatenate([trial.transform(tile.source)[tile.mask] for tile in tiles]), truth))
        for trial in (taught, learned)
    ]
