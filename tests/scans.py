"""Pictures with known stains, real data where it is at hand, and independent readers of our outputs."""

import os
from pathlib import Path

import numpy as np
import pytest
import zarr

from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import apply_stains

METHODS = ["macenko", "vahadane", "reinhard"]
TEXTBOOK = {"stains": ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11))}
LAB_A = {"stains": ((0.55, 0.75, 0.37), (0.14, 0.82, 0.55)), "gains": (0.8, 1.1), "glass": (240, 236, 238)}
LAB_B = {"stains": ((0.70, 0.67, 0.25), (0.22, 0.93, 0.29)), "gains": (1.2, 0.6), "glass": (222, 224, 231)}
IHC = {"stains": ((0.70, 0.62, 0.35), (0.27, 0.57, 0.78))}

REAL_DATA = Path(os.environ.get("STAINSVC_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real(name):
    """A path in the folder of real slides; the test is skipped without it."""
    if not (REAL_DATA / name).exists():
        pytest.skip("needs real slides: set STAINSVC_TEST_DATA")
    return REAL_DATA / name


def scan(section, lab, **changes):
    return apply_stains(section, **(lab | changes))


def sample_of(source):
    with open_slide(source) as slide:
        return sample_slide(slide)


def read_zarr(path, level=0):
    """(H, W, 3), through zarr-python."""
    return np.moveaxis(zarr.open_group(path, mode="r")[str(level)][:], 0, -1)


def difference(first, second):
    """Per value, in levels."""
    return np.abs(np.asarray(first, float) - np.asarray(second, float))
