"""Khan's result must not hang on a few pixels."""

import numpy as np
import pytest

import stainsvc
from stainsvc.slides.synthetic import generate_section
from tests.scans import LAB_A, LAB_B, difference, scan, stroke


@pytest.mark.parametrize(
    ("lab", "power"),
    [
        (LAB_A | {"stains": ((0.55, 0.75, 0.37), (0.18, 0.81, 0.53)), "gains": (0.8, 1.2)}, 1.3),
        (LAB_B | {"stains": ((0.60, 0.72, 0.26), (0.36, 0.85, 0.28)), "gains": (0.8, 0.5)}, 0.7),
    ],
)
def test_a_pen_stroke_hardly_changes_the_rest_where_stains_are_alike_and_nonlinear(lab, power):
    clean = scan(generate_section((520, 480), tissue_share=0.6) ** power, lab)
    ink = stroke(clean.shape, 12)
    marked = np.rint(clean * (1 - ink) + ink * (30, 140, 60)).astype(np.uint8)
    before, after = (stainsvc.fit(rgb, "khan", force=True)(clean) for rgb in (clean, marked))
    assert difference(before, clean).mean() > 5
    assert difference(before, after).mean() < 0.4
