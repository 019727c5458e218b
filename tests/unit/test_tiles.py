import weakref
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stainsvc.base.arrays import unpacked
from stainsvc.slides.geometry import Region
from stainsvc.slides.readers.tiles import TileGrid

WIDTH, HEIGHT = 5000, 40
IMAGE = unpacked(np.arange(1, WIDTH * HEIGHT + 1, dtype=np.uint32).reshape(HEIGHT, WIDTH))


@st.composite
def regions(draw):
    x, y = draw(st.integers(0, WIDTH - 1)), draw(st.integers(0, HEIGHT - 1))
    return Region(x, y, draw(st.integers(1, WIDTH - x)), draw(st.integers(1, HEIGHT - y)))


def grid_of(size, decode):
    return closing(TileGrid((WIDTH, HEIGHT), size, decode))


def tile_of(image, size, row, column):
    return image[Region(column * size[0], row * size[1], *size).slices].copy()


@given(
    st.tuples(st.integers(50, 300) | st.integers(4097, 6000), st.integers(3, 50)), st.booleans(), regions(), regions()
)
def test_any_region_of_any_grid_is_the_stored_pixels(size, padded, first, second):
    stored = np.pad(IMAGE, [(0, size[1]), (0, size[0]), (0, 0)]) if padded else IMAGE
    with grid_of(size, lambda *place: tile_of(stored, size, *place)) as grid:
        for region in (first, second):
            assert np.array_equal(grid.read(region), IMAGE[region.slices])


@pytest.mark.parametrize("size", [(240, 16), (WIDTH, 7)])
def test_a_pass_over_the_slide_decodes_each_tile_once(size):
    calls = Counter()

    def decode(*place):
        calls[place] += 1
        return tile_of(IMAGE, size, *place)

    with grid_of(size, decode) as grid:
        for region in Region(0, 0, WIDTH, HEIGHT).pieces((1024, 20)):
            grid.read(region)
    assert set(calls.values()) == {1}


@pytest.mark.parametrize("size", [(240, 16), (WIDTH, 16)])
def test_an_unscanned_tile_is_transparent(size):
    with grid_of(size, lambda row, column: None if row == 1 else tile_of(IMAGE, size, row, column)) as grid:
        pixels = grid.read(Region(0, 0, WIDTH, HEIGHT))
    assert not pixels[16:32].any()
    assert np.array_equal(pixels[32:], IMAGE[32:])


@pytest.mark.parametrize("size", [(240, 16), (WIDTH, 16)])
def test_a_short_tile_is_an_error_not_a_blank(size):
    with (
        grid_of(size, lambda *place: tile_of(IMAGE, size, *place)[:-1]) as grid,
        pytest.raises(ValueError, match="small"),
    ):
        grid.read(Region(0, 0, 100, 16))


def test_changing_a_result_does_not_change_the_next():
    with grid_of((240, 16), lambda *place: tile_of(IMAGE, (240, 16), *place)) as grid:
        grid.read(Region(1, 1, 5, 5))[:] = 0
        assert np.array_equal(grid.read(Region(1, 1, 5, 5)), IMAGE[1:6, 1:6])


def test_a_window_that_takes_most_of_a_tile_does_not_hold_on_to_it():
    decoded = []

    def decode(*place):
        decoded.append(weakref.ref(tile := tile_of(IMAGE, (256, 40), *place)))
        return tile

    with grid_of((256, 40), decode) as grid:
        for region in (Region(0, 0, 236, 38), Region(256, 0, 100, 38)):
            assert np.array_equal(grid.read(region), IMAGE[region.slices])
        assert [tile() is not None for tile in decoded] == [False, True]
