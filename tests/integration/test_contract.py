"""The classical methods against the contract that plugin authors import, and the contract against faulty ones."""

import itertools

import numpy as np
import pytest

import stainsvc
from stainsvc.color.colormap import GlassMap
from stainsvc.methods.contract import NormalizerContract


class TestIcc(NormalizerContract):
    method = "icc"


class TestMacenko(NormalizerContract):
    method = "macenko"


class TestVahadane(NormalizerContract):
    method = "vahadane"


class TestReinhard(NormalizerContract):
    method = "reinhard"


class TestRuifrok(NormalizerContract):
    method = "ruifrok"


class TestKhan(NormalizerContract):
    method = "khan"


class TestHistogram(NormalizerContract):
    method = "histogram"


class TestLuminosity(NormalizerContract):
    method = "luminosity"


class TestIche(NormalizerContract):
    method = "iche"


class TestMacenkoReplica(NormalizerContract):
    method = "replica"


class TestReinhardReplica(NormalizerContract):
    method = "replica"
    options = {"library": "tiatoolbox", "algorithm": "reinhard"}  # noqa: RUF012


class Faulty(GlassMap):
    fault: str

    def map_colors(self, rgb):
        relit = super().map_colors(rgb)
        return {
            "tints": relit * (1, 0.95, 1),
            "inverts": 490 - relit,
            "folds": np.abs(relit - 100) + 100,
            "looks at other pixels": relit + rgb.std() / 10,
        }.get(self.fault, relit)


class LooksAtOtherTiles(stainsvc.TileTransform):
    @property
    def tiling(self):
        return stainsvc.Tiling(128, 16)

    def map_tiles(self, tiles):
        return np.maximum(tiles, int(tiles.mean()))


@pytest.mark.parametrize(
    ("fault", "test", "arguments"),
    [
        ("tints", "test_glass_becomes_the_targets_glass", ()),
        ("inverts", "test_detail_is_kept", ()),
        ("folds", "test_more_stain_does_not_come_out_lighter", [(1, 0)]),
        ("looks at other pixels", "test_regions_from_several_threads_equal_the_whole", ()),
        ("looks at other tiles", "test_a_picture_comes_out_the_same_whatever_it_is_batched_with", ()),
        ("drifts", "test_fit_is_the_same_each_time_and_leaves_the_sample_alone", ()),
        ("undescribed", "test_it_has_a_summary_and_each_option_has_a_default_and_a_description", ()),
    ],
)
def test_the_contract_catches_a_faulty_method(fault, test, arguments):
    calls = itertools.count()

    class Method(stainsvc.Normalizer):
        """Has the fault."""

        undescribed: int = 0

        def fit(self, sample, template):
            if fault == "looks at other tiles":
                return LooksAtOtherTiles()
            glass = np.add(sample.glass, next(calls) * (fault == "drifts"))
            return Faulty(source_glass=tuple(glass), target_glass=template.glass, fault=fault)

    class Contract(NormalizerContract):
        normalizer = Method

    with pytest.raises(AssertionError):
        getattr(Contract(), test)(*arguments)
