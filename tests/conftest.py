import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from stainsvc.slides.synthetic import generate_section, write_slide
from tests.scans import LAB_A, scan

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are loaded, so examples would depend on test order.
providers._get_local_constants = providers.Constants


@pytest.fixture(scope="session")
def section():
    """Concentrations of a section with glass around it, at odd sizes."""
    return generate_section((1301, 1111))


@pytest.fixture(scope="session")
def picture(section):
    """That section as a scanner sees it. Read-only."""
    rgb = scan(section, LAB_A)
    rgb.setflags(write=False)
    return rgb


@pytest.fixture
def slide(tmp_path, picture):
    """That picture as a lossless Aperio slide at 0.5 µm and 20x."""
    path = tmp_path / "in" / "slide.svs"
    path.parent.mkdir()
    write_slide(path, picture, compression="adobe_deflate", compressionargs={"level": 1})
    return path
