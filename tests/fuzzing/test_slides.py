"""A slide with one thing changed is normalized, held, or refused in one clear line."""

from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image

from stainsvc.color.profiles import srgb_profile
from stainsvc.slides.synthetic import write_slide
from tests import make_vendors as vendors
from tests.fuzzing import mutations, uses
from tests.make_dicom import item, write_dicom
from tests.make_zarr import write_zarr

CASES = 3
_CALIBRATED = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter", "iccprofile": srgb_profile()}


def pyramid(path, rgb, **options):
    options = {"tile": (64, 64), "photometric": "rgb", **_CALIBRATED, **options}
    with tifffile.TiffWriter(path, bigtiff="subifds" in options) as tiff:
        tiff.write(rgb, **options)
        tiff.write(rgb[::2, ::2], subfiletype=1, **options | {"subifds": None, "metadata": None})


def ome_stack(path, rgb):
    planes = np.moveaxis([rgb, rgb], -1, 1)
    described = {"axes": "ZCYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(path, planes, tile=(64, 64), photometric="minisblack", metadata=described)


def palette(path, rgb):
    Image.fromarray(rgb).quantize().save(path, compression="tiff_lzw")


def image(path, rgb):
    Image.fromarray(rgb).save(path, dpi=(50_800, 50_800), icc_profile=srgb_profile())


def dicom(path, rgb, **options):
    optics = [item(ObjectiveLensPower=20, ICCProfile=srgb_profile())]
    write_dicom(path, rgb, OpticalPathSequence=optics, InConcatenationNumber=1, InstanceNumber=1, **options)
    write_dicom(path.with_name("half.dcm"), rgb[::2, ::2], kind="VOLUME/RESAMPLED", **options)


def zarr_with_xml(path, rgb):
    write_zarr(path, rgb, axes="tczyx", unit=None)
    (path / "OME").mkdir()
    (path / "OME" / "profile.icc").write_bytes(srgb_profile())
    (path / "OME" / "METADATA.ome.xml").write_text(
        '<OME><Instrument><Objective NominalMagnification="20"/></Instrument>'
        '<Image><Pixels PhysicalSizeX="0.5" PhysicalSizeY="0.5" PhysicalSizeXUnit="um"/></Image></OME>'
    )


WRITERS = {
    "jpeg.svs": partial(write_slide, tile=64),
    "j2k.svs": partial(write_slide, tile=64, compression=33005),
    "jpeg.tif": partial(pyramid, compression="jpeg", metadata=None),
    "webp.tif": partial(pyramid, compression="webp"),
    "levels.ome.tif": partial(pyramid, compression="zlib", subifds=1, metadata={"PhysicalSizeX": 0.5}),
    "stack.ome.tif": ome_stack,
    "raw.tif": partial(tifffile.imwrite, byteorder=">", **_CALIBRATED),
    "strips.tif": lambda path, rgb: tifffile.imwrite(path, rgb * np.uint16(257), rowsperstrip=16, compression="lzw"),
    "imagej.tif": partial(tifffile.imwrite, imagej=True, resolution=(2, 2), metadata={"unit": "um"}),
    "palette.tif": palette,
    "philips.tiff": partial(vendors.write_philips, unscanned=[3]),
    "leica.scn": lambda path, rgb: vendors.write_leica(path, [rgb], (64, 32), (400, 300)),
    "trestle.tif": vendors.write_trestle,
    "a.ndpi": lambda path, rgb: vendors.write_ndpi(path, {0: rgb}),
    "a.mrxs": partial(vendors.write_mrxs, scanned=list(np.ndindex(3, 4))),
    "a.vms": lambda path, rgb: vendors.write_vms(path, np.tile(rgb, (1, 2, 1))),
    "a.vmu": vendors.write_vmu,
    "raw.dcm": partial(dicom, codec="raw"),
    "sparse.dcm": partial(dicom, codec="jpeg", sparse=True),
    "j2k.dcm": partial(dicom, codec="j2k-rct", table="extended"),
    "unordered.dcm": partial(dicom, codec="jpeg-ls", table="split", DimensionOrganizationType=""),
    "two.zarr": zarr_with_xml,
    "three.zarr": partial(write_zarr, version=3, channels_apart=True),
    **dict.fromkeys(["a.png", "a.jpg", "a.bmp", "a.webp", "a.gif", "a.jp2"], image),
}
MUTATIONS = {
    **dict.fromkeys([".svs", ".tif", ".tiff", ".scn"], mutations.in_tiff),
    **dict.fromkeys([".zarray", ".zattrs", ".json"], mutations.in_json),
    **dict.fromkeys([".ini", ".vms", ".vmu", ".xml"], mutations.in_text),
    ".dcm": mutations.in_dicom,
}


def in_any_file(path, chance):
    """Of the slide. Mostly one whose structure is known, if there is one."""
    files = sorted(file for file in path.parent.rglob("*") if file.is_file())
    known = [file for file in files if (file.suffix or file.name) in MUTATIONS]
    if known and chance.random() < 0.8:
        file = chance.choice(known)
        return f"{file.name}: {MUTATIONS[file.suffix or file.name](file, chance)}"
    file = chance.choice(files)
    return f"{file.name}: {mutations.in_bytes(file, chance)}"


@pytest.mark.parametrize("name", WRITERS)
def test_an_altered_slide_gives_a_result_or_a_clear_error(campaign, folder, name):
    WRITERS[name](folder / name, uses.picture())
    assert campaign.faults(uses.slide, folder / name, in_any_file, CASES) == []
