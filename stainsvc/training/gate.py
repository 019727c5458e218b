"""The tests that a model must pass to be trusted: the ways in which learned normalizers are known to fail."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, Triple, to_levels
from stainsvc.color.colormap import GlassMap
from stainsvc.color.lab import to_lab
from stainsvc.evaluation.tissue import tissue_places
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import GateCheck, Model
from stainsvc.methods.tiling import TileTransform
from stainsvc.methods.trainer import Run
from stainsvc.qc.structure import grey, structure_kept
from stainsvc.training.trials import TILE_SIDE, Trial, try_model

_SLIDES, _TILES = 8, 24
_BLOCK = 16  # pixels a side; about a nucleus, and enough to even out noise
_NOISE_DENSITY = 0.03  # as in the StainCUT paper's figure 13
_STRIP = 128  # pixels across the strips in which seams are looked for
_PIXELS = 20_000


@dataclass(frozen=True)
class _Limit:
    name: str
    limit: float
    meaning: str
    """With a place for the value."""
    is_least: bool = False

    def check(self, value: float) -> GateCheck:
        passed = value >= self.limit if self.is_least else value <= self.limit
        meaning = self.meaning.format(value)
        return GateCheck(name=self.name, passed=passed, value=round(value, 4), limit=self.limit, meaning=meaning)


_GLASS = _Limit("glass", 6, "Bare glass ends up to {:.1f} levels from the target's.")
_NOISE = _Limit("noise", 12, "Specks of noise on glass grow into marks of up to {:.1f} levels.")
_INVERSION = _Limit("inversion", 5, "Darker tissue comes out up to {:.1f} levels lighter than paler tissue.")
_STRUCTURE = _Limit("structure", 0.8, "Of the detail in the worst slide, a share of {:.2f} is kept.", is_least=True)
_SEAMS = _Limit("seams", 0.5, "Moving the tile grid changes the result by {:.2f} levels on average.")
_SEAM_LINE = _Limit("seams", 2, "Moving the tile grid changes the worst line of pixels by {:.2f} levels.")
_CLOSER = _Limit("closer", 0.99, "The tissue's colours end {:.2f} times as far from the target's as they began.")


def with_gate(model: Model, lab: Lab, run: Run, scores: Mapping[str, float] | None = None) -> Model:
    """The model with its gate and scores, from slides of its source lab. It warns of each check that fails."""
    worst: dict[_Limit, list[float]] = {limit: [] for limit in _SLIDE_CHECKS}
    before, after, seams = [], [], None
    for trial in try_model(model, lab, _SLIDES, _TILES, run):
        for limit, measure in _SLIDE_CHECKS.items():
            run.report(1.0, {})
            worst[limit].append(measure(trial, model))
        seams = seams or _check_seams(trial, model)
        before.append(_tissue(trial.before, trial.glass))
        after.append(_tissue(trial.after, model.target.glass))
    assert seams
    if isinstance(trial.transform, TileTransform) and not model.pixel_size and not lab.pixel_size:
        run.warn("The model acts on texture, but cannot refuse other pixel sizes unless --source-mpp gives its own.")
    start, end = (color_distance(np.concatenate(pixels), model.target.pixels) for pixels in (before, after))
    gate = (
        *(limit.check(min(values) if limit.is_least else max(values)) for limit, values in worst.items()),
        seams,
        _CLOSER.check(end / max(start, 1e-3)),
    )
    for check in gate:
        if not check.passed:
            run.warn(f"The model fails the gate's check '{check.name}'. {check.meaning} The limit is {check.limit:g}.")
    measured = {"distance_before": start, "distance_after": end, "structure_kept": fmean(worst[_STRUCTURE])}
    rounded = {name: round(value, 4) for name, value in {**measured, **(scores or {})}.items()}
    return model.model_copy(update={"gate": gate, "scores": rounded})


def color_distance(first: Pixels, second: Pixels) -> float:
    """Between two sets of (N, 3) pixels, in CIELAB units: the sliced Wasserstein distance.

    It is scaled so that two sets that differ by a shift are that far apart.
    """
    axes = np.linalg.qr(np.random.RandomState(0).standard_normal((5, 3, 3))).Q.reshape(-1, 3)
    ranks = np.linspace(0.01, 0.99, 50)
    # By chance and not by a stride, since a lab's pixels are its slides' in turn.
    chosen = (np.random.RandomState(0).permutation(pixels)[:_PIXELS] for pixels in (first, second))
    one, other = (np.quantile(axes @ to_lab(pixels).T, ranks, axis=1) for pixels in chosen)
    return float(np.sqrt(3 * np.mean((one - other) ** 2)))


def _tissue(tiles: Pixels, glass: Triple) -> Pixels:
    """As many stained pixels for each slide."""
    pixels = tiles.reshape(-1, 3)
    return pixels[np.resize(tissue_places(pixels, glass), _PIXELS)]


def _tinting(trial: Trial, model: Model) -> float:
    """On glass alone, on glass that shares a tile with tissue, and on pure white, which must not end below glass."""
    glass, half = _glass_tile(trial), TILE_SIDE // 2
    beside = glass.copy()
    beside[:half, :half] = trial.before[0, half // 2 : -half // 2, half // 2 : -half // 2]
    pictures = np.stack([glass, beside, np.full_like(glass, 255)])
    alone, near_tissue, white = trial.transform(pictures)
    near_tissue[: half + _BLOCK, : half + _BLOCK] = alone[: half + _BLOCK, : half + _BLOCK]
    darkening = (model.target.glass - _block_means(white)).max()
    return max(_departure(glass, alone, trial, model), _departure(glass, near_tissue, trial, model), float(darkening))


def _invention(trial: Trial, model: Model) -> float:
    noisy, chance = _glass_tile(trial), np.random.RandomState(0).random_sample((TILE_SIDE, TILE_SIDE))
    noisy[chance < _NOISE_DENSITY / 2], noisy[chance > 1 - _NOISE_DENSITY / 2] = 0, 255
    return _departure(noisy, trial.transform(noisy), trial, model)


def _inversion(trial: Trial, model: Model) -> float:
    """Over twenty bands of the source's brightness."""
    order = np.argsort(grey(trial.before).ravel()[::5], kind="stable")
    bands = np.array([band.mean() for band in np.array_split(grey(trial.after).ravel()[::5][order], 20)])
    return float((np.maximum.accumulate(bands) - bands).max())


