"""What fuzzing has found, one case each."""

import json
import struct
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import tifffile
from PIL import Image

import stainsvc
from stainsvc.base.errors import InputError, OutputError, UsageError
from stainsvc.base.tensor_files import pack, unpack
from stainsvc.color.profiles import srgb_profile
from stainsvc.methods import model
from stainsvc.methods.template import Template, builtin_template
from stainsvc.qupath.notes import noted_results
from stainsvc.qupath.project import Project
from stainsvc.slides.synthetic import write_slide
from tests import make_vendors as vendors
from tests.fuzzing import uses
from tests.make_dicom import write_dicom
from tests.make_zarr import write_zarr
from tests.qupath.projects import opened, qupath, write_project
from tests.reading import overwrite, read_all, refusal

RGB = uses.picture()


def reworded(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return path


def retagged(path, name, value):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags[name].overwrite(value, dtype="I")
    return path


def leica(folder):
    return vendors.write_leica(folder / "a.scn", [RGB], (0, 0), (400, 300))


def vmu(folder):
    return vendors.write_vmu(folder / "a.vmu", RGB)


def aperio(folder, **codec):
    write_slide(folder / "a.svs", RGB, tile=64, **codec)
    return folder / "a.svs"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda folder: reworded(vmu(folder), b"BitsPerPixel=36", b"BitsPerPixel=24"), "36-bit RGB"),
        (lambda folder: reworded(vmu(folder), b"PixelOrder=RGB", b"PixelOrder=BGR"), "36-bit RGB"),
        (lambda folder: reworded(leica(folder), b'z="0"', b'z="1"'), "focal plane 0"),
        (lambda folder: retagged(leica(folder), "TileLength", 2**31 - 1), "claims a tile"),
        (lambda folder: retagged(aperio(folder), "ImageWidth", 999_999), "fewer tiles"),
        (lambda folder: reworded(vmu(folder), b"a.ngr", b"9" * 5000), r"lacks .*9 \.\.\. 9"),
    ],
    ids=["VMU depth", "VMU order", "Leica plane", "huge tile", "tiles not listed", "endless name"],
)
def test_what_openslide_would_not_survive_is_refused(campaign, folder, make, cause):
    path = make(folder)
    assert campaign.fault(uses.slide, path) is None  # first where a crash does no harm
    with pytest.raises(InputError, match=cause):
        read_all(path)


@pytest.mark.parametrize("name", ["a.tif", "a.dcm"])
def test_a_jpeg_2000_tile_cannot_claim_more_than_its_file_says(campaign, folder, name):
    if name == "a.dcm":
        write_dicom(folder / name, RGB, codec="j2k")
    else:
        tifffile.imwrite(folder / name, RGB, tile=(64, 64), compression="jpeg2000")
    start = (folder / name).read_bytes().index(b"\xff\x4f\xff\x51")
    overwrite(folder / name, start + 8, struct.pack(">6I", 40_000, 40_000, 0, 0, 40_000, 40_000))
    assert campaign.fault(uses.slide, folder / name, 1) is None
    assert "larger than the header says" in refusal(folder / name)


def test_nor_can_the_header_of_a_jp2(campaign, folder):
    Image.fromarray(RGB).save(folder / "a.jp2")
    overwrite(folder / "a.jp2", 32, b"\xff")
    assert campaign.fault(uses.slide, folder / "a.jp2") is None


@pytest.mark.parametrize(
    ("change", "cause"), [({"chunks": [3, 1, 1]}, "chunks of only 1 x 1"), ({"shape": [3, 192, 999_999]}, "sliver")]
)
def test_a_small_zarr_cannot_ask_for_hours_or_gigabytes_before_its_fit(folder, change, cause):
    header = write_zarr(folder / "a.zarr", RGB) / "0" / ".zarray"
    header.write_text(json.dumps(json.loads(header.read_bytes()) | change))
    assert cause in refusal(folder / "a.zarr")


def test_half_a_jpeg_ls_frame_never_reaches_the_decoder(folder):
    path = write_dicom(folder / "a.dcm", RGB, codec="jpeg-ls", table="split", NumberOfFrames=24)
    assert "cut short" in refusal(path)


