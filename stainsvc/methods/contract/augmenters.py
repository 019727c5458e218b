"""What holds for every augmenter."""

import pickle
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from stainsvc.base.arrays import Pixels
from stainsvc.color.transform import Transform
from stainsvc.methods.augmentation import Augmentation, augmenter
from stainsvc.methods.contract.any_method import check_options
from stainsvc.methods.contract.scans import SOURCE, picture, sample_of


def _patches() -> Pixels:
    """A read-only batch of different patches, which are not square."""
    patches = np.stack([picture()[top : top + 56, 150:222] for top in (100, 160, 220, 280)])
    patches.setflags(write=False)
    return patches


class AugmenterContract:
    augmenter: ClassVar[str]
    """Its entry point's name."""
    options: ClassVar[Mapping[str, Any]] = {}
    device: ClassVar[str] = "cpu"
    """For the tests with tensors."""

    @classmethod
    def seeded(cls, seed: int = 0, **options: Any) -> Augmentation:
        return augmenter(cls.augmenter, seed, **{**cls.options, **options})

    def test_it_has_a_summary_and_each_option_has_a_default_and_a_description(self) -> None:
        plugin = self.seeded().augmenter
        assert type(plugin).__doc__, "the first line of the class's docstring is its summary"
        check_options(plugin.model_validate({}))

    def test_each_preset_changes_tissue(self) -> None:
        for preset in [None, *self.seeded().augmenter.presets]:
            assert not np.array_equal(self.seeded(preset=preset)(_patches()), _patches()), preset

    def test_a_seed_decides_every_draw_and_draws_differ(self) -> None:
        same = np.stack([_patches()[0]] * 6)
        first = self.seeded(1)(same)
        assert_array_equal(self.seeded(1)(same), first)
        assert not np.array_equal(self.seeded(2)(same), first)
        assert len({each.tobytes() for each in first}) > 1

    def test_a_batch_is_its_pictures_one_by_one(self) -> None:
        augment = self.seeded(probability=0.7)
        assert_array_equal(self.seeded(probability=0.7)(_patches()), [augment(each) for each in _patches()])

    def test_a_pickled_copy_goes_on_as_the_original_does(self) -> None:
        for augment in (self.seeded(), self.seeded().for_slide(picture())):
            augment(_patches()[0])
            assert_array_equal(pickle.loads(pickle.dumps(augment))(_patches()), augment(_patches()))

    @pytest.mark.parametrize("probability", [0, 1])
    def test_the_input_is_untouched_and_the_result_is_new(self, probability: float) -> None:
        for rgb in (_patches().copy(), _patches() / np.float32(255)):
            before, result = rgb.copy(), self.seeded(probability=probability)(rgb)
            assert (result.shape, result.dtype) == (rgb.shape, rgb.dtype)
            assert not np.shares_memory(result, rgb)
            assert_array_equal(rgb, before)

    def test_images_and_floats_get_the_same_colours(self) -> None:
        rgb = _patches()[0]
        expected, image = self.seeded()(rgb), self.seeded()(Image.fromarray(rgb))
        assert isinstance(image, Image.Image)
        assert_array_equal(image, expected)
        assert_allclose(255 * self.seeded()(rgb / 255), expected, atol=0.51)

    @pytest.mark.parametrize("dtype", ["uint8", "float32", "float16"])
    def test_tensors_get_the_same_colours_on_their_own_device(self, dtype: str) -> None:
        torch = pytest.importorskip("torch")
        scale = 1 if dtype == "uint8" else 255
        batch = torch.tensor(np.moveaxis(_patches(), -1, 1) / scale).to(self.device, getattr(torch, dtype))
        expected, before = self.seeded(probability=0.8)(_patches()), batch.clone()
        for tensor, wanted in ((batch, expected), (batch[0], expected[0])):
            result = self.seeded(probability=0.8)(tensor)
            assert (result.shape, result.dtype, result.device) == (tensor.shape, tensor.dtype, tensor.device)
            assert_allclose(scale * result.movedim(-3, -1).float().cpu().numpy(), wanted, atol=1)
        assert torch.equal(batch, before)

    @pytest.mark.parametrize("shape", [(4, 32, 32), (1, 1), (2, 37), (0, 8, 8), (8, 0)], ids=str)
    def test_blank_flat_and_tiny_pictures_give_finite_colours(self, shape: tuple[int, ...]) -> None:
        augment = self.seeded()
        noisy_glass = SOURCE.scan(np.zeros((32, 37, 2))).reshape(-1, 3)
        for colors in ((0, 0, 0), (255, 255, 255), (128, 128, 128), (180, 90, 170), (0, 255, 0), noisy_glass):
            rgb = np.resize(np.array(colors, np.uint8), (*shape, 3))
            result = augment(rgb / 255)
            assert result.shape == augment(rgb).shape == rgb.shape
            assert ((result >= 0) & (result <= 1)).all()

    def test_a_draw_for_a_whole_slide_can_be_stored(self) -> None:
        plugin, sample = self.seeded().augmenter, sample_of(picture())
        draw = plugin.draw(np.random.default_rng(0), sample.pixels, plugin.fit(sample))
        assert draw is not None
        assert_array_equal(Transform.from_bytes(draw.to_bytes())(_patches()), draw(_patches()))
