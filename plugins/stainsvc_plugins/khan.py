"""Khan et al., A nonlinear mapping approach to stain normalization in digital histopathology images, 2014."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Triple, mix
from stainsvc.base.records import Array
from stainsvc.color.colormap import ColorMap
from stainsvc.color.curves import GRID, bounded, changes
from stainsvc.color.darkening import boldest_share, shortfall
from stainsvc.color.density import from_density, to_density
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.quantiles import percentile
from stainsvc.color.staining import measure_staining
from stainsvc.color.stains import angle_between, concentrations, spread_apart, unit
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.color.transfer import restain
from stainsvc.methods.normalizer import DabKeeping
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

_PIXELS = 35_000
_PURE = 0.7  # the share of one stain from which a pixel is an example of its class
_EXAMPLES = (3, 20)  # the least and the most percent of the pixels that are
_FEWEST = 20  # pixels in a class
_KNOTS = np.array([0.05, 0.5, 0.95])  # quantiles
_REACH = 2.5  # OD; past it a curve keeps its gain, since near black a level's change in the spline swings it widely
_FAR_KNOTS = (-100.0, 1000.0)  # levels that map to themselves, so that the spline stays tame outside the tissue's


class SplineTransfer(ColorMap):
    """Deconvolves, puts each stain through its curve, and rebuilds. What they do not explain is kept."""

    source_glass: Triple
    target_glass: Triple
    source_stains: Array
    target_stains: Array
    curves: Array = Field(repr=False)
    residual_gain: float

    def map_colors(self, rgb: Floats) -> Floats:
        density = to_density(rgb, self.source_glass)
        amounts = concentrations(density, self.source_stains)
        residual = density - mix(amounts, self.source_stains)
        stained = mix(amounts + changes(self.curves, amounts), self.target_stains)
        return restain(density, stained + self.residual_gain * residual - density, self.target_glass)


@dataclass(frozen=True, eq=False)
class _Classes:
    density: Floats
    members: Floats
    """(2, N): each pixel's probability of belonging to each stain."""
    stains: Floats

    def knots(self, stains: Floats) -> Floats:
        """(2, 6) percentiles of each stain's channel, in levels, in its own class and in the rest. NaN if empty."""
        knots = np.full((2, 2, len(_KNOTS)), np.nan)
        for stain, channel in enumerate(_as_levels(concentrations(self.density, stains)).T):
            order = channel.argsort()
            members = self.members[stain, order]
            for group, counts in enumerate([members.cumsum(), (1 - members).cumsum()]):
                if counts[-1] < _FEWEST:
                    break
                knots[stain, group] = channel[order[counts.searchsorted(_KNOTS * counts[-1])]]
        return knots.reshape(2, -1)


class Khan(DabKeeping):
    """Classifies pixels by stain, and maps each stain through a spline that matches the classes (Khan 2014)."""

    stiffness: float = Field(1.11e5, ge=1, le=1e12, description="The spline's penalty on curvature.")
    max_gain: float = Field(3.0, ge=1, le=100, description="The most that contrast is multiplied or divided by.")

    def fit(self, sample: Sample, template: Template) -> SplineTransfer:
        keep_dab = self.keeps_dab(template)
        target, target_knots = _measure_template(template, keep_dab)
        source = _classify(sample, target, keep_dab)
        stains = spread_apart(source.stains, angle_between(*target) / self.max_gain)
        curves = np.array(list(map(self._curve, source.knots(stains), target_knots)))
        wanted = target.copy()
        if keep_dab:
            curves[1], wanted[1] = GRID, stains[1]
        curves = bounded(curves, 1 / self.max_gain, self.max_gain)
        gains = [np.interp(1, GRID, curve) for curve in curves]
        even = 1 if keep_dab else np.sqrt(np.prod(gains))
        residual_gain = 1 if keep_dab else min(1, *gains)
        real = template.textbook_stains
        lacking = shortfall(real, stains, even * wanted, residual_gain) / even
        if keep_dab:
            lacking[1] = 0

        def transfer(share: float) -> SplineTransfer:
            """At a share of 0 both curves are one gain, for which `lacking` is known to prevent any lightening."""
            return SplineTransfer(
                source_glass=sample.glass,
                target_glass=template.glass,
                source_stains=stains,
                target_stains=wanted + (1 - share) * lacking,
                curves=(share * curves + (1 - share) * even * GRID).round(5),
                residual_gain=residual_gain,
            )

        # Pale mixtures are tried in finer steps too, since lightening can peak between the usual ones there.
        return transfer(boldest_share(transfer, sample.glass, [real, real / 3]))

    def _curve(self, source: Floats, target: Floats) -> Floats:
        known = ~np.isnan(source + target)
        fixed = [255.0] * len(_KNOTS) + list(_FAR_KNOTS)  # the background's class is glass on both sides
        knots = (np.append(each[known], fixed) for each in (source, target))
        levels = smoothing_spline(*knots, stiffness=self.stiffness, at=_as_levels(np.minimum(GRID, _REACH)))
        curve: Floats = np.log(255 / np.maximum(levels, 1e-3)) * np.maximum(GRID / _REACH, 1)
        return curve


