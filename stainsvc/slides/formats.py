"""Choosing the reader for a file, or saying why there is none."""

from pathlib import Path

from stainsvc.base.errors import InputError, StainsvcError, describe
from stainsvc.slides.readers.reader import COPY_AGAIN, Reader
from stainsvc.slides.sources import Source, is_zarr

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_reader(source: Source) -> Reader:
    """Raises InputError, and nothing else, for a file that cannot be opened."""
    try:
        return _choose_reader(source.path)
    except StainsvcError:
        raise
    except FileNotFoundError as error:
        raise InputError(source.path, "there is no such file or folder", "Check the path.") from error
    except PermissionError as error:
        raise InputError(source.path, "permission denied", "Get read access to it.") from error
    except Exception as error:  # on a broken file, each library raises what it likes
        raise InputError(source.path, f"is truncated or damaged ({describe(error)})", COPY_AGAIN) from error


def _choose_reader(path: Path) -> Reader:
    # Each library is imported only for its own files: together they take a second to load.
    if is_zarr(path):
        from stainsvc.slides.readers.ome_zarr import ZarrReader

        return ZarrReader(path)
    if path.is_dir():
        raise InputError(path, "the folder holds no slides or images", "Check the path.")
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise InputError(path, "the file is empty", COPY_AGAIN)
    if signature in _TIFF_SIGNATURES:
        return _open_tiff(path)

    from stainsvc.slides.readers.plain import open_image

    if reader := open_image(path):
        return reader

    from stainsvc.slides.readers.scanner import ScannerReader, detect_vendor

    if detect_vendor(path):
        return ScannerReader(path)
    raise InputError(path, "is not a slide or image in a known format", "Export it as a tiled TIFF or OME-TIFF.")


def _open_tiff(path: Path) -> Reader:
    from stainsvc.slides.readers.scanner import ScannerReader, detect_vendor
    from stainsvc.slides.readers.tiff import TiffReader

    return TiffReader(path) if detect_vendor(path) in (None, "generic-tiff") else ScannerReader(path)
