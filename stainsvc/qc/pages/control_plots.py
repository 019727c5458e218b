"""Control charts as inline SVG, like the other plots. A point's shape, not only its colour, says how it stands."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup, escape

from stainsvc.qc.control import THRESHOLD
from stainsvc.qc.pages.dot_plots import ticks_between

_WIDTH, _HEIGHT, _GAP, _SUMS = 470, 140, 14, 40  # in SVG units, which are about pixels
_LEFT, _TOP, _RIGHT, _BOTTOM = 48, 20, 44, 22
_PAD = 6
_LABEL_WIDTH = 78
_SPARK_WIDTH, _SPARK_HEIGHT = 180, 34


class Reading(NamedTuple):
    value: float
    name: str
    day: str
    link: str
    sums: Sequence[float] | None
    """Upward and downward; None while there were no limits."""


class Band(NamedTuple):
    lower: float
    center: float
    upper: float


class _Scale(NamedTuple):
    places: int
    low: float
    high: float

    def x(self, index: float) -> float:
        return round(_PAD + (index + 0.5) / self.places * (_WIDTH - 2 * _PAD), 1)

    def y(self, value: float) -> float:
        return round((self.high - value) / (self.high - self.low) * _HEIGHT, 1)


def control_chart(
    readings: Sequence[Reading], band: Band | None, baseline: range, marks: Mapping[int, str], label: str
) -> Markup:
    """Readings in turn, over their CUSUM. `band` holds from the start of `baseline`. That and `marks` are by index."""
    values = [*(reading.value for reading in readings), *(band or ())]
    margin = 0.08 * (max(values) - min(values)) or 0.5
    scale = _Scale(max(len(readings), 20), min(values) - margin, max(values) + margin)
    ticks = ticks_between(scale.low, scale.high)
    line = " ".join(f"{scale.x(index)},{scale.y(reading.value)}" for index, reading in enumerate(readings))
    parts = [
        _baseline(scale, baseline),
        f'<path class="grid" d="{"".join(f"M0 {scale.y(tick)}h{_WIDTH}" for tick in ticks)}"/>',
        f'<rect class="frame" width="{_WIDTH}" height="{_HEIGHT}"/>',
        *(f'<text class="end" x="-7" y="{scale.y(tick) + 4:.0f}">{tick:g}</text>' for tick in ticks),
        _limits(scale, band, baseline.start) if band and baseline.start < len(readings) else "",
        _marks(scale, marks),
        f'<polyline class="trace" points="{line}"/>',
        *(_point(scale.x(index), scale.y(reading.value), reading) for index, reading in enumerate(readings)),
        _sums(scale, readings),
        _days(scale, readings),
    ]
    size = _LEFT + _WIDTH + _RIGHT, _TOP + _HEIGHT + _GAP + _SUMS + _BOTTOM
    return Markup(
        f'<svg class="plot control" viewBox="{-_LEFT} {-_TOP} {size[0]} {size[1]}" role="img" '
        f'aria-label="{escape(label)}">{"".join(parts)}</svg>'
    )


def sparkline(values: Sequence[float], band: Band | None, label: str) -> Markup:
    low, high = min([*values, *(band or ())]), max([*values, *(band or ())])

    def y(value: float) -> int:
        return round((high - value) / (high - low) * _SPARK_HEIGHT) if high > low else _SPARK_HEIGHT // 2

    step = _SPARK_WIDTH / max(len(values) - 1, 1)
    line = " ".join(f"{index * step:.0f},{y(value)}" for index, value in enumerate(values))
    center = f'<path class="baseline" d="M0 {y(band.center)}h{_SPARK_WIDTH}"/>' if band else ""
    return Markup(
        f'<svg class="plot spark" viewBox="-2 -2 {_SPARK_WIDTH + 4} {_SPARK_HEIGHT + 4}" role="img" '
        f'aria-label="{escape(label)}">{center}<polyline class="curve" points="{line}"/></svg>'
    )


def _baseline(scale: _Scale, baseline: range) -> str:
    start, stop = scale.x(max(baseline.start, 0) - 0.5), scale.x(min(baseline.stop, scale.places) - 0.5)
    if stop <= start:
        return ""
    name = f'<text x="{(start + stop) / 2:.0f}" y="-7">Baseline</text>' if stop - start > _LABEL_WIDTH else ""
    return f'<rect class="span" x="{start}" width="{stop - start:.1f}" height="{_HEIGHT}"/>{name}'


def _limits(scale: _Scale, band: Band, first: int) -> str:
    start, parts = scale.x(max(first, 0) - 0.5), []
    is_roomy = scale.y(band.center) - scale.y(band.upper) >= 10
    for name, value in zip(("Lower", "Mean", "Upper"), band, strict=True):
        parts.append(f'<path class="{"mean" if name == "Mean" else "limit"}" d="M{start} {scale.y(value)}H{_WIDTH}"/>')
        if is_roomy or name == "Mean":
            parts.append(f'<text class="start" x="{_WIDTH + 5}" y="{scale.y(value) + 4:.0f}">{name}</text>')
    return "".join(parts)


def _marks(scale: _Scale, marks: Mapping[int, str]) -> str:
    parts, labelled = [], -float(_WIDTH)
    for index, name in sorted(marks.items()):
        parts.append(f'<path class="mark" d="M{(x := scale.x(index))} -4V{_HEIGHT + _GAP + _SUMS}"/>')
        if x - labelled > _LABEL_WIDTH / 2:
            parts.append(f'<text class="mark" x="{(labelled := x)}" y="-7">{escape(name)}</text>')
    return "".join(parts)


def _point(x: float, y: float, reading: Reading) -> str:
    up, down = reading.sums or (0, 0)
    if max(up, down) < THRESHOLD:
        shape = f'<circle class="reading" cx="{x}" cy="{y}" r="2.2"/>'
    else:
        side = -1 if up > down else 1
        shape = f'<path class="shifted" d="M{x} {y}m0 {4 * side}l3.6 {-6.5 * side}h-7.2z"/>'
    return f'<a href="{escape(reading.link)}" tabindex="-1"><title>{escape(reading.name)}</title>{shape}</a>'


def _sums(scale: _Scale, readings: Sequence[Reading]) -> str:
    """The larger of the two."""
    top, middle, bottom = _HEIGHT + _GAP, _HEIGHT + _GAP + _SUMS // 2, _HEIGHT + _GAP + _SUMS
    heights = [max(reading.sums or [0]) / THRESHOLD * _SUMS / 2 for reading in readings]
    area = "".join(f"L{scale.x(index)} {bottom - height:.1f}" for index, height in enumerate(heights))
    return (
        f'<path class="sum" d="M{scale.x(0)} {bottom}{area}V{bottom}z"/>'
        f'<rect class="frame" y="{top}" width="{_WIDTH}" height="{_SUMS}"/>'
        f'<path class="limit" d="M0 {middle}h{_WIDTH}"/>'
        f'<text class="start" x="{_WIDTH + 5}" y="{middle + 4}">Shift</text>'
        f'<text class="end" x="-4" y="{middle + 4}">CUSUM</text>'
    )


def _days(scale: _Scale, readings: Sequence[Reading]) -> str:
    """Where a day begins, as often as there is room."""
    parts, labelled, bottom = [], -float(_WIDTH), _HEIGHT + _GAP + _SUMS
    for index, reading in enumerate(readings):
        is_first = not index or reading.day != readings[index - 1].day
        if is_first and scale.x(index) - labelled > _LABEL_WIDTH:
            labelled = scale.x(index)
            parts.append(f'<path class="mean" d="M{labelled} {bottom}v4"/>')
            parts.append(f'<text x="{labelled}" y="{bottom + 16}">{escape(reading.day)}</text>')
    return "".join(parts)
