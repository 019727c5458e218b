import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from stainsvc.base.arrays import with_alpha
from stainsvc.outputs.pyramid import Pyramid
from stainsvc.outputs.resampling import read_resampled, resampled_size
from stainsvc.slides.geometry import Region
from tests.scans import difference, halved


@settings(max_examples=12)
@given(st.integers(1, 4200), st.integers(1, 1100))
@example(2049, 1025)
@example(4097, 1)
def test_every_level_is_the_exact_mean_of_the_one_below(width, height):
    pyramid = Pyramid.halving((width, height))
    expected = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)
    levels = {level: np.zeros((*pyramid.level_size(level)[::-1], 4), np.uint8) for level in pyramid.stored[1:]}

    def emit(chunk, rgba):
        levels[chunk.level][pyramid.region(chunk).slices] = rgba

    (root,) = pyramid.roots()
    pyramid.build(root, 0, lambda chunk, base=expected: base[pyramid.region(chunk).slices].copy(), emit)
    for level in levels.values():
        expected = halved(expected)
        np.testing.assert_array_equal(level, expected)
    assert max(expected.shape) <= 512


@pytest.mark.parametrize(
    ("source_levels", "stored"),
    [
        ([(46000, 32914), (11500, 8228), (2875, 2057)], (0, 2, 4)),
        ([(4443, 3567), (2221, 1783)], (0, 1)),
        ([(2220, 2967)], (0, 1, 2, 3)),
        ([(100_000, 900), (25_000, 225)], (0, 2, 4, 6)),
    ],
)
def test_source_levels_keep_their_numbers_and_are_completed(source_levels, stored):
    assert Pyramid.like(source_levels[0], source_levels).stored == stored


def resample(rgba, factor, piece):
    source = Region(0, 0, rgba.shape[1], rgba.shape[0])
    width, height = resampled_size((source.width, source.height), (factor, factor))
    result = np.empty((height, width, 4), np.uint8)
    for region in Region(0, 0, width, height).pieces((piece, piece)):
        result[region.slices] = read_resampled(lambda part: rgba[part.slices].copy(), source, (factor, factor), region)
    return result[..., :3]


@given(st.floats(0.25, 9), st.integers(20, 90))
@example(1.2, 28)  # every fifth pixel is centred exactly between two
def test_resampling_in_pieces_leaves_no_seams(picture, factor, piece):
    rgba = with_alpha(picture[500:631, 600:751])
    apart = difference(resample(rgba, factor, piece), resample(rgba, factor, 4096))
    assert apart.max() <= 2  # Pillow takes the box in float32, and rounds after each of its two passes
    assert apart.mean() < 0.1


def test_resampling_neither_shifts_nor_tints(picture):
    rgb = picture[400:700, 500:800]
    assert difference(resample(with_alpha(rgb), 2.0, 64), halved(rgb)).max() <= 1
    reference = Image.fromarray(rgb).resize((200, 200), Image.Resampling.LANCZOS)
    assert difference(resample(with_alpha(rgb), 1.5, 64), reference).mean() < 2
