"""OME-Zarr on a local disk, through zarr-python: NGFF up to 0.5, alone or as bioformats2raw lays it out."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
import zarr.errors
from numcodecs.errors import UnknownCodecError
from zarr.storage import LocalStore

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import InputError
from stainsvc.base.json_files import read_limited
from stainsvc.slides.file_types import has_zarr_group, is_file
from stainsvc.slides.geometry import Region
from stainsvc.slides.limits import MAX_METADATA_BYTES, check_slide_size, check_tile_size
from stainsvc.slides.pixel_size import PixelSize, in_microns, stated_pixel_size
from stainsvc.slides.readers.channels import Channels, rgb_order
from stainsvc.slides.readers.ome_xml import read_calibration, read_channels
from stainsvc.slides.readers.reader import AS_RGB, COPY_AGAIN, SlideInfo, is_picture, to_rgba
from stainsvc.slides.readers.series import SeriesReader
from stainsvc.slides.readers.tiles import TileGrid

# Zarr 2 lets a store name any installed codec, and one of those unpickles its chunks.
_SAFE_CODECS = {"blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd", "delta", "shuffle", "crc32", "crc32c"}
_RECOMPRESS = "Save it with Blosc, Zstandard or gzip."


class ZarrReader(SeriesReader):
    """One image of the store, by default the largest, and its middle focal plane."""

    def __init__(self, path: Path, series: int | None = None) -> None:
        if not has_zarr_group(path):
            raise InputError(path, "is not an OME-Zarr image: it has neither .zgroup nor zarr.json", COPY_AGAIN)
        root = zarr.open_group(LocalStore(path, read_only=True), mode="r", use_consolidated=False)
        images = [_Image(path, group) for group in _image_groups(path, root)]
        areas = [math.prod(image.level(0).size) for image in images]
        image = images[self._choose(path, areas, [image.name for image in images], series)]
        levels = [image.level(index) for index in range(image.level_count)]
        xml, profile = _ome_file(path, "METADATA.ome.xml"), _ome_file(path, "profile.icc")
        pixel_size, power = read_calibration(xml, images.index(image)) if xml else (None, None)
        stated = read_channels(xml, images.index(image)) if xml else Channels()
        channels = Channels(image.rgb_order() or stated.order, stated.bits)
        self._grids = [TileGrid(level.size, level.chunk_size, partial(level.chunk, channels)) for level in levels]
        self.info = SlideInfo(
            format="ome-zarr",
            levels=tuple(level.size for level in levels),
            tile_size=levels[0].chunk_size,
            pixel_size=image.pixel_size() or pixel_size,
            magnification=power,
            profile=profile,
            focal_planes=levels[0].planes,
        )


def _ome_file(store: Path, name: str) -> bytes | None:
    file = store / "OME" / name
    return read_limited(file, MAX_METADATA_BYTES, COPY_AGAIN) if file.is_file() else None


def _ngff(group: zarr.Group) -> dict[str, Any]:
    """NGFF 0.5 moved its attributes under one key."""
    attributes: dict[str, Any] = group.attrs.asdict()
    return dict(attributes.get("ome", attributes))


def _image_groups(path: Path, root: zarr.Group) -> list[zarr.Group]:
    if "multiscales" in _ngff(root):
        return [root]
    series: list[zarr.Group] = []
    while isinstance(group := root.get(str(len(series))), zarr.Group) and "multiscales" in _ngff(group):
        series.append(group)
    if not series:
        raise InputError(path, "is a Zarr store without an OME multiscale image", "Export one image as OME-Zarr.")
    return series


class _Image:
    def __init__(self, path: Path, group: zarr.Group) -> None:
        self._path = path
        self._group = group
        self._multiscale = _ngff(group)["multiscales"][0]
        # Version 0.3 gives only the names, and earlier ones always have these five.
        self._axes = [
            {"name": axis} if isinstance(axis, str) else axis for axis in self._multiscale.get("axes", "tczyx")
        ]
        self._names = ["c" if axis.get("type") == "channel" else axis["name"].lower() for axis in self._axes]
        self.name = str(self._multiscale.get("name", ""))
        self.level_count = len(self._multiscale["datasets"])

    def level(self, index: int) -> "_Level":
        name = self._multiscale["datasets"][index]["path"]
        try:
            array = self._group.get(name)
        except (UnknownCodecError, zarr.errors.UnknownCodecError) as error:  # which one depends on the version
            raise InputError(self._path, f"uses a codec that is not read ({error})", _RECOMPRESS) from error
        if not isinstance(array, zarr.Array):
            raise InputError(self._path, f"its array '{name}' is missing", COPY_AGAIN)
        return _Level(self._path, array, self._names, has_every_chunk="stainsvc" in self._group.attrs)

    def rgb_order(self) -> tuple[int, ...]:
        channels = (_ngff(self._group).get("omero") or {}).get("channels") or ()
        return rgb_order(*([str(channel.get(key)) for channel in channels] for key in ("label", "color")))

    def pixel_size(self) -> PixelSize | None:
        scales = [
            step["scale"]
            for owner in (self._multiscale, self._multiscale["datasets"][0])
            for step in owner.get("coordinateTransformations") or ()
            if "scale" in step
        ]
        x, y = (
            in_microns(math.prod(scale[axis] for scale in scales), self._axes[axis].get("unit", ""))
            for axis in map(self._names.index, "xy")
        )
        return stated_pixel_size(x, y) if scales else None


class _Level:
    def __init__(self, path: Path, array: "zarr.Array[Any]", names: list[str], *, has_every_chunk: bool) -> None:
        self._path = path
        self._array = array
        self._names = names
        self._has_every_chunk = has_every_chunk
        self._lengths, chunks = dict(zip(names, array.shape, strict=True)), dict(zip(names, array.chunks, strict=True))
        self._channels_apart = chunks.get("c") == 1
        self.size = self._lengths["x"], self._lengths["y"]
        self.chunk_size = chunks["x"], chunks["y"]
        self.planes = math.prod(length for name, length in self._lengths.items() if name not in "cyx")
        check_slide_size(path, self.size)
        depth = math.prod(length for name, length in chunks.items() if name not in "cyx")
        check_tile_size(path, self.chunk_size, self.size, "chunk", depth * math.ceil(chunks.get("c", 1) / 4))
        channels = self._lengths.get("c", 1)
        self._per_file = dict(zip(names, array.shards or array.chunks, strict=True))
        self._first_channels = range(0, channels, self._per_file.get("c", 1))
        if not is_picture(array.dtype, channels) or channels == 2:
            raise InputError(path, f"has {channels} channels of {array.dtype}, not a brightfield picture", AS_RGB)
        if array.metadata.zarr_format == 2:
            codecs = {getattr(codec, "codec_id", "") for codec in (*array.filters, *array.compressors)}
            if unknown := codecs - _SAFE_CODECS:
                raise InputError(path, f"uses a codec that is not read ({min(unknown)})", _RECOMPRESS)

    def chunk(self, channels: Channels, row: int, column: int) -> Pixels | None:
        width, height = self.chunk_size
        absent = [key for key in self._keys_at(column * width, row * height) if not is_file(self._path / key)]
        if absent and self._has_every_chunk:
            raise ValueError(f"the chunk {absent[0]} is missing")
        if len(absent) == len(self._first_channels) and not self._array.fill_value:
            return None  # as below, in a tenth of the time
        rows, columns = Region(column * width, row * height, width, height).slices
        wanted = {"y": rows, "x": columns, "c": slice(None)}
        stored = np.asarray(self._array[tuple(wanted.get(name, self._lengths[name] // 2) for name in self._names)])
        kept = [name for name in self._names if name in wanted]
        pixels = channels.arranged(
            np.atleast_3d(stored.transpose([kept.index(name) for name in "yxc" if name in kept]))
        )
        if not self._array.fill_value:  # then a chunk that was never written reads as black
            lit = [pixels[..., channel].any() for channel in range(min(pixels.shape[-1], 3))]
            if not any(lit):
                return None
            # No stain takes all of one colour from a whole chunk and leaves the others bright.
            if self._channels_apart and not all(lit) and pixels[..., :3].mean() > np.iinfo(pixels.dtype).max / 3:
                raise ValueError("the chunk of one channel is missing")
        return to_rgba(pixels)

    def _keys_at(self, x: int, y: int) -> Iterator[str]:
        """Of the files that hold this pixel's channels."""
        middle = {name: length // 2 for name, length in self._lengths.items()}
        for channel in self._first_channels:
            pixel = middle | {"c": channel, "y": y, "x": x}
            place = tuple(pixel[name] // self._per_file[name] for name in self._names)
            yield (self._array.store_path / self._array.metadata.encode_chunk_key(place)).path
