"""Pictures to store, ways to damage a file, and what stainsvc and OpenSlide then read."""

import numpy as np
import openslide
import pytest
from PIL import Image

from stainsvc.base.errors import InputError
from stainsvc.slides.slide import open_slide


def pattern(width=300, height=200, seed=0):
    """Smooth, light and colourful, so that lossy codecs keep it and swapped channels or tiles show."""
    cells = np.random.RandomState(seed).randint(90, 250, (height // 24 + 2, width // 24 + 2, 3), np.uint8)
    return np.array(Image.fromarray(cells).resize((width, height), Image.Resampling.BILINEAR))


def opaque(rgb):
    return np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])


def read_all(source, **options):
    """The RGBA pixels, and the slide, closed."""
    with open_slide(source, **options) as slide:
        return slide.read(slide.region), slide


def by_openslide(path):
    with openslide.OpenSlide(path) as slide:
        return np.array(slide.read_region((0, 0), 0, slide.dimensions))


def refusal(source, **options):
    """The message with which reading fails."""
    with pytest.raises(InputError) as caught:
        read_all(source, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def cut(path, share=0.5, preallocated=False):
    """As a copy that stopped early leaves a file."""
    data = path.read_bytes()
    kept = data[: int(len(data) * share)]
    path.write_bytes(kept.ljust(len(data), b"\0") if preallocated else kept)
