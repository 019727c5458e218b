"""Rendering one slide in parts, which any number of processes can do in any order.

Each part is written to a folder of its own, and nothing in it changes afterwards. Rendering a part
twice is therefore harmless, and assembling the parts gives the same bytes as rendering the slide whole.
"""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels
from stainsvc.base.files import flush_folder, write_flushed
from stainsvc.outputs.pyramid import CHUNK, Chunk, Pyramid
from stainsvc.outputs.writer import EncodedTile
from stainsvc.pipeline.rendering import Rendering

CHUNKS = "chunks"
"""The name, in a part's folder, of the path to give its `Rendering`."""

_LARGEST_ROOT_LEVEL = 3  # 8192 pixels a side; a root's encoded tiles are held in memory


def split(pyramid: Pyramid, part_pixels: int) -> list[list[Chunk]]:
    """The roots of each part: chunks of one level, which stand for all that lies under them."""
    level = min(max(int(math.log(part_pixels / CHUNK**2, 4)), 0), _LARGEST_ROOT_LEVEL, pyramid.top)
    roots = [chunk for root in pyramid.roots() for chunk in pyramid.descendants(root, level)]
    count = min(math.ceil(math.prod(pyramid.size) / part_pixels), len(roots)) if pyramid.top else 1
    return [roots[index * len(roots) // count : (index + 1) * len(roots) // count] for index in range(count)]


def render_part(rendering: Rendering, roots: Sequence[Chunk], folder: Path) -> None:
    """Leave each root's pixels, and the tiles that the writer did not store itself, in `folder`."""
    tiles: list[EncodedTile] = []
    with closing(rendering.render(roots, tiles.extend)) as rendered:
        for root, rgba in zip(roots, rendered, strict=True):
            arrays: dict[str, NDArray[Any]] = {
                "rgba": rgba,
                "index": np.array([(tile.level, tile.position, len(tile.data)) for tile in tiles], np.int64),
                "data": np.frombuffer(b"".join(tile.data for tile in tiles), np.uint8),
            }
            write_flushed(folder / _file_name(root), safetensors.numpy.save(arrays))
            tiles.clear()
    rendering.writer.flush()
    flush_folder(folder)


def assemble(rendering: Rendering, parts: Sequence[tuple[Sequence[Chunk], Path]]) -> None:
    """Finish the output from every part's roots and folder, building the levels above them."""
    writer, pyramid = rendering.writer, rendering.pyramid
    folders = {root: folder for roots, folder in parts for root in roots}
    for _, folder in parts:
        writer.adopt(folder / CHUNKS)

    def load(root: Chunk) -> Pixels:
        arrays = safetensors.numpy.load((folders[root] / _file_name(root)).read_bytes())
        data, end, tiles = arrays["data"], 0, []
        for level, position, length in arrays["index"].tolist():
            tiles.append(EncodedTile(level, position, data[end : (end := end + length)].tobytes()))
        writer.append(tiles)
        return arrays["rgba"]

    (top,) = pyramid.roots()
    level = next(iter(folders)).level
    writer.finish(pyramid.build(top, level, load, lambda *made: writer.append(writer.write(*made))))


def _file_name(root: Chunk) -> str:
    return f"{root.row}-{root.column}.safetensors"
