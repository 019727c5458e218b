"""Crops and turns, against Pillow's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stainsvc.base.errors import InputError
from stainsvc.slides.framing import Framing
from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import open_slide

NOISE = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)


def regions_in(image):
    def spans(length):
        return st.lists(st.integers(0, length), min_size=2, max_size=2, unique=True).map(sorted)

    return st.builds(lambda x, y: Region(x[0], y[0], x[1] - x[0], y[1] - y[0]), *map(spans, image.size))


@given(st.data())
def test_any_run_of_steps_shows_what_pillow_does(data):
    image, steps = Image.fromarray(NOISE), []
    for _ in range(data.draw(st.integers(0, 5))):
        steps.append(step := data.draw(regions_in(image) | st.sampled_from([90, 180, 270])))
        is_turn = isinstance(step, int)
        image = image.rotate(-step, expand=True) if is_turn else Image.fromarray(np.asarray(image)[step.slices])
    part = data.draw(regions_in(image))
    with open_slide(NOISE, framing=Framing(steps=steps, size=(53, 37))) as slide:
        assert np.array_equal(slide.read(part)[..., :3], np.asarray(image)[part.slices])
        assert np.array_equal(slide.read_smallest_level(10_000)[..., :3], image)
        with open_slide(NOISE, framing=slide.framing) as again:
            assert np.array_equal(again.read(again.region)[..., :3], image)


def test_a_framing_that_changes_nothing_is_not_recorded():
    with open_slide(NOISE, mpp=0.5, framing=Framing(steps=(90, 270), bounds=False, pixel_size=(0.5, 0.5))) as slide:
        assert slide.framing is None


@pytest.mark.parametrize(
    ("framing", "cause"),
    [({"steps": [[50, 0, 10, 10]]}, "does not lie inside"), ({"steps": [90], "size": [37, 53]}, "read as 53 x 37")],
)
def test_what_cannot_be_shown_is_refused(framing, cause):
    with pytest.raises(InputError, match=cause):
        open_slide(NOISE, framing=Framing(**framing))
