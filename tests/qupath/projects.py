"""Projects as QuPath writes them, and slides with a landmark."""

import json
from pathlib import Path

import numpy as np
import openslide
import tifffile
from typer.testing import CliRunner

from stainsvc.cli.app import app
from stainsvc.qupath.builders import BIO_FORMATS, OPENSLIDE
from stainsvc.qupath.uris import path_in
from stainsvc.slides.synthetic import write_slide
from tests.make_vendors import write_leica
from tests.scans import read_zarr

WIDTH, HEIGHT = 640, 512
MARK = (150, 100)
"""The centre of a black square of 9 pixels."""


def sized(width, height, pixel_size=(0.5, 0.5), **more):
    x, y = ({"value": value, "unit": "µm"} for value in pixel_size)
    calibration = {"pixelWidth": x, "pixelHeight": y}
    return {"width": width, "height": height, "isRGB": True, "pixelCalibration": calibration, **more}


def opened(file, *args, provider=OPENSLIDE, metadata=None):
    uri = file.as_uri().replace("file:///", "file:/") if isinstance(file, Path) else file
    builder = {"builderType": "uri", "providerClassName": provider, "uri": uri, "args": list(args)}
    return builder | ({"metadata": metadata} if metadata else {})


def cropped(builder, x, y, width, height):
    region = {"x": x, "y": y, "width": width, "height": height, "z": 0, "t": 0}
    return {"builderType": "cropped", "builder": builder, "region": region}


def rotated(builder, degrees):
    return {"builderType": "rotated", "builder": builder, "rotation": f"ROTATE_{degrees}"}


def write_project(folder, builders, version="0.6.0", metadata=None, **more):
    """`builders` are by name, and get ids from 1."""
    images = [
        {"serverBuilder": builder, "entryID": number, "imageName": name, "metadata": (metadata or {}).get(name, {})}
        for number, (name, builder) in enumerate(builders.items(), 1)
    ]
    file = folder / "project.qpproj"
    stored = {"version": version, "createTimestamp": 1750777703088, "modifyTimestamp": 1750777703088}
    stored |= {"uri": file.as_uri(), "lastID": len(images), "images": images, **more}
    folder.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(stored, indent=2, ensure_ascii=False), encoding="utf-8")
    return file


def stored_in(file):
    return json.loads(file.read_bytes())


def qupath(*arguments):
    return CliRunner().invoke(app, ["qupath", *map(str, arguments)], catch_exceptions=False)


def ours_in(project):
    return [image for image in stored_in(project)["images"] if "stainsvc.source" in image["metadata"]]


def output_of(image):
    return Path(path_in(image["serverBuilder"]["uri"]))


def marked(picture):
    rgb = picture[150 : 150 + HEIGHT, 150 : 150 + WIDTH].copy()
    rgb[MARK[1] - 4 : MARK[1] + 5, MARK[0] - 4 : MARK[0] + 5] = 0
    return rgb


def marked_slide(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_slide(path, marked(picture))
    return path


def geometry_cases(folder, picture):
    """By name: a builder, its size, and where the landmark is in it.

    In RotatedImageServer, ROTATE_90 takes pixel (x, y) to (height - 1 - y, x), and ROTATE_270 to (y, width - 1 - x).
    """
    rgb, (x, y) = marked(picture), MARK
    slide = opened(marked_slide(folder / "a slide µ.svs", picture), metadata=sized(WIDTH, HEIGHT, (0.25, 0.26)))
    leica = write_leica(folder / "leica.scn", [rgb], (300, 200), (1200, 900))
    with tifffile.TiffWriter(folder / "scenes.ome.tif") as tiff:
        for scene in (picture[:700, :700], rgb[::-1]):
            tiff.write(scene, tile=(256, 256), photometric="rgb")
    second = opened(folder / "scenes.ome.tif", "--series", "1", provider=BIO_FORMATS)
    return {
        "plain": (slide, (WIDTH, HEIGHT), (x, y)),
        "pyramidized": ({"builderType": "pyramidize", "builder": slide}, (WIDTH, HEIGHT), (x, y)),
        "cropped": (cropped(slide, 100, 60, 500, 400), (500, 400), (x - 100, y - 60)),
        "turned 90": (rotated(slide, 90), (HEIGHT, WIDTH), (HEIGHT - 1 - y, x)),
        "turned 180": (rotated(slide, 180), (WIDTH, HEIGHT), (WIDTH - 1 - x, HEIGHT - 1 - y)),
        "turned 270": (rotated(slide, 270), (HEIGHT, WIDTH), (y, WIDTH - 1 - x)),
        "nested": (rotated(cropped(rotated(slide, 90), 50, 20, 420, 600), 180), (420, 600), (58, 469)),
        "bounds": (opened(leica), (WIDTH, HEIGHT), (x, y)),
        "no crop": (opened(leica, "--no-crop"), (1200, 900), (x + 300, y + 200)),
        "cropped bounds": (cropped(opened(leica), 100, 60, 500, 400), (500, 400), (x - 100, y - 60)),
        "series": (second, (WIDTH, HEIGHT), (x, HEIGHT - 1 - y)),
    }


def size_and_landmark(output):
    """Through zarr-python or OpenSlide."""
    if output.suffix == ".zarr":
        rgb = read_zarr(output)
    else:
        with openslide.OpenSlide(output) as slide:
            rgb = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
    squares = np.lib.stride_tricks.sliding_window_view(rgb.sum(axis=-1, dtype=np.int32), 9, axis=0).sum(axis=-1)
    squares = np.lib.stride_tricks.sliding_window_view(squares, 9, axis=1).sum(axis=-1)
    row, column = np.unravel_index(squares.argmin(), squares.shape)
    return (rgb.shape[1], rgb.shape[0]), (column + 4, row + 4)
