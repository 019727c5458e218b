"""How much of a change is made, when all of it would let more stain come out lighter."""

import numpy as np
import pytest

from stainsvc.color.colormap import ColorMap
from stainsvc.color.darkening import boldest_share, lightening
from stainsvc.color.stains import unit
from tests.scans import TEXTBOOK

GLASS = (240, 240, 240)
STAINS = unit(np.array(TEXTBOOK["stains"]))


class Step(ColorMap):
    """Grey, and lighter by `levels` wherever there is much stain."""

    levels: float

    def map_colors(self, rgb):
        return np.full_like(rgb, 128) + self.levels * (rgb[..., 1:2] < 100)


def share_when(at_none, at_all):
    """With a change that moves lightening evenly between these levels."""
    return boldest_share(lambda share: Step(levels=at_none + share * (at_all - at_none)), GLASS, [STAINS])


def test_lightening_is_measured_in_levels():
    assert lightening(Step(levels=3), GLASS, STAINS) == pytest.approx(3, abs=0.05)
    assert lightening(Step(levels=-3), GLASS, STAINS) == 0


def test_a_harmless_change_is_made_in_full_and_a_harmful_one_hardly_at_all():
    assert share_when(0, 0) == 1
    assert share_when(0, 10) < 0.03
    assert share_when(5, 10) == 0
    assert share_when(10, 5) == 1


def test_a_change_that_hardly_affects_lightening_is_given_up_by_degrees():
    shares = [share_when(levels, levels + 0.005) for levels in np.linspace(0.05, 0.3, 26)]
    assert (shares[0], shares[-1]) == (1, 0)
    assert -0.2 < np.diff(shares).min() <= np.diff(shares).max() <= 0