def smoothing_spline(x: Floats, y: Floats, *, stiffness: float, at: Floats) -> Floats:
    """Values of the cubic spline that minimizes its squared errors plus `stiffness` times its squared curvature."""
    x, at, stiffness = x / 255, at / 255, stiffness / 255**3  # which keeps the system well conditioned

    def basis(points: Floats) -> Floats:
        return np.column_stack([np.abs(points[:, np.newaxis] - x) ** 3 / 12, np.ones_like(points), points])

    rows = basis(x) + stiffness * np.eye(len(x), len(x) + 2)
    natural_ends = np.pad(rows[:, -2:].T, [(0, 0), (0, 2)])
    values: Floats = basis(at) @ np.linalg.solve(np.vstack([rows, natural_ends]), np.append(y, [0, 0]))
    return values


def _as_levels(amounts: Floats) -> Floats:
    levels: Floats = np.minimum(255 * np.exp(-np.maximum(amounts, -2)), _FAR_KNOTS[1])
    return levels


def _classify(colors: TissueColors, stand_ins: Floats, keep_dab: bool) -> _Classes:
    """A stain that is not there has no members, and takes its row from `stand_ins`."""
    density = colors.well_stained[:_PIXELS]
    staining = measure_staining(colors, macenko_stains, stand_ins, keep_dab=keep_dab)
    stains, is_there = staining.stains, ~np.isnan(staining.strengths)
    if not is_there.all():
        return _Classes(density, np.outer(is_there, np.ones(len(density))), stains)
    amounts = concentrations(density, stains)
    hue = amounts[:, 0] / np.maximum(amounts.sum(axis=1), 1e-6)  # the share of hematoxylin
    low = np.clip(1 - _PURE, *percentile(hue, _EXAMPLES))
    high = -np.clip(-_PURE, *percentile(-hue, _EXAMPLES))
    if colors.stain is not Stain.DAB:  # nuclei and DAB may be scarce, but eosin is not, and a fixed share is steadier
        low = percentile(hue, _EXAMPLES[1])
    mixed = (hue >= low) & (hue <= high)
    logs = np.array([_log_likelihood(density, density[each]) for each in (hue >= high, hue <= low, mixed)])
    likelihoods = np.exp(logs - logs.max(axis=0))
    members = likelihoods[:2] / likelihoods.sum(axis=0)  # hard labels would let a few pixels move a knot far
    if colors.stain is not Stain.DAB:  # positive cells hold counterstain too, so their mean would turn DAB grey
        stains = unit(to_density(members @ from_density(density) / members.sum(axis=1, keepdims=True)))
    return _Classes(density, members, stains)


def _log_likelihood(density: Floats, examples: Floats) -> Floats:
    """Under a Gaussian fitted to the examples, less a constant."""
    spread = np.linalg.cholesky(np.cov(examples.T, bias=True) + 1e-4 * np.eye(3))
    whitened = mix(density - examples.mean(axis=0), np.linalg.inv(spread).T)
    likelihood: Floats = -0.5 * (whitened * whitened).sum(axis=1) - np.log(spread.diagonal()).sum()
    return likelihood


@lru_cache(maxsize=8)
def _measure_template(template: Template, keep_dab: bool) -> tuple[Floats, Floats]:
    classes = _classify(template, template.textbook_stains, keep_dab)
    return classes.stains, classes.knots(classes.stains)
