"""Choosing the reader for a file, or saying why there is none.

Each library is imported only for its own files: together they take a second to load.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from stainsvc.base.errors import InputError, StainsvcError, describe, one_line
from stainsvc.slides.file_types import FOREIGN, SUFFIXES, is_dicom, is_file, is_zarr
from stainsvc.slides.parts import is_mirax_folder
from stainsvc.slides.readers.reader import ALL_PARTS, COPY_AGAIN, ColorModelError, Reader
from stainsvc.slides.readers.series import SeriesReader, no_such_series
from stainsvc.slides.sources import Source, find_sources

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WITH_PARTS = (".mrxs", ".vms", ".vmu")


def open_reader(source: Source, series: int | None = None) -> Reader:
    """Raises InputError, and nothing else, for a file that cannot be opened.

    `series` picks an image of a TIFF or an OME-Zarr. In other formats the slide itself is series 0.
    """
    try:
        reader = _choose_reader(source, series)
        if series and not isinstance(reader, SeriesReader):
            reader.close()
            raise no_such_series(source.path, series)
        return reader
    except StainsvcError:
        raise
    except FileNotFoundError as error:
        if source.path.suffix == ".mrxs" and is_mirax_folder(source.path.with_suffix("")):
            raise InputError(source.path, "is missing, though its data folder is there", ALL_PARTS) from error
        raise InputError(error.filename or source.path, "there is no such file or folder", "Check the path.") from error
    except PermissionError as error:
        raise InputError(error.filename or source.path, "permission denied", "Get read access to it.") from error
    except Exception as error:  # on a broken file, each library raises what it likes
        if isinstance(error, OSError) and error.errno and error.filename:
            raise InputError(error.filename, describe(error), "Check the path and the storage.") from error
        raise InputError(source.path, f"is truncated or damaged ({describe(error)})", COPY_AGAIN) from error


def _choose_reader(source: Source, series: int | None) -> Reader:
    path, suffix = source.path, source.path.suffix.lower()
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        return _open_folder(path, series)
    if not stat.S_ISREG(mode):
        raise InputError(path, "is a pipe or device, not a file", "Save the slide to a file first.")
    if suffix in WITH_PARTS:  # an .mrxs file itself is only a small JPEG picture
        return _open_with_parts(source)
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise InputError(path, "the file is empty", COPY_AGAIN)
    if suffix in FOREIGN:  # some start as a TIFF that holds only an overview
        return _open_foreign(path, *FOREIGN[suffix])
    if is_dicom(path):
        from stainsvc.slides.readers.dicom import DicomReader

        return DicomReader(path, source.files)
    return _open_tiff(path, series) if signature in TIFF_SIGNATURES else _open_other(path)


def _open_folder(path: Path, series: int | None) -> Reader:
    if is_zarr(path):
        from stainsvc.slides.readers.ome_zarr import ZarrReader

        return ZarrReader(path, series)
    os.scandir(path).close()  # raises if the folder cannot be listed
    if find_sources([path])[0].path != path:
        raise InputError(path, "is a folder, where one slide is expected", "Give one of the slides in it.")
    raise InputError(path, "the folder holds no slides or images", "Check the path.")


def _open_with_parts(source: Source) -> Reader:
    from stainsvc.slides.readers.scanner import ScannerReader

    path = source.path
    if missing := [file for file in source.files if not is_file(file)]:
        others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise InputError(path, f"is incomplete: it lacks {missing[0]}{others}", ALL_PARTS)
    if path.suffix.lower() == ".mrxs":
        path = path.with_suffix(".mrxs")  # OpenSlide knows the format by exactly this ending
        if not is_file(path):
            raise InputError(source.path, "OpenSlide needs its extension in lower case", f"Rename it to {path.name}.")
    return ScannerReader(path)


def _open_foreign(path: Path, name: str, remedy: str) -> Reader:
    from stainsvc.slides.readers.scanner import ScannerError, ScannerReader, detect_vendor

    if detect_vendor(path) != "zeiss":
        raise InputError(path, f"is in the {name} format, which is not read", remedy)
    try:
        return ScannerReader(path)
    except ScannerError as error:
        raise InputError(path, f"is a {name} file that OpenSlide cannot read ({one_line(error)})", remedy) from error


def _open_tiff(path: Path, series: int | None) -> Reader:
    from stainsvc.slides.readers.scanner import ScannerError, ScannerReader, detect_vendor
    from stainsvc.slides.readers.tiff import TiffReader

    vendor = detect_vendor(path)
    if vendor == "aperio":
        with suppress(ScannerError):  # a codec that OpenSlide lacks, or a truncated file that may still be of use
            return ScannerReader(path)
    elif vendor not in (None, "generic-tiff"):
        return ScannerReader(path)
    try:
        return TiffReader(path, series)
    except ColorModelError:
        if vendor == "generic-tiff":
            with suppress(ScannerError):
                return ScannerReader(path)
        raise


def _open_other(path: Path) -> Reader:
    from stainsvc.slides.readers.plain import open_image

    if reader := open_image(path):
        return reader

    from stainsvc.slides.readers.scanner import ScannerReader, detect_vendor

    if detect_vendor(path):
        return ScannerReader(path)
    if path.suffix.lower() in SUFFIXES:
        raise InputError(path, f"is damaged, or not the {path.suffix} file that its name says", COPY_AGAIN)
    raise InputError(path, "is not a slide or image in a known format", "Export it as a tiled TIFF or OME-TIFF.")