def test_impossible_calibration_is_unknown(folder):
    path = reworded(vmu(folder), b"SourceLens=20", b"SourceLens=inf")
    assert read_all(path)[1].info.magnification is None
    tifffile.imwrite(path := folder / "a.ome.tif", RGB, metadata={"PhysicalSizeX": 1e30})
    assert read_all(path)[1].pixel_size is None
    assert stainsvc.normalize(path, folder / "out", "reinhard", format="tiff", force=True).output


@pytest.mark.parametrize("profile", [srgb_profile()[:300], srgb_profile()[:20] + bytes(900)], ids=["cut", "blanked"])
def test_a_broken_profile_is_dropped_from_a_slide_and_refused_in_a_template(folder, profile):
    Image.fromarray(RGB).save(folder / "a.png", icc_profile=profile)
    assert read_all(folder / "a.png")[1].info.profile is None
    with pytest.raises(InputError, match="odd: is not a template, or is a damaged one"):
        Template.from_bytes(replace(builtin_template(), profile=profile).to_bytes(), "odd")


def test_a_patch_may_carry_a_scanners_huge_profile(folder):
    Image.fromarray(RGB).save(folder / "a.png", icc_profile=(profile := srgb_profile() + bytes(13_000_000)))
    assert read_all(folder / "a.png")[1].info.profile == profile


def test_a_report_names_only_a_file_beside_it(folder):
    report = stainsvc.normalize(aperio(folder), folder / "out", "reinhard").report
    report.write_text(json.dumps(json.loads(report.read_bytes()) | {"output": "../a.svs"}))
    with pytest.raises(OutputError, match="not a QC report"):
        stainsvc.normalize(folder / "a.svs", folder / "out", "reinhard")


@pytest.mark.parametrize("odd", [float("nan"), float("inf"), -1, 1e300])
def test_no_template_is_made_from_an_impossible_number(odd):
    stains, glass = ((0.65, 0.7, 0.29), (0.07, 0.99, 0.11)), (245, 245, 245)
    for make, *numbers in [
        (Template.from_stains, stains, (1.9, 1), (245, odd, 245)),
        (Template.from_stains, (stains[0], (0.07, odd, 0.11)), (1.9, 1), glass),
        (Template.from_moments, (60, 25, -10), (12, odd, 6), glass),
    ]:
        with pytest.raises(UsageError):
            make(*numbers)


def test_a_note_that_names_no_file_is_refused(folder):
    project = write_project(folder, {"a": opened(aperio(folder))})
    qupath("normalize", project, "-o", folder / "out", "--method", "reinhard")
    (note,) = folder.glob("out/.stainsvc_qupath/*.json")
    note.write_text(json.dumps(json.loads(note.read_bytes()) | {"builder": {"uri": {}}}))
    with pytest.raises(InputError, match="is damaged"):
        list(noted_results(Project.load(project), [folder / "out"]))


@pytest.mark.parametrize(("version", "cause"), [(2, "from a newer stainsvc. Upgrade"), (0, "is not a model")])
def test_only_this_version_of_a_format_is_looked_into(version, cause):
    content = pack(unpack(model.FILE.encode({})) | {"format_version": version})
    with pytest.raises(InputError, match=cause):
        model.FILE.decode(content, "odd", dict)


@pytest.mark.parametrize(
    "pixels",
    [
        json.dumps([{"$tensor": "one"}] * 5000),
        "[" + "[]," * 3_000_000 + "0]",
        "[" + "1.5," * 3_000_000 + "0]",
        "[" * 5000 + "]" * 5000,
    ],
    ids=["one tensor many times", "many lists", "many numbers", "deep"],
)
def test_a_small_file_cannot_ask_for_much_work(pixels):
    text = f'{{"kind": "template", "format_version": 1, "sha256": "", "fields": {{"pixels": {pixels}}}}}'
    content = safetensors.numpy.save({"one": np.zeros(1_000_000, np.uint8)}, {"stainsvc": text})
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="odd: is not a template"):  # before its checksum is even computed
            Template.from_bytes(content, "odd")
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()
