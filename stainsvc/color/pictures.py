"""Taking pictures in the forms that training pipelines hand over, and giving the same form back."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias, overload

import numpy as np
from PIL import Image

from stainsvc.base.arrays import Pixels, is_tensor, namespace
from stainsvc.base.errors import UsageError

Picture: TypeAlias = Any
"""A NumPy array or a tensor of RGB with channels last: uint8 levels, or floats from 0 to 1."""

_FLOAT_RANGE = (-0.5, 1.5)  # resampling overshoots 0..1 a little; levels and standardized values go far beyond


class PictureStep:
    """Something that changes pictures, and fits into torchvision's and albumentations' pipelines."""

    available_keys: ClassVar[frozenset[str]] = frozenset({"image"})  # which albumentations' Compose asks for
    _takes_float_arrays: ClassVar[bool] = False

    @overload
    def __call__(self, image: Pixels, /) -> Pixels: ...

    @overload
    def __call__(self, *given: Any, **named: Any) -> Any: ...

    def __call__(self, *given: Any, **named: Any) -> Any:
        """A changed copy, of the same kind. Labels and masks, after the picture or beside `image=`, pass through.

        Takes a PIL image, an array with channels last (HWC, NHWC), or a tensor with channels first (CHW, NCHW) on
        any device. Floats run from 0 to 1.
        """
        if len(given) > 1:
            return self(given[0]), *given[1:]
        picture = given[0] if given else named
        if isinstance(picture, Mapping):
            if "image" not in picture:
                raise UsageError("Expected a picture, or one under the name 'image'.")
            return {**picture, "image": self(picture["image"])}
        if isinstance(picture, Image.Image):
            return self._change_image(picture)
        return self._change_tensor(picture) if is_tensor(picture) else self._change_array(np.asarray(picture))

    @abstractmethod
    def _change(self, rgb: Picture) -> Picture:
        """A new picture of the same type, shape and device."""

    def _change_image(self, image: Image.Image) -> Image.Image:
        if image.mode not in ("RGB", "RGBA"):
            raise UsageError(f"Expected an RGB or RGBA image, but its mode is {image.mode}. Use convert('RGB') first.")
        changed = Image.fromarray(self._change(np.asarray(image)[..., :3]))
        if image.mode == "RGBA":
            changed.putalpha(image.getchannel("A"))
        return changed

    def _change_array(self, rgb: Picture) -> Picture:
        is_taken = rgb.dtype == np.uint8 or (self._takes_float_arrays and rgb.dtype.kind == "f")
        if not is_taken or rgb.ndim < 2 or rgb.shape[-1] != 3:
            kinds = "float or uint8" if self._takes_float_arrays else "uint8"
            raise UsageError(f"Expected {kinds} RGB pixels with channels last, but got {_described(rgb)}.")
        return self._change(rgb)

    def _change_tensor(self, tensor: Any) -> Any:
        torch = namespace(tensor)
        channels = next((axis for axis in (-3, -1) if tensor.ndim >= 3 and tensor.shape[axis] == 3), None)
        if channels is None or not (tensor.dtype == torch.uint8 or tensor.is_floating_point()):
            raise UsageError(f"Expected a float or uint8 RGB tensor, CHW or NCHW, but got {_described(tensor)}.")
        changed = self._change(tensor.as_subclass(torch.Tensor).movedim(channels, -1)).movedim(-1, channels)
        return changed.contiguous().as_subclass(type(tensor))


def has_levels(rgb: Picture) -> bool:
    return bool(rgb.dtype == namespace(rgb).uint8)


def cast(values: Picture, dtype: Any) -> Picture:
    return values.to(dtype) if is_tensor(values) else values.astype(dtype, copy=False)


def levels_of(rgb: Picture) -> Pixels:
    """As uint8, in this machine's own memory."""
    if not has_levels(rgb):
        xp = namespace(rgb)
        if not ((rgb >= _FLOAT_RANGE[0]) & (rgb <= _FLOAT_RANGE[1])).all():
            raise UsageError("Float pixels must run from 0 to 1. Change colours before standardizing, or pass uint8.")
        rgb = cast((cast(rgb, xp.float32) * 255).clip(0, 255).round(), xp.uint8)
    levels: Pixels = rgb.cpu().numpy() if is_tensor(rgb) else rgb
    return levels


def through_levels(function: Callable[[Pixels], Pixels], rgb: Picture) -> Picture:
    """Apply a function that takes only uint8 arrays."""
    xp = namespace(rgb)
    changed = xp.asarray(function(levels_of(rgb)), device=rgb.device)
    return changed if has_levels(rgb) else cast(changed, rgb.dtype) / 255


def _described(rgb: Picture) -> str:
    return f"{rgb.dtype} of shape {tuple(rgb.shape)}"
