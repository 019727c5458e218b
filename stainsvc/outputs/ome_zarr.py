"""OME-Zarr, in the one dialect that QuPath 0.6 and 0.7 open as calibrated RGB.

That is Zarr 2 with NGFF 0.4, axes cyx, Blosc without filters, and an OME-XML file naming the channels
exactly Red, Green and Blue. A chunk holds all three channels, since files are dear on shared storage.
Chunks are encoded and written directly, which costs a quarter of going through an array interface.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import imagecodecs
import numpy as np

from stainsvc.base.arrays import Packed, Pixels, packed
from stainsvc.base.compiled import kernel
from stainsvc.base.files import Flusher, flush_folder
from stainsvc.base.version import SOFTWARE
from stainsvc.outputs.pyramid import CHUNK, Chunk
from stainsvc.outputs.writer import EncodedTile, OutputInfo, Writer

_CHANNELS = {"Red": "FF0000", "Green": "00FF00", "Blue": "0000FF"}
# Each Blosc chunk names its own codec. zstd takes half as much room as lz4 for glass, at little cost in time. For
# solid tissue it would save an eighth, and lz4 a hundredth, in 40 and 8 times as long as merely storing it takes.
_FOR_GLASS: dict[str, Any] = {"cname": "zstd", "shuffle": 2, "clevel": 1}
_FOR_BOTH: dict[str, Any] = {"cname": "lz4", "shuffle": 0, "clevel": 1}
_FOR_TISSUE = _FOR_BOTH | {"clevel": 0}
_MOSTLY_GLASS, _SOLID_TISSUE = 0.2, 0.9  # shares of pixels that differ from their left neighbour
_BLOCK_BYTES, _HEADER_BYTES = 1 << 18, 16
_FILL = 255
_GROUP = {"zarr_format": 2}


class OmeZarrWriter(Writer):
    suffix = ".ome.zarr"

    def __init__(self, path: Path, info: OutputInfo) -> None:
        super().__init__(path, info)
        self._flusher = Flusher()
        self._arrays = {level: path / str(index) for index, level in enumerate(info.pyramid.stored)}
        self._folders = [path, path / "OME"]
        for level, array in self._arrays.items():
            _, rows = info.pyramid.grid(level)
            self._folders += [array, array / "0", *(array / f"0/{row}" for row in range(rows))]
        for folder in self._folders:
            folder.mkdir()

    def write(self, chunk: Chunk, rgba: Pixels) -> list[EncodedTile]:
        planes = np.empty((3, CHUNK, CHUNK), np.uint8)
        if rgba.shape[:2] != (CHUNK, CHUNK):
            planes.fill(_FILL)
        changes = _split_channels(packed(rgba), planes) / CHUNK**2
        codec = _FOR_GLASS if changes < _MOSTLY_GLASS else _FOR_BOTH if changes < _SOLID_TISSUE else _FOR_TISSUE
        room = np.empty(planes.size + _HEADER_BYTES, np.uint8)  # or the result is copied, under the interpreter lock
        options = {"compressor": codec["cname"], "shuffle": codec["shuffle"], "blocksize": _BLOCK_BYTES}
        data = imagecodecs.blosc_encode(planes, codec["clevel"], numthreads=1, out=room, **options)
        self._save(self._arrays[chunk.level] / f"0/{chunk.row}/{chunk.column}", data)
        return []

    def finish(self, apex: Pixels) -> None:
        info = self._info
        documents = {array / ".zarray": _array_metadata(info, level) for level, array in self._arrays.items()}
        documents |= {self._path / ".zgroup": _GROUP, self._path / "OME/.zgroup": _GROUP}
        documents[self._path / ".zattrs"] = _attributes(info)
        for path, document in documents.items():
            self._save(path, json.dumps(document, indent=2).encode())
        self._save(self._path / "OME/METADATA.ome.xml", _ome_xml(info))
        if info.profile:
            self._save(self._path / "OME/profile.icc", info.profile)
        self.flush()

    def flush(self) -> None:
        self._flusher.wait()
        for folder in self._folders:
            flush_folder(folder)

    def adopt(self, other: Path) -> None:
        for chunk in other.glob("*/0/*/*"):
            place = self._path / chunk.relative_to(other)
            try:
                place.hardlink_to(chunk)
            except OSError:  # a share without hard links
                self._save(place, chunk.read_bytes())

    def close(self) -> None:
        with suppress(OSError):  # already raised by `write` or `finish`, unless something else went wrong first
            self._flusher.wait()

    def _save(self, path: Path, data: bytes | bytearray) -> None:
        file = path.open("wb")
        try:
            file.write(data)
        finally:
            self._flusher.flush_and_close(file)

    @staticmethod
    def read_provenance(path: Path) -> str:
        return json.dumps(json.loads((path / ".zattrs").read_bytes())["stainsvc"])


def _array_metadata(info: OutputInfo, level: int) -> dict[str, Any]:
    width, height = info.pyramid.level_size(level)
    return {
        "zarr_format": 2,
        "shape": [3, height, width],
        "chunks": [3, CHUNK, CHUNK],
        "dtype": "|u1",
        "compressor": {"id": "blosc", **_FOR_BOTH, "blocksize": _BLOCK_BYTES},
        "fill_value": _FILL,
        "order": "C",
        "filters": None,
        "dimension_separator": "/",
    }


def _attributes(info: OutputInfo) -> dict[str, Any]:
    unit = {"unit": "micrometer"} if info.pixel_size else {}
    step_x, step_y = info.pixel_size or (1.0, 1.0)
    datasets = [
        {
            "path": str(index),
            "coordinateTransformations": [{"type": "scale", "scale": [1.0, step_y * 2**level, step_x * 2**level]}],
        }
        for index, level in enumerate(info.pyramid.stored)
    ]
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", **unit} for name in "yx")]
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    channels = [{"label": name, "color": color, "active": True, "window": window} for name, color in _CHANNELS.items()]
    return {
        "multiscales": [{"version": "0.4", "axes": axes, "datasets": datasets, "type": "mean"}],
        "omero": {"channels": channels, "rdefs": {"model": "color"}},
        "stainsvc": json.loads(info.provenance),
    }


def _ome_xml(info: OutputInfo) -> bytes:
    def add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})

    root = ElementTree.Element("OME", xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06", Creator=SOFTWARE)
    if info.magnification:
        instrument = add(root, "Instrument", ID="Instrument:0")
        add(instrument, "Objective", ID="Objective:0", NominalMagnification=info.magnification)
    image = add(root, "Image", ID="Image:0")
    if info.magnification:
        add(image, "InstrumentRef", ID="Instrument:0")
        add(image, "ObjectiveSettings", ID="Objective:0")
    width, height = info.pyramid.size
    sizes: dict[str, float] = {"SizeX": width, "SizeY": height, "SizeZ": 1, "SizeC": 3, "SizeT": 1}
    if info.pixel_size:  # in the schema's default unit, µm
        sizes |= {"PhysicalSizeX": info.pixel_size[0], "PhysicalSizeY": info.pixel_size[1]}
    pixels = add(image, "Pixels", ID="Pixels:0", DimensionOrder="XYZCT", Type="uint8", **sizes)
    for index, (name, color) in enumerate(_CHANNELS.items()):
        signed_rgba = int.from_bytes(bytes.fromhex(f"{color}FF"), signed=True)
        add(pixels, "Channel", ID=f"Channel:0:{index}", Name=name, Color=signed_rgba, SamplesPerPixel=1)
    add(pixels, "MetadataOnly")
    document: bytes = ElementTree.tostring(root, encoding="UTF-8", xml_declaration=True)
    return document


@kernel
def _split_channels(words: Packed, planes: Pixels) -> int:
    """Returns how many pixels differ from their left neighbour."""
    (height, width), changes = words.shape, 0
    for y in range(height):
        row, red, green, blue = words[y], planes[0, y], planes[1, y], planes[2, y]
        for x in range(width):
            red[x] = row[x] & 0xFF
            green[x] = row[x] >> 8 & 0xFF
            blue[x] = row[x] >> 16 & 0xFF
        for x in range(width - 1):
            changes += row[x] != row[x + 1]
    return changes
