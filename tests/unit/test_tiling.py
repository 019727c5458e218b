import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from stainsvc.base.arrays import with_alpha
from stainsvc.base.errors import PluginError, UsageError
from stainsvc.color.transform import Transform
from stainsvc.methods.tiling import Blender, TileTransform, Tiling
from stainsvc.qc.structure import lost_cells
from stainsvc.slides.geometry import Region


class Tiled(TileTransform):
    grid: Tiling
    effect: str = "identity"

    @property
    def tiling(self):
        return self.grid

    def map_tiles(self, tiles):
        assert not np.any(np.mod(tiles.shape[1:3], self.grid.alignment))
        return {
            "identity": lambda: tiles.copy(),
            "blur": lambda: ndimage.maximum_filter(tiles, (1, 5, 5, 1)),
            "mean": lambda: np.broadcast_to(tiles.mean(axis=(1, 2), keepdims=True), tiles.shape).astype(np.uint8),
            "float": lambda: tiles / 255,
        }[self.effect]()


@st.composite
def tilings(draw, least_halo=0):
    alignment = draw(st.sampled_from([1, 2, 8]))
    stride = alignment * draw(st.integers(16 // alignment, 40 // alignment))
    halo, overlap = draw(st.integers(least_halo, 6)), draw(st.integers(0, 8))
    overlap += -(overlap + 2 * halo) % alignment
    return Tiling(stride + overlap + 2 * halo, overlap, halo, alignment)


def noise(height, width):
    return np.random.RandomState(height + width).randint(256, size=(height, width, 3), dtype=np.uint8)


sides = st.integers(1, 120)


@given(tilings(), sides, sides)
def test_blending_an_identity_returns_the_input_exactly(tiling, height, width):
    rgb = noise(height, width)
    np.testing.assert_array_equal(Tiled(grid=tiling)(rgb), rgb)


@given(tilings(least_halo=2), sides, sides)
def test_a_filter_within_the_halo_gives_what_it_gives_on_the_whole_picture(tiling, height, width):
    rgb = noise(height, width)
    expected = ndimage.maximum_filter(rgb, (5, 5, 1), mode="mirror")
    np.testing.assert_array_equal(Tiled(grid=tiling, effect="blur")(rgb), expected)


@given(tilings(), st.integers(7, 70), st.integers(7, 70))
def test_pixels_do_not_depend_on_how_a_slide_is_cut(tiling, piece_width, piece_height):
    rgb, transform = noise(90, 110) // np.arange(1, 111, dtype=np.uint8)[:, None], Tiled(grid=tiling, effect="mean")
    whole = transform(rgb)
    for piece in Region(0, 0, 110, 90).pieces((piece_width, piece_height)):
        alone = Blender(transform, lambda region: rgb[region.slices], (110, 90)).read(piece)
        np.testing.assert_array_equal(alone[..., :3], whole[piece.slices])


def test_reading_ahead_reads_the_source_once_and_no_tile_is_computed_twice(monkeypatch):
    monkeypatch.setattr("stainsvc.methods.tiling._CACHED_PIXELS", 0)
    rgb, reads, whole = noise(128, 128), [], Region(0, 0, 128, 128)
    transform = Tiled(grid=Tiling(36, 0, 2), effect="blur")
    blender = Blender(transform, lambda region: reads.append(region) or rgb[region.slices], (128, 128), threads=2)
    blender.read_ahead(whole)
    for piece in whole.pieces((50, 50)):
        np.testing.assert_array_equal(blender.read(piece)[..., :3], transform(rgb)[piece.slices])
    assert reads == [whole]


def test_overlaps_are_weighted_by_the_distance_from_each_tiles_edge():
    rgb = noise(80, 80) // np.arange(1, 81, dtype=np.uint8)[:, None]
    ramp = np.minimum(np.arange(32) + 0.5, 32 - np.arange(32) - 0.5)
    total, weights = np.zeros((80, 80, 3)), np.zeros((80, 80, 1))
    for y, x in np.ndindex(3, 3):
        at, weight = np.s_[24 * y : 24 * y + 32, 24 * x : 24 * x + 32], np.outer(ramp, ramp)[..., None]
        total[at] += weight * np.floor(rgb[at].mean(axis=(0, 1)))
        weights[at] += weight
    assert np.abs(Tiled(grid=Tiling(32, 8), effect="mean")(rgb) - total / weights).max() <= 0.501


def test_a_tile_transform_is_stored_without_its_device():
    transform = Tiled(grid=Tiling(64, 8, 4, 16), effect="blur").on("cuda:1")
    restored = Transform.from_bytes(transform.to_bytes())
    assert restored == transform == pickle.loads(pickle.dumps(transform))
    assert restored.device == "auto"


def test_impossible_tilings_and_wrong_results_are_refused():
    with pytest.raises(UsageError, match="multiples of 32"):
        Tiling(512, 100, 0, 32)
    with pytest.raises(PluginError, match="must return uint8"):
        Tiled(grid=Tiling(), effect="float")(noise(9, 9))


@pytest.mark.parametrize("change", ["flattened", "inverted", "made up"])
def test_changed_structure_is_found_where_it_is(picture, change):
    before = picture[300:812, 400:912].copy()
    after = (before * 0.8).astype(np.uint8)
    cell = Region(256, 128, 128, 128)
    if change == "made up":
        before[cell.slices] = 240
    else:
        after[cell.slices] = 150 if change == "flattened" else 255 - after[cell.slices]
    assert lost_cells(Region(1000, 0, 512, 512), before, after) == [cell.shifted(1000, 0)]


@given(tilings(least_halo=2), sides, sides)
def test_an_rgba_source_gives_the_same_as_an_rgb_one(tiling, height, width):
    rgb, transform = noise(height, width), Tiled(grid=tiling, effect="blur")
    blender = Blender(transform, lambda region: with_alpha(rgb[region.slices]), (width, height))
    np.testing.assert_array_equal(blender.read(Region(0, 0, width, height)), with_alpha(transform(rgb)))
