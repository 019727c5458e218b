import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from pydantic import ValidationError

from stainsvc.base.errors import PluginError, UsageError
from stainsvc.color.colormap import ColorMap

NOISE = np.random.default_rng(0).integers(0, 256, (1100, 1000, 3), np.uint8)  # more than one pass of the table


class Posterize(ColorMap):
    """Has steps and overshoots, which no interpolated table would get right."""

    step: float = 10

    def map_colors(self, rgb):
        return rgb[:, ::-1] // self.step * self.step * 1.27 - 20


def expected(transform, rgb):
    return np.rint(np.clip(transform.map_colors(rgb.reshape(-1, 3).astype(float)), 0, 255)).reshape(rgb.shape)


@given(arrays(np.uint8, array_shapes(max_dims=3, min_side=0, max_side=6).map(lambda shape: (*shape, 3))))
def test_any_small_array_is_mapped_exactly_and_left_untouched(rgb):
    before = rgb.copy()
    mapped = Posterize()(rgb)
    assert mapped.dtype == np.uint8
    np.testing.assert_array_equal(mapped, expected(Posterize(), rgb))
    np.testing.assert_array_equal(rgb, before)


def test_the_table_is_exact_when_cold_when_warm_and_under_threads():
    transform = Posterize()
    views = [NOISE, NOISE[::-1], NOISE[:, ::2], NOISE]
    with ThreadPoolExecutor(4) as pool:
        for view, mapped in zip(views, pool.map(transform, views), strict=True):
            np.testing.assert_array_equal(mapped, expected(transform, view))


def test_a_small_image_seen_twice_running_is_evaluated_once():
    counts = []

    class Counting(Posterize):
        def map_colors(self, rgb):
            counts.append(len(rgb))
            return super().map_colors(rgb)

    transform, patch = Counting(), NOISE[:20, :20].copy()
    transform(patch)[:] = 0
    np.testing.assert_array_equal(transform(patch), expected(Posterize(), patch))
    assert counts == [400]
    patch[5, 5] ^= 128
    np.testing.assert_array_equal(transform(patch), expected(Posterize(), patch))


@pytest.mark.parametrize("rows", [3, 900])
def test_what_is_transparent_is_mapped_as_glass(rows):
    transform = Posterize()
    for glass in ((240, 230, 220), np.array([240, 230, 220])):
        alpha = np.resize(np.array([0, 255, 102], np.uint8), (rows, 1000, 1))
        rgba = np.concatenate([NOISE[:rows], alpha], axis=-1)
        transform.apply_in_place(rgba, glass)
        flattened = np.rint(NOISE[:rows] * (alpha / 255) + glass * (1 - alpha / 255))
        np.testing.assert_array_equal(rgba[..., :3], expected(transform, flattened))
        assert (rgba[..., 3] == 255).all()


def test_a_used_map_is_frozen_and_travels_without_its_table():
    transform = Posterize(step=7)
    mapped = transform(NOISE)
    with pytest.raises(ValidationError):
        transform.step = 3
    assert len(pickle.dumps(transform)) < 1000
    assert Posterize.model_validate_json(transform.model_dump_json()) == transform
    assert not np.array_equal(transform.model_copy(update={"step": 30})(NOISE), mapped)


@pytest.mark.parametrize("image", [np.zeros((4, 4, 3)), np.zeros((3, 4, 4), np.uint8), np.zeros((4, 4), np.uint8)])
def test_floats_and_channels_first_are_refused(image):
    with pytest.raises(UsageError, match="uint8 RGB"):
        Posterize()(image)


def test_nan_is_an_error_and_not_a_black_pixel():
    class Broken(ColorMap):
        def map_colors(self, rgb):
            return np.where(rgb > 250, np.nan, rgb)

    with pytest.raises(PluginError, match="NaN"):
        Broken()(NOISE[:10])
