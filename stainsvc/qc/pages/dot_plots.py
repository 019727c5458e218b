"""A line of dots for each of several named groups, on one axis. Inline SVG, like the other plots."""

import math
from collections.abc import Mapping
from statistics import fmean

from markupsafe import Markup, escape

_NAMES, _WIDTH, _RIGHT = 150, 330, 20  # in SVG units, which are about pixels
_LINE, _BOTTOM = 22, 24
_LONGEST_NAME = 24  # characters


def dot_plot(groups: Mapping[str, Mapping[str, float]], label: str) -> Markup:
    """A named dot for each value and a bar at each group's mean. The first group's mean is drawn through all."""
    values = [value for group in groups.values() for value in group.values()]
    margin = 0.04 * (max(values) - min(values)) or 0.5
    low, high, height = min(values) - margin, max(values) + margin, len(groups) * _LINE

    def x(value: float) -> int:
        return round((value - low) / (high - low) * _WIDTH)

    ticks, means = ticks_between(low, high), [x(fmean(group.values())) for group in groups.values()]
    parts = [
        f'<rect class="frame" width="{_WIDTH}" height="{height}"/>',
        f'<path class="grid" d="{"".join(f"M{x(tick)} 0v{height}" for tick in ticks)}"/>',
        f'<path class="baseline" d="M{means[0]} 0v{height}"/>',
        *(f'<text x="{x(tick)}" y="{height + 16}">{tick:g}</text>' for tick in ticks),
    ]
    for index, (name, group) in enumerate(groups.items()):
        y = index * _LINE + _LINE // 2
        short = name if len(name) <= _LONGEST_NAME else f"{name[:11]}…{name[-12:]}"
        parts.append(f'<text class="end" x="-8" y="{y + 4}"><title>{escape(name)}</title>{escape(short)}</text>')
        spots = {x(value): member for member, value in group.items()}  # one for all that would cover each other
        parts += [
            f'<circle class="dot" cx="{place}" cy="{y}" r="3.5"><title>{escape(member)}</title></circle>'
            for place, member in spots.items()
        ]
        parts.append(f'<path class="target" d="M{means[index]} {y - 8}v16"/>')
    return Markup(
        f'<svg class="plot" viewBox="{-_NAMES} -1 {_NAMES + _WIDTH + _RIGHT} {height + _BOTTOM}" role="img" '
        f'aria-label="{escape(label)}">{"".join(parts)}</svg>'
    )


def ticks_between(low: float, high: float) -> list[float]:
    decade = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(factor * decade for factor in (1, 2, 5, 10) if (high - low) / (factor * decade) <= 6.01)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
