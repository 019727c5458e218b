"""What holds for every method, whatever it is fitted to and whichever kind of transform it gives."""

import pickle
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stainsvc.base.arrays import Pixels, to_levels, without_alpha
from stainsvc.base.records import Record
from stainsvc.color.colormap import ColorMap
from stainsvc.color.lab import to_lab
from stainsvc.color.transform import Transform
from stainsvc.methods.contract.scans import SOURCE, TARGET, picture, sample_of, section
from stainsvc.methods.normalizer import Method, ModelNormalizer
from stainsvc.methods.registry import make_normalizer
from stainsvc.methods.tiling import Blender, TileTransform
from stainsvc.slides.geometry import Region
from stainsvc.slides.sample import Sample

_GLASS_TOLERANCE = 4  # levels


class MethodContract:
    method: ClassVar[str]
    """Its entry point's name."""
    options: ClassVar[Mapping[str, Any]] = {}
    checks_look: ClassVar[bool] = True
    """False to skip the tests of glass, detail and darkness, as for a network that has had only a few steps."""

    @classmethod
    def normalizer(cls) -> Method:
        return make_normalizer(cls.method, cls.options)

    @classmethod
    def fit(cls, sample: Sample) -> Transform:
        raise NotImplementedError

    @classmethod
    @cache
    def fitted(cls) -> tuple[Transform, Pixels]:
        """The transform for `picture()`, and its result."""
        transform = cls.fit(sample_of(picture()))
        return transform, transform(picture())

    def test_it_has_a_summary_and_each_option_has_a_default_and_a_description(self) -> None:
        normalizer = self.normalizer()
        assert type(normalizer).__doc__, "the first line of the class's docstring is its summary"
        check_options(normalizer)

    def test_fit_gives_a_color_map_or_a_tile_transform(self) -> None:
        assert isinstance(self.fitted()[0], ColorMap | TileTransform)

    def test_fit_is_the_same_each_time_and_leaves_the_sample_alone(self) -> None:
        sample, untouched = sample_of(picture()), sample_of(picture())
        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(self.fit, [sample, sample])) == [self.fitted()[0]] * 2
        for name in ("patches", "glass_pixels", "picture"):
            assert_array_equal(getattr(sample, name), getattr(untouched, name), f"fit changed sample.{name}")

    @pytest.mark.parametrize("kind", ["blank", "tiny", "flat", "hematoxylin only", "eosin only"])
    def test_fit_copes_with_a_poor_input(self, kind: str) -> None:
        middle = section()[130:260, 140:270]
        amounts = {
            "blank": middle * 0,
            "tiny": middle[:13, :17],
            "flat": np.full_like(middle, 0.5),
            "hematoxylin only": middle * (1, 0),
            "eosin only": middle * (0, 1),
        }[kind]
        rgb, normalizer = SOURCE.scan(amounts, noise=kind != "flat"), self.normalizer()
        sample = sample_of(rgb)
        takes_blanks = isinstance(normalizer, ModelNormalizer) or normalizer.is_replica or not normalizer.uses_template
        transform = self.fit(sample) if sample.has_tissue or takes_blanks else self.fitted()[0]
        assert transform(rgb).shape == rgb.shape

    def test_the_input_is_untouched_and_the_result_is_new(self) -> None:
        rgb = picture()[150:230, 150:250].copy()
        result = self.fitted()[0](rgb)
        assert result.shape == rgb.shape
        assert result.dtype == np.uint8
        assert not np.shares_memory(result, rgb)
        assert_array_equal(rgb, picture()[150:230, 150:250])

    @pytest.mark.parametrize("shape", [(1, 1), (2, 37), (37, 3), (0, 8, 8)], ids=str)
    def test_tiny_black_and_white_pictures_are_mapped(self, shape: tuple[int, ...]) -> None:
        for level in (0, 255):
            assert self.fitted()[0](np.full((*shape, 3), level, np.uint8)).shape == (*shape, 3)

    def test_a_stored_or_pickled_transform_gives_the_same_pixels(self) -> None:
        transform, rgb = self.fitted()[0], picture()[100:200, 100:220]
        for copy in (Transform.from_bytes(transform.to_bytes()), pickle.loads(pickle.dumps(transform))):
            assert copy == transform
            assert_array_equal(copy(rgb), transform(rgb))

    def test_a_picture_comes_out_the_same_whatever_it_is_batched_with(self) -> None:
        transform = self.fitted()[0]
        if isinstance(transform, TileTransform):
            step = transform.tiling.alignment
            side, apply = step * max(128 // step, 1), transform.map_tiles
        else:
            side, apply = 64, transform
        tissue = np.pad(picture()[150:, 150:], [(0, side), (0, side), (0, 0)], "reflect")[:side, :side]
        batch = np.stack([tissue, tissue // 2, np.full_like(tissue, 250)])
        assert_array_equal(apply(batch.copy()), [apply(each[np.newaxis].copy())[0] for each in batch])

    def test_regions_from_several_threads_equal_the_whole(self) -> None:
        transform, whole = self.fitted()
        size = whole.shape[1], whole.shape[0]

        def alone(region: Region) -> Pixels:
            if isinstance(transform, TileTransform):
                return without_alpha(Blender(transform, lambda part: picture()[part.slices], size).read(region))
            return transform(picture()[region.slices])

        regions = [Region(0, 0, 97, 61), Region(171, 203, size[0] - 171, size[1] - 203), Region(200, 180, 1, 1)]
        with ThreadPoolExecutor(len(regions)) as pool:
            for region, result in zip(regions, pool.map(alone, regions), strict=True):
                assert_array_equal(result, whole[region.slices])

    def test_glass_becomes_the_targets_glass(self) -> None:
        self._needs_look()
        transform, whole = self.fitted()
        goal = TARGET.glass if self.normalizer().uses_template else SOURCE.glass
        blank = transform(np.tile(to_levels(np.array(SOURCE.glass)), (64, 64, 1)))
        for glass in (whole[section().sum(axis=-1) == 0], blank.reshape(-1, 3)):
            assert np.abs(glass.mean(axis=0) - goal).max() <= _GLASS_TOLERANCE
            assert glass.std(axis=0).max() <= _GLASS_TOLERANCE, "noise on glass is amplified"

    def test_detail_is_kept(self) -> None:
        self._needs_look()
        before, after = (np.diff(each.mean(axis=-1)).ravel() for each in (picture(), self.fitted()[1]))
        assert before @ after > 0.8 * np.linalg.norm(before) * np.linalg.norm(after)

    @pytest.mark.parametrize("mixture", [(1, 0), (0, 1), (0.6, 0.6)], ids=["hematoxylin", "eosin", "both"])
    def test_more_stain_does_not_come_out_lighter(self, mixture: tuple[float, float]) -> None:
        self._needs_look()
        ramp = np.tile(np.linspace(0, 2, 256)[:, np.newaxis] * mixture, (32, 1, 1))
        lightness = to_lab(self.fitted()[0](SOURCE.scan(ramp, noise=0)).mean(axis=0))[:, 0]
        assert (lightness - np.minimum.accumulate(lightness)).max() < 1

    def _needs_look(self) -> None:
        if not self.checks_look or self.normalizer().is_replica:
            pytest.skip("its look is not checked")


def check_options(options: Record) -> None:
    """They are listed to users, recorded as JSON, and sent to workers that way."""
    kind = type(options)
    for name, field in kind.model_fields.items():
        assert field.description, f"the option {name} has no description"
        assert not field.is_required(), f"the option {name} has no default"
    assert kind.model_json_schema()
    assert kind.model_validate(options.model_dump(mode="json")) == options
