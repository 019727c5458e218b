"""Finding and decoding the frames of one DICOM file, with pydicom for the structure."""

import heapq
import io
import struct
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, parse_basic_offsets, parse_fragments
from pydicom.pixels.processing import convert_color_space

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import InputError
from stainsvc.slides.limits import check_image_size
from stainsvc.slides.readers import jpeg, jpeg2000
from stainsvc.slides.readers.reader import AS_RGB, to_rgba
from stainsvc.slides.readers.shared_file import SharedFile

_NATIVE = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_SYNTAXES = (*_NATIVE, uid.JPEGBaseline8Bit, *uid.JPEG2000TransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
_COLOR_MODELS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT", "MONOCHROME2")
_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_END_OF_FRAMES = b"\xfe\xff\xdd\xe0"
_COMPARED_FRAMES = 16
_ITEM_HEADER = 8  # bytes


class Frames:
    """`start` is where the header ends and the Pixel Data element begins."""

    def __init__(self, path: Path, header: Dataset, start: int) -> None:
        self.count = int(header.get("NumberOfFrames") or 1)
        self.size = int(header.Columns), int(header.Rows)
        self._syntax = syntax = header.file_meta.TransferSyntaxUID
        self._colors = str(header.PhotometricInterpretation)
        self._shape = *self.size[::-1], int(header.SamplesPerPixel)
        self._is_planar = header.get("PlanarConfiguration") == 1
        check_image_size(path, self.size, "frame")
        if syntax not in _SYNTAXES:
            raise InputError(path, f"its frames are stored as {syntax.name}, which is not read", AS_RGB)
        if self._colors not in _COLOR_MODELS or header.BitsAllocated != 8 or self._shape[2] not in (1, 3):
            raise InputError(path, f"has {header.BitsAllocated}-bit {self._colors} pixels, not 8-bit RGB", AS_RGB)
        with path.open("rb") as file:
            file.seek(start)
            if file.read(4) != _PIXEL_DATA:
                raise ValueError(f"no pixels follow the header, at byte {start:,}")
            first = file.seek(4 if syntax == uid.ImplicitVRLittleEndian else 8, io.SEEK_CUR)
            length = self._shape[0] * self._shape[1] * self._shape[2]
            is_native = syntax in _NATIVE
            self._starts = range(first, first + self.count * length, length) if is_native else self._index(file, header)
        self._file = SharedFile(path)
        self._end = first + self.count * length if is_native else self._file.size

    def is_complete(self) -> bool:
        if len(self._starts) < self.count or not self._starts[-1] < self._end <= self._file.size:
            return False
        # Padding may follow the delimiter, but a copy that was cut short or half filled has none.
        return self._syntax in _NATIVE or _END_OF_FRAMES in self._stored(self.count - 1)

    def decode(self, index: int) -> Pixels:
        data = self._stored(index)
        if self._syntax in _NATIVE:
            return self._from_samples(np.frombuffer(data, np.uint8), self._is_planar, self._colors.startswith("YBR"))
        if index == self.count - 1 and _END_OF_FRAMES not in data:
            raise EOFError("the file ends within this tile")
        data = b"".join(generate_fragments(data))
        if self._syntax == uid.JPEGBaseline8Bit:
            return jpeg.decode_tile(data, self.size, is_rgb=self._colors == "RGB")
        samples = np.empty(self._shape if self._shape[2] > 1 else self._shape[:2], np.uint8)
        if self._syntax in uid.JPEGLSTransferSyntaxes:
            if not data.rstrip(b"\0\xff").endswith(jpeg.END):  # the decoder would look for it for many seconds
                raise EOFError("the tile is cut short")
            return self._from_samples(imagecodecs.jpegls_decode(data, out=samples), False, self._colors == "YBR_FULL")
        jpeg2000.check_fits(data, self.size)
        is_ycbcr = self._colors.startswith("YBR") and not jpeg2000.decodes_to_rgb(data)
        return self._from_samples(imagecodecs.jpeg2k_decode(data, out=samples), False, is_ycbcr)

    def run_down_columns(self) -> bool:
        """Whether the picture continues into the next frame below rather than to the right, judging by their edges."""
        numbers = range(bisect_left(self._starts, self._file.size) - 1)  # those in the file, whatever it claims
        largest = heapq.nlargest(_COMPARED_FRAMES, numbers, key=lambda at: self._starts[at + 1] - self._starts[at])
        steps_right = steps_down = 0.0
        for number in largest:
            with suppress(Exception):  # damage, which is reported when the frame is read
                this, following = self.decode(number).astype(np.int16), self.decode(number + 1)
                steps_right += np.abs(this[:, -1] - following[:, 0]).mean()
                steps_down += np.abs(this[-1] - following[0]).mean()
        return bool(steps_down < steps_right)

    def close(self) -> None:
        self._file.close()

    def _index(self, file: io.BufferedReader, header: Dataset) -> list[int]:
        """Where each frame starts, from a table if the file has one."""
        offsets = parse_basic_offsets(file)
        if table := header.get("ExtendedOffsetTable"):
            offsets = list(struct.unpack(f"<{len(table) // 8}Q", table))
        if len(offsets) == self.count:
            first = file.tell()
            return [first + offset for offset in offsets]
        _, fragments = parse_fragments(file)
        if len(fragments) <= self.count:
            return fragments
        return [start for start in fragments if _starts_image(file, start + _ITEM_HEADER)]

    def _stored(self, index: int) -> bytes:
        if index >= len(self._starts):
            raise EOFError("the file ends before this tile")
        start = self._starts[index]
        end = self._starts[index + 1] if index + 1 < len(self._starts) else self._end
        if len(self._starts) < self.count and index + 1 == len(self._starts):
            raise EOFError("the file ends within this tile")
        return self._file.read(start, end - start)

    def _from_samples(self, samples: NDArray[Any], is_planar: bool, is_ycbcr: bool) -> Pixels:
        height, width, _ = self._shape
        samples = np.moveaxis(samples.reshape(-1, height, width), 0, -1) if is_planar else samples.reshape(self._shape)
        return to_rgba(convert_color_space(samples, "YBR_FULL", "RGB") if is_ycbcr else samples)


def _starts_image(file: io.BufferedReader, offset: int) -> bool:
    file.seek(offset)
    return file.read(4).startswith((jpeg.START + b"\xff", jpeg2000.START))
