"""Swatches and plots as inline SVG. They use no style attributes, so they pass a strict content security policy."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from markupsafe import Markup, escape

from stainsvc.base.arrays import Floats
from stainsvc.color.lab import from_lab

_WIDTH, _HEIGHT = 340, 250  # of a scatter's plotting area, in SVG units, which are about pixels
_LEFT, _TOP, _RIGHT, _BOTTOM = 46, 6, 10, 40  # margins
_SMALLEST_SPAN = 20  # CIELAB units; zooming in further would make differences that nobody sees look large
_MOST_STRIPES = 240


def hex_color(rgb: Sequence[float]) -> str:
    """Levels, which may be out of range, as '#rrggbb'."""
    return "#" + "".join(f"{round(min(max(level, 0), 255)):02x}" for level in rgb)


def lab_colors(lab: Floats) -> list[str]:
    """(N, 3) CIELAB as '#rrggbb'."""
    return [hex_color(rgb) for rgb in from_lab(lab).tolist()]


def swatch(color: str) -> Markup:
    return Markup('<svg class="swatch" aria-hidden="true"><rect width="100%" height="100%" fill="{}"/></svg>').format(
        color
    )


def strip(lab: Floats, label: str) -> Markup:
    """(N, 3) colours side by side, in order; of very many, an even selection that includes both ends."""
    chosen = lab[np.linspace(0, len(lab) - 1, min(len(lab), _MOST_STRIPES)).round().astype(int)]
    stripes = "".join(
        f'<rect x="{x}" width="1" height="1" fill="{color}"/>' for x, color in enumerate(lab_colors(chosen))
    )
    return Markup(
        f'<svg class="strip" viewBox="0 0 {len(chosen)} 1" preserveAspectRatio="none" role="img" '
        f'aria-label="{escape(label)}">{stripes}</svg>'
    )


class Axes(NamedTuple):
    """A window on the a*/b* plane, with one scale for both, so that distances are true."""

    left: float
    top: float
    scale: float
    """SVG units per CIELAB unit."""

    @classmethod
    def around(cls, lab: Floats) -> Self:
        low, high = lab[:, 1:].min(axis=0), lab[:, 1:].max(axis=0)
        scale = float((np.array([_WIDTH, _HEIGHT]) / np.maximum(1.15 * (high - low), _SMALLEST_SPAN)).min())
        a, b = ((low + high) / 2).tolist()
        return cls(a - _WIDTH / 2 / scale, b + _HEIGHT / 2 / scale, scale)

    def x(self, a: float) -> int:
        return round((a - self.left) * self.scale)

    def y(self, b: float) -> int:
        return round((self.top - b) * self.scale)


def scatter(axes: Axes, lab: Floats, names: Sequence[str], targets: Floats, label: str) -> Markup:
    """A named dot in its own colour for each of (N, 3) `lab`, and a cross for each of (M, 3) `targets`."""
    radius = 5 if len(lab) <= 200 else 3
    # One dot for all that would cover each other: this bounds the size, and unlike sampling loses no outlier.
    spots: dict[tuple[int, int], int] = {}
    for index, (_, a, b) in enumerate(lab.tolist()):
        spots.setdefault((axes.x(a) // 3, axes.y(b) // 3), index)
    shown = list(spots.values())
    dots = "".join(
        f'<circle cx="{axes.x(lab[index, 1])}" cy="{axes.y(lab[index, 2])}" r="{radius}" fill="{color}">'
        f"<title>{escape(names[index])}</title></circle>"
        for index, color in zip(shown, lab_colors(lab[shown]), strict=True)
    )
    crosses = "".join(f"M{axes.x(a) - 9} {axes.y(b)}h18m-9 -9v18" for _, a, b in targets.tolist())
    return Markup(
        f'<svg class="plot" viewBox="{-_LEFT} {-_TOP} {_LEFT + _WIDTH + _RIGHT} {_TOP + _HEIGHT + _BOTTOM}" '
        f'role="img" aria-label="{escape(label)}">{_frame(axes)}{dots}'
        f'<path class="halo" d="{crosses}"/><path class="target" d="{crosses}"/></svg>'
    )


def _frame(axes: Axes) -> str:
    step = next(step for step in (2, 5, 10, 20, 50, 100) if step * axes.scale >= 36)

    def ticks(low: float, length: int) -> range:
        return range(math.ceil(low / step) * step, math.floor(low + length / axes.scale) + 1, step)

    across, up = ticks(axes.left, _WIDTH), ticks(axes.top - _HEIGHT / axes.scale, _HEIGHT)
    grid = [*(f"M{axes.x(a)} 0v{_HEIGHT}" for a in across), *(f"M0 {axes.y(b)}h{_WIDTH}" for b in up)]
    return "".join(
        [
            f'<rect class="frame" width="{_WIDTH}" height="{_HEIGHT}"/><path class="grid" d="{"".join(grid)}"/>',
            *(f'<text x="{axes.x(a)}" y="{_HEIGHT + 16}">{a}</text>' for a in across),
            *(f'<text class="end" x="-7" y="{axes.y(b) + 4}">{b}</text>' for b in up),
            f'<text x="{_WIDTH // 2}" y="{_HEIGHT + 35}">a* (green to red)</text>',
            f'<text transform="rotate(-90)" x="{-_HEIGHT // 2}" y="-35">b* (blue to yellow)</text>',
        ]
    )
