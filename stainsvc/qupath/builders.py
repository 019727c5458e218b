"""An entry's `serverBuilder`: which file it shows, and how."""

from pathlib import PurePath
from typing import Any, NamedTuple

from stainsvc.base.choices import Format
from stainsvc.base.json_files import MISSHAPEN
from stainsvc.qupath.uris import path_in
from stainsvc.slides.file_types import FOREIGN
from stainsvc.slides.framing import MAX_STEPS, Framing, Step
from stainsvc.slides.geometry import Region, Size
from stainsvc.slides.pixel_size import PixelSize, in_microns, is_possible

OPENSLIDE = "qupath.lib.images.servers.openslide.OpenslideServerBuilder"
BIO_FORMATS = "qupath.lib.images.servers.bioformats.BioFormatsServerBuilder"

_TURNS: dict[str, list[Step]] = {"ROTATE_NONE": [], "ROTATE_90": [90], "ROTATE_180": [180], "ROTATE_270": [270]}
_WITH_SERIES = (".zarr", ".tif", ".tiff", ".btf", ".tf2", ".tf8")
# In other formats, each library lays the tiles out in its own way, so only a recorded size proves that they agree.
_LAID_OUT_ALIKE = (*_WITH_SERIES, ".svs", ".ndpi", ".png", ".jpg", ".jpeg", ".bmp")
_EXPORT = "Export it from QuPath as OME-TIFF, and add that."


class Shown(NamedTuple):
    file: PurePath | None
    """On the desktop."""
    framing: Framing
    problem: str | None = None
    """Why it cannot be reproduced, and what to do."""


class _UnsupportedError(Exception):
    pass


def interpret(builder: Any) -> Shown:
    file = None
    try:
        layers = _layers(builder)
        file = _file_of(layers[0])
        return Shown(file, _framing_of(layers, file))
    except _UnsupportedError as error:
        return Shown(file, Framing(), str(error))
    except MISSHAPEN:
        return Shown(file, Framing(), "Its record in the project is not understood. Add it to the project again.")


def builder_for(uri: str, format: Format) -> dict[str, Any]:
    """For one of our outputs. QuPath fills in the metadata, of which a part alone would break the entry."""
    provider, args = (BIO_FORMATS, ["--series", "0"]) if format is Format.ZARR else (OPENSLIDE, [])
    return {"builderType": "uri", "providerClassName": provider, "uri": uri, "args": args}


def _layers(builder: Any) -> list[dict[str, Any]]:
    """The innermost first."""
    layers = [builder]
    while "builder" in layers[0]:
        if len(layers) > MAX_STEPS:
            raise _UnsupportedError(f"It has more than {MAX_STEPS} transforms. {_EXPORT}")
        layers.insert(0, layers[0]["builder"])
    return layers


def _file_of(base: dict[str, Any]) -> PurePath:
    if base["builderType"] != "uri":
        raise _cannot_reproduce(base)
    if (file := path_in(base["uri"])) is None:
        raise _UnsupportedError(f"It is not a file, but on a server. {_EXPORT}")
    if file.suffix in ("", ".xml"):  # QuPath may name a Zarr by its .zattrs or its OME/METADATA.ome.xml
        return next((folder for folder in reversed(file.parents) if folder.suffix == ".zarr"), file)
    return file


def _framing_of(layers: list[dict[str, Any]], file: PurePath) -> Framing:
    base, suffix = layers[0], file.suffix.lower()
    steps: list[Step] = []
    size: Size | None = None
    pixel_size: PixelSize | None = None
    for layer in layers:
        own = _steps_of(layer)
        steps += own
        if pixel_size and own in ([90], [270]):
            pixel_size = pixel_size[1], pixel_size[0]
        if metadata := layer.get("metadata"):
            _check_is_brightfield(metadata)
            pixel_size = _pixel_size_in(metadata)
            size = size or _size_before(steps, (metadata["width"], metadata["height"]))
    args, is_openslide = list(base.get("args") or ()), base["providerClassName"] == OPENSLIDE
    options = {arg.partition("=")[0] for arg in args if arg.startswith("--") and not arg.startswith("--icc-profile")}
    if unknown := options - {"--series", "--no-crop"}:
        raise _UnsupportedError(f"It is opened with the option {min(unknown)}, which is not reproduced. {_EXPORT}")
    if suffix in FOREIGN and suffix != ".czi":
        raise _UnsupportedError("It is in the {} format, which is not read. {}".format(*FOREIGN[suffix]))
    series = _series_in(args)
    if series and suffix not in _WITH_SERIES:
        raise _UnsupportedError(f"It is series {series}, and of a {suffix} file only the first is read. {_EXPORT}")
    if not (size or is_openslide or suffix in _LAID_OUT_ALIKE):
        raise _UnsupportedError("The project does not record its size. Open it in QuPath, and save it once.")
    bounds = is_openslide and "--no-crop" not in args
    return Framing(series=series, bounds=bounds, steps=tuple(steps), size=size, pixel_size=pixel_size)


def _steps_of(layer: dict[str, Any]) -> list[Step]:
    kind = layer["builderType"]
    if kind == "cropped":
        return [Region(*(layer["region"][name] for name in Region._fields))]
    if kind == "rotated":
        return _TURNS[layer["rotation"]]
    if kind not in ("uri", "pyramidize"):
        raise _cannot_reproduce(layer)
    return []


def _cannot_reproduce(layer: dict[str, Any]) -> _UnsupportedError:
    return _UnsupportedError(f"QuPath shows it through the transform '{layer['builderType']}'. {_EXPORT}")


def _size_before(steps: list[Step], size: Size) -> Size | None:
    if any(isinstance(step, Region) for step in steps):
        return None
    return (size[1], size[0]) if (steps.count(90) + steps.count(270)) % 2 else size


def _series_in(args: list[str]) -> int:
    words = [word for arg in args for word in arg.split("=")]
    return int(words[words.index("--series") + 1]) if "--series" in words else 0


def _check_is_brightfield(metadata: dict[str, Any]) -> None:
    channels, kind = len(metadata.get("channels") or "RGB"), metadata.get("pixelType", "UINT8")
    if not metadata.get("isRGB") and (channels, kind) != (3, "UINT8"):
        raise _UnsupportedError(f"It is not 8-bit RGB, but {channels} x {kind}. Only brightfield has stains.")
    if (planes := int(metadata.get("sizeZ", 1)) * int(metadata.get("sizeT", 1))) > 1:
        raise _UnsupportedError(f"It has {planes} planes, and a result has one. Export one plane as OME-TIFF.")


def _pixel_size_in(metadata: dict[str, Any]) -> PixelSize | None:
    lengths = [metadata.get("pixelCalibration", {}).get(name, {}) for name in ("pixelWidth", "pixelHeight")]
    x, y = (in_microns(length.get("value", 0), length.get("unit", "")) for length in lengths)
    return (x, y) if is_possible(x) and is_possible(y) else None