def _structure(trial: Trial, model: Model) -> float:
    return float(np.mean(list(map(structure_kept, trial.before, trial.after))))


_SLIDE_CHECKS: dict[_Limit, Callable[[Trial, Model], float]] = {
    _GLASS: _tinting,
    _NOISE: _invention,
    _INVERSION: _inversion,
    _STRUCTURE: _structure,
}


def _check_seams(trial: Trial, model: Model) -> GateCheck:
    """A strip across and one down, each with and without its first half step, which moves the grid under the rest."""
    if not isinstance(trial.transform, TileTransform):
        return _SEAMS.check(0)
    tiling = trial.transform.tiling
    shift = max(tiling.stride // 2 // tiling.alignment, 1) * tiling.alignment
    edge = max(tiling.halo + tiling.overlap, _STRIP)  # which has lost its context, and so may differ
    side = shift + edge + tiling.stride + tiling.overlap
    (picture,), middle = trial.lab.tiles(1, side, model.pixel_size, seed=0), slice((side - _STRIP) // 2, None)
    lines = []
    for axis, strip in ((0, picture[:, middle][:, :_STRIP]), (1, picture[middle][:_STRIP])):
        whole, moved = trial.transform(strip), trial.transform(np.delete(strip, np.s_[:shift], axis))
        change = np.abs(np.delete(whole, np.s_[:shift], axis).astype(np.int16) - moved)
        lines.append(change.mean(axis=(1 - axis, 2))[edge:])
    average, line = _SEAMS.check(float(np.mean(lines))), _SEAM_LINE.check(float(np.max(lines)))
    return line if average.passed and not line.passed else average


def _glass_tile(trial: Trial) -> Pixels:
    """With the slide's own noise, if it shows any glass."""
    if len(trial.lab.pooled.glass_pixels):
        return trial.lab.glass_tiles(1, TILE_SIDE, seed=0).squeeze(axis=0)
    return to_levels(np.full((TILE_SIDE, TILE_SIDE, 3), trial.glass))


def _departure(picture: Pixels, mapped: Pixels, trial: Trial, model: Model) -> float:
    """The most that any block of `mapped` differs, in any channel, from the picture under the target's light."""
    relit = GlassMap(source_glass=trial.glass, target_glass=model.target.glass)(picture)
    return float(np.abs(_block_means(mapped) - _block_means(relit)).max())


def _block_means(rgb: Pixels) -> Floats:
    means: Floats = rgb.reshape(-1, _BLOCK, TILE_SIDE // _BLOCK, _BLOCK, 3).mean(axis=(1, 3))
    return means
