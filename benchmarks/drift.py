"""How soon drift is found in generated slides, through the real measures: python -m benchmarks.drift."""

from collections import Counter

import numpy as np
import simplejpeg

from stainsvc.base.arrays import Floats
from stainsvc.methods.template import builtin_template
from stainsvc.qc.control import BASELINE, Chart
from stainsvc.qc.drift import observe, watched_values
from stainsvc.qc.measures import measure
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import apply_stains, generate_section

_STAINS = ((0.55, 0.75, 0.37), (0.14, 0.82, 0.55))
_USUAL, _FADED = 500, 300  # slides, which all runs draw from
_RUNS, _STEADY = 1000, 150
_FALLING = "hematoxylin_strength"
_CASES = (("the same tissue", 1, 192), ("tiny tissues of their own", 10**6, 192), ("tissues of their own", 10**6, 1024))

Values = dict[str, float]


def main() -> None:
    random = np.random.RandomState(0)
    for name, tissues, side in _CASES:
        usual, faded = (
            [
                _measured(generate_section((side, side), random.randint(tissues), 0.7), strength, random)
                for _ in range(count)
            ]
            for count, strength in ((_USUAL, 1), (_FADED, 0.85))
        )
        print(f"With {name}, hematoxylin varies by {np.log([each[_FALLING] for each in usual]).std():.1%}.")
        _simulate(usual, faded, random)


def _measured(section: Floats, strength: float, random: np.random.RandomState) -> Values:
    hematoxylin, eosin = random.normal(1, 0.1, 2)
    scan = apply_stains(section, _STAINS, (0.8 * hematoxylin * strength, 1.1 * eosin))
    with open_slide(simplejpeg.decode_jpeg(simplejpeg.encode_jpeg(scan, 90, colorsubsampling="420"))) as slide:
        return watched_values(measure(slide, sample_slide(slide), builtin_template()))


def _simulate(usual: list[Values], faded: list[Values], random: np.random.RandomState) -> None:
    caught, false_alarms = 0, Counter[str]()
    for _ in range(_RUNS):
        drawn = [usual[index] for index in random.permutation(_USUAL)]
        charts, _ = _follow({}, drawn[:BASELINE])
        _, signals = _follow(charts, [faded[index] for index in random.permutation(_FADED)[:10]])
        caught += any(name == _FALLING and change < 0 for name, change in signals)
        false_alarms.update(name for name, _ in _follow(charts, drawn[BASELINE : BASELINE + _STEADY])[1])
    print(f"  A fall of 15% is caught within ten slides in {caught / _RUNS:.0%} of runs.")
    for name, count in false_alarms.most_common():
        print(f"  {name} has a false alarm in {_RUNS * _STEADY / count:,.0f} slides.")


def _follow(charts: dict[str, Chart], slides: list[Values]) -> tuple[dict[str, Chart], list[tuple[str, float]]]:
    signals: list[tuple[str, float]] = []
    for values in slides:
        charts, changes = observe(charts, values)
        signals += changes.items()
    return charts, signals


if __name__ == "__main__":
    main()
