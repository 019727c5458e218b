"""The other files of a slide that is stored as several."""

import configparser
import os
import re
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from stainsvc.slides.file_types import is_file, is_litter

MIRAX_HEADER = "Slidedat.ini"
_ZARR_DOCUMENTS = (".zarray", ".zattrs", ".zgroup")
_LARGEST_HEADER = 1 << 20  # bytes


def companions(path: Path) -> list[Path]:
    """The files that `path` needs or comes with. Those that it needs are listed even if they are missing."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return _mirax_parts(path.with_suffix(""))
    if suffix in (".vms", ".vmu"):
        return _hamamatsu_parts(path)
    return _trestle_parts(path) if suffix == ".tif" else []


def is_mirax_folder(path: Path) -> bool:
    return is_file(path / MIRAX_HEADER)


def mirax_file(folder: Path) -> Path:
    """The .mrxs file that belongs beside a data folder."""
    folder = Path(os.path.realpath(folder)) if folder.name in ("", "..") else folder
    lower, upper = (folder.parent / f"{folder.name}{suffix}" for suffix in (".mrxs", ".MRXS"))
    return upper if is_file(upper) and not is_file(lower) else lower


def zarr_files(store: Path) -> tuple[Path, ...]:
    files = []
    for parent, folders, names in os.walk(store):
        folders[:] = sorted(name for name in folders if not is_litter(name))
        files += [Path(parent, name) for name in sorted(names) if name in _ZARR_DOCUMENTS or not is_litter(name)]
    return tuple(files)


def _mirax_parts(folder: Path) -> list[Path]:
    entries = ini_entries(folder / MIRAX_HEADER)
    names = [name for key, name in entries if re.fullmatch(r"indexfile|file_\d+", key)]
    return [folder / name for name in (MIRAX_HEADER, *names)]


def _hamamatsu_parts(path: Path) -> list[Path]:
    entries = [(key, path.parent / name) for key, name in ini_entries(path) if name]
    needed = [file for key, file in entries if key.startswith("imagefile") or key in ("mapfile", "macroimage")]
    return needed + [file for key, file in entries if key == "optimisationfile" and is_file(file)]


def _trestle_parts(path: Path) -> list[Path]:
    if not any(is_file(path.with_suffix(suffix)) for suffix in (".sld", ".Full")):
        return []
    side_files = [path.with_suffix(suffix) for suffix in (".sld", ".slx", ".ROI", ".Full", ".jpg")]
    overlaps = (path.with_name(f"{path.name}-{level}b") for level in count())
    return [*filter(is_file, side_files), *takewhile(is_file, overlaps)]


def ini_entries(path: Path) -> list[tuple[str, str]]:
    """The lower-case key and value of each line of an INI file. What is wrong with it, OpenSlide will say."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=")
    if is_file(path):
        with suppress(OSError, configparser.Error), path.open(encoding="utf-8-sig", errors="replace") as file:
            parser.read_string(file.read(_LARGEST_HEADER).replace("\0", ""))
    return [entry for section in parser.sections() for entry in parser.items(section)]
