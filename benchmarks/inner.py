"""Peers, limits and our Python call. Each runs in a process of its own and prints the seconds of its work alone."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np


def libvips(slide, out):
    """The fastest pipeline found without stainsvc: one fixed linear map in optical density, to a JPEG pyramid."""
    import pyvips

    matrix = [[0.95, 0.05, 0.02], [0.08, 0.9, 0.04], [-0.02, 0.03, 0.85]]
    to_density = pyvips.Image.new_from_array(np.log(255 / np.maximum(np.arange(256), 1)).astype(np.float32)[None])
    started = time.perf_counter()
    density = pyvips.Image.tiffload(slide).maplut(to_density).recomb((-np.array(matrix)).tolist())
    result = (density.exp() * 255).cast("uchar").copy(interpretation="srgb")
    result.tiffsave(
        out, tile=True, tile_width=512, tile_height=512, pyramid=True, compression="jpeg", Q=85, bigtiff=True
    )
    return time.perf_counter() - started


def decode_tiles(slide, threads):
    """The limit: decode level 0 with tifffile and throw it away."""
    import tifffile

    with tifffile.TiffFile(slide) as tiff:
        page, lock = tiff.pages.first, threading.Lock()
        decode = page.decode

        def run(index):
            with lock:
                tiff.filehandle.seek(page.dataoffsets[index])
                data = tiff.filehandle.read(page.databytecounts[index])
            decode(data, index, jpegtables=page.jpegtables)

        return _timed(run, range(len(page.dataoffsets)), int(threads))


def decode_openslide(slide, threads):
    """The limit for formats that only OpenSlide reads."""
    import openslide

    with openslide.OpenSlide(slide) as handle:
        width, height = handle.dimensions
        corners = [(x, y) for y in range(0, height, 1024) for x in range(0, width, 1024)]
        return _timed(lambda corner: handle.read_region(corner, 0, (1024, 1024)), corners, int(threads))


def normalize(source, out, threads, *options):
    """As a program that is already running. `options` are the command's, as --name=value."""
    import stainsvc
    from stainsvc.pipeline.keywords import OUTPUT_SETTINGS

    keywords = (option.removeprefix("--").split("=", 1) for option in options)
    source, chosen = Path(source), dict(keywords, threads=int(threads), force=True)
    for_fit = {name: value for name, value in chosen.items() if name not in OUTPUT_SETTINGS}
    stainsvc.fit(np.random.default_rng(0).integers(99, 255, (99, 99, 3), np.uint8), **for_fit)
    started = time.perf_counter()
    for path in sorted(source.iterdir()) if source.is_dir() else [source]:
        stainsvc.normalize(path, out, **chosen)
    return time.perf_counter() - started


def _timed(function, items, threads):
    def run_share(first):
        for item in items[first::threads]:
            function(item)

    started = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run_share, range(threads)))
    return time.perf_counter() - started


if __name__ == "__main__":
    functions = {each.__name__: each for each in (libvips, decode_tiles, decode_openslide, normalize)}
    print(functions[sys.argv[1]](*sys.argv[2:]))
