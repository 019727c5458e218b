"""Arrays, and plain images through Pillow."""

import io
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    ImageFile,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import UsageError
from stainsvc.slides.geometry import Region
from stainsvc.slides.limits import MAX_METADATA_BYTES
from stainsvc.slides.pixel_size import MICRONS_PER_INCH, stated_pixel_size
from stainsvc.slides.readers.reader import Reader, SlideInfo, to_rgba

# Image.open would also try formats that run other programs, and apply Pillow's own, lower size limit.
_FORMATS = (
    PngImagePlugin.PngImageFile,
    JpegImagePlugin.JpegImageFile,
    BmpImagePlugin.BmpImageFile,
    WebPImagePlugin.WebPImageFile,
    GifImagePlugin.GifImageFile,
    Jpeg2KImagePlugin.Jpeg2KImageFile,
)
# Patches cut with OpenSlide carry their scanner's profile, which Pillow refuses above 1 MB. It has only this switch.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_METADATA_BYTES)


class ArrayReader(Reader):
    """An (H, W, 3) or (H, W, 4) uint8 array, or a batch of them, which counts as one image."""

    def __init__(self, image: NDArray[Any]) -> None:
        if image.dtype != np.uint8 or image.ndim not in (3, 4) or image.shape[-1] not in (3, 4) or not image.size:
            raise UsageError(
                f"Expected a uint8 RGB image with channels last, but got {image.dtype} of shape {image.shape}."
            )
        self._image = image.reshape(-1, *image.shape[-2:])
        self.info = SlideInfo(format="array", levels=((self._image.shape[1], len(self._image)),), plain=True)

    def read(self, region: Region, level: int = 0) -> Pixels:
        return to_rgba(self._image[region.slices])


class ImageReader(Reader):
    """Decodes the whole image when it is first read. Pixels stay as stored: EXIF rotation is not applied."""

    def __init__(self, path: Path, image: ImageFile.ImageFile) -> None:
        self._path = path
        self._image_type: Callable[[Path], ImageFile.ImageFile] = type(image)
        self._pixels: Pixels | None = None
        self._lock = threading.Lock()
        dpi = image.info.get("dpi", (0, 0))
        self.info = SlideInfo(
            format=str(image.format).lower(),
            levels=(image.size,),
            tile_size=image.size,
            pixel_size=stated_pixel_size(*(MICRONS_PER_INCH / dots if dots else None for dots in dpi)),
            profile=image.info.get("icc_profile"),
            plain=True,
        )

    def read(self, region: Region, level: int = 0) -> Pixels:
        with self._lock:
            if self._pixels is None:
                self._pixels = self._decode()
        return self._pixels[region.slices].copy()

    def _decode(self) -> Pixels:
        # Opened anew each time: after one failure, Pillow hands out the half-decoded image without complaint.
        with self._image_type(self._path) as image:
            image.verify()  # a PNG's checksums, which decoding skips
        with self._image_type(self._path) as image:
            if image.mode.startswith("I;16"):  # which Pillow would clip rather than scale
                return to_rgba(np.asarray(image)[..., np.newaxis])
            if image.format == "JPEG":  # Pillow would paint over corrupt data
                is_cmyk = image.mode == "CMYK"
                pixels: Pixels = simplejpeg.decode_jpeg(
                    self._path.read_bytes(), "CMYK" if is_cmyk else "RGBA", strict=True
                )
                if not is_cmyk:  # whether inks are stored inverted, only Pillow knows
                    return pixels
            return np.asarray(image.convert("RGBA"))


class _BoundedFile(io.BufferedReader):
    """Pillow asks for as many bytes as a JPEG 2000 header claims, and Python allocates them before it reads."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, os.fstat(self.fileno()).st_size))


def open_image(path: Path) -> Reader | None:
    """None if the file is not a plain image."""
    with _BoundedFile(io.FileIO(path)) as file:
        for image_type in _FORMATS:
            file.seek(0)
            with suppress(SyntaxError):  # Pillow's word for "not this format"
                return ImageReader(path, image_type(file))
    return None
