"""Telling what a path is from its name and first bytes. Nothing here raises, or waits on a pipe."""

import os
from pathlib import Path

_BIO_FORMATS = "Convert it with bioformats2raw, or export it from QuPath as OME-TIFF."
_OWN_VIEWER = "Export it as SVS or tiled TIFF with the scanner maker's software."

FOREIGN = {
    ".czi": ("Zeiss CZI", _BIO_FORMATS),
    ".zvi": ("Zeiss ZVI", _BIO_FORMATS),
    ".vsi": ("Olympus VSI", _BIO_FORMATS),
    ".oir": ("Olympus OIR", _BIO_FORMATS),
    ".lif": ("Leica LIF", _BIO_FORMATS),
    ".nd2": ("Nikon ND2", _BIO_FORMATS),
    ".ims": ("Imaris", _BIO_FORMATS),
    ".isyntax": ("Philips iSyntax", "Convert it with isyntax2raw, or export it as TIFF from the Philips software."),
    ".i2syntax": ("Philips iSyntax 2", "Export it as TIFF or DICOM from the Philips software."),
    ".kfb": ("KFBIO KFB", _OWN_VIEWER),
    ".sdpc": ("Sqray SDPC", _OWN_VIEWER),
    ".mdsx": ("Motic MDSX", _OWN_VIEWER),
    ".mds": ("Motic MDS", _OWN_VIEWER),
    ".tmap": ("UNIC TMAP", _OWN_VIEWER),
    ".heic": ("HEIC", "Save it as PNG or TIFF."),
}
"""Formats that are not read (but for some CZI), each with its name and the way to convert it."""

SUFFIXES = {
    *(".svs", ".ndpi", ".scn", ".bif", ".avs", ".svslide", ".mrxs", ".vms", ".vmu", ".dcm"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif", ".jp2"),
    *FOREIGN,
}
"""Of the files that are taken from a folder."""

_LITTER = {"thumbs.db", "desktop.ini", "dicomdir"}
_LITTER_FOLDERS = {"__macosx", "@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"}


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER or name.lower() in _LITTER_FOLDERS


def is_file(path: Path) -> bool:
    """Whether it is a regular file. Path.is_file would raise where permission is denied."""
    return os.path.isfile(path)  # noqa: PTH113


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def is_zarr(path: Path) -> bool:
    return is_folder(path) and (path.suffix.lower() == ".zarr" or has_zarr_group(path))


def has_zarr_group(folder: Path) -> bool:
    return is_file(folder / ".zgroup") or is_file(folder / "zarr.json")


def is_dicom(path: Path) -> bool:
    """Archives name their files by number or UID, so any name that is not another format's is looked into."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES or not is_file(path):
        return suffix == ".dcm" and is_file(path)
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False
