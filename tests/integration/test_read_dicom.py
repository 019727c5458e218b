import io
import re
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.encaps import get_frame

from stainsvc.qc.rules import check_source
from stainsvc.slides.geometry import Region
from stainsvc.slides.readers import dicom_series
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import find_sources, source_at
from tests.make_dicom import CODECS, write_dicom
from tests.reading import by_openslide, cut, opaque, overwrite, pattern, read_all, refusal
from tests.scans import difference, real

RGB = pattern(300, 200)  # 5 by 4 frames


def write_series(folder, series="1.2.3", suffix=".dcm"):
    """The label is the largest image and the first by name."""
    return [
        write_dicom(folder / f"{series}.0{suffix}", pattern(400, 400), series=series, kind="LABEL/NONE"),
        write_dicom(folder / f"{series}.1{suffix}", RGB[::2, ::2], series=series, kind="VOLUME/RESAMPLED"),
        write_dicom(folder / f"{series}.2{suffix}", RGB, series=series),
    ]


@pytest.mark.parametrize("codec", CODECS)
def test_codecs(tmp_path, codec):
    pixels, slide = read_all(write_dicom(tmp_path / "a.dcm", RGB, codec=codec))
    is_lossy = codec in ("jpeg", "jpeg-rgb") or "ycbcr" in codec
    assert difference(pixels, opaque(RGB)).mean() <= (1.2 if is_lossy else 0)
    assert slide.pixel_size == pytest.approx((0.25, 0.26))
    assert slide.info.magnification == 40


@pytest.mark.parametrize("table", ["basic", "extended", "none", "split"])
@pytest.mark.parametrize("codec", ["jpeg", "jpeg-rgb", "j2k"])
def test_frames_are_those_of_openslide_with_any_offset_table(tmp_path, codec, table):
    expected = by_openslide(write_dicom(tmp_path / "plain" / "a.dcm", RGB, codec=codec))
    assert np.array_equal(read_all(write_dicom(tmp_path / "a.dcm", RGB, codec=codec, table=table))[0], expected)


@pytest.mark.parametrize("suffix", [".dcm", ".DCM", ""])
def test_a_series_is_one_slide_with_one_name(tmp_path, monkeypatch, suffix):
    files = write_series(tmp_path / "case", suffix=suffix)
    (tmp_path / "case" / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    (source,) = find_sources([tmp_path / "case"])
    assert str(source.name) == "case-ce8bb79c"
    assert source.path == files[2]
    for inputs in ([tmp_path], files, files[:1], [files[1], tmp_path / "case"]):
        assert find_sources(inputs) == [source]
    assert source_at(tmp_path / "case") == source_at(files[0]) == source
    monkeypatch.chdir(tmp_path / "case")
    assert [each.name for each in find_sources([Path(), Path(files[0].name)])] == [source.name]
    with open_slide(source) as slide:
        assert np.array_equal(slide.read(slide.region), opaque(RGB))
        assert np.array_equal(slide.read_smallest_level(10**6), opaque(RGB[::2, ::2]))


def test_names_differ_between_series_and_between_folders(tmp_path):
    write_series(tmp_path / "a")
    write_series(tmp_path / "a", series="1.2.4")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    names = {str(source.name) for source in find_sources([tmp_path / "a", tmp_path / "b"])}
    assert len(names) == 4
    assert all(re.fullmatch("[ab]-[0-9a-f]{8}", name) for name in names)


def test_each_header_is_read_once(tmp_path, monkeypatch):
    files = [write_dicom(tmp_path / f"{number}.dcm", RGB[:9, :9], series=f"1.{number}") for number in range(12)]
    reads, read_header = [], dicom_series.read_header
    monkeypatch.setattr(dicom_series, "read_header", lambda *given: reads.append(1) or read_header(*given))
    assert len(find_sources([*files, tmp_path])) == len(reads) == 12


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_unstated_order_of_frames_is_found(tmp_path, order):
    numbers = np.arange(20).reshape(4, 5).ravel(order)
    path = write_dicom(tmp_path / "a.dcm", RGB, codec="j2k", keep=numbers, DimensionOrganizationType=None)
    assert np.array_equal(read_all(path)[0], opaque(RGB))


def test_sparse_tiles_are_transparent(tmp_path):
    pixels, slide = read_all(write_dicom(tmp_path / "a.dcm", RGB, sparse=True, keep=[7, 1]))
    expected = np.zeros_like(pixels)
    for tile in (Region(64, 0, 64, 64), Region(128, 64, 64, 64)):
        expected[tile.slices] = opaque(RGB)[tile.slices]
    assert np.array_equal(pixels, expected)
    assert slide.info.focal_planes == 1


@pytest.mark.parametrize("layout", ["full", "sparse", "files"])
def test_the_middle_focal_plane_is_read(tmp_path, layout):
    planes = RGB // 2, RGB, RGB // 3
    if layout == "files":
        for number, plane in enumerate(planes):
            write_dicom(tmp_path / f"{number}.dcm", plane, InstanceNumber=number + 1)
    else:
        write_dicom(tmp_path / "a.dcm", *planes, sparse=layout == "sparse")
    pixels, slide = read_all(tmp_path)
    assert np.array_equal(pixels, opaque(RGB))
    assert slide.info.focal_planes == 3


def test_a_second_copy_of_a_file_is_no_focal_plane(tmp_path):
    shutil.copy(write_dicom(tmp_path / "a.dcm", RGB), tmp_path / "a (1).dcm")
    assert read_all(tmp_path)[1].info.focal_planes == 1


@pytest.mark.parametrize("sparse", [False, True])
def test_a_concatenation_needs_every_part(tmp_path, sparse):
    for number, frames in enumerate([range(7), range(7, 14), range(14, 20)], 1):
        numbers = {"InConcatenationNumber": number, "ConcatenationFrameOffsetNumber": frames[0]}
        write_dicom(
            tmp_path / f"{number}.dcm", RGB, keep=frames, sparse=sparse, InConcatenationTotalNumber=3, **numbers
        )
    pixels, slide = read_all(tmp_path)
    assert np.array_equal(pixels, opaque(RGB))
    assert slide.info.focal_planes == 1
    (tmp_path / "2.dcm").unlink()
    assert "part 2 of 3" in refusal(tmp_path)


def test_a_series_without_its_full_resolution_is_for_review(tmp_path):
    *_, full = write_series(tmp_path)
    assert not list(check_source(read_all(tmp_path)[1]))
    full.unlink()
    ((verdict, code, reason),) = check_source(read_all(tmp_path)[1])
    assert (verdict, code) == ("review", "reduced")
    assert "150 x 100" in reason


@pytest.mark.parametrize("kept", [0, 200, 420, 600, 760])
def test_a_lower_level_does_not_stand_in_for_a_broken_full_resolution(tmp_path, kept):
    _, lower, full = write_series(tmp_path)
    full.write_bytes(full.read_bytes()[:kept])
    assert refusal(lower).startswith(f"{full}: is truncated")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "LABEL/NONE"}, "no whole-slide image"),
        ({"kind": "OVERVIEW/NONE"}, "no whole-slide image"),
        ({"keep": range(12)}, "12 of the 20 frames"),
        ({"TotalPixelMatrixColumns": 2**31}, "claims a slide"),
        ({"Rows": 60_000, "Columns": 60_000}, "claims a frame"),
        ({"TotalPixelMatrixFocalPlanes": 2**31}, "planes; the limit"),
        ({"NumberOfFrames": 2**31 - 1, "DimensionOrganizationType": None}, "is truncated"),
        ({"BitsAllocated": 16}, "16-bit"),
    ],
)
def test_refusals(tmp_path, options, cause):
    assert cause in refusal(write_dicom(tmp_path / "a.dcm", RGB, **options))


def test_two_scans_with_one_series_uid_are_refused(tmp_path):
    write_dicom(tmp_path / "a.dcm", RGB)
    write_dicom(tmp_path / "b.dcm", pattern(100, 400))
    assert "shows another area" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("codec", "table", "preallocated"),
    [("raw", "", False), ("jpeg", "basic", False), ("jpeg", "basic", True), ("j2k", "none", False)],
)
def test_a_partial_copy(tmp_path, codec, table, preallocated):
    path = write_dicom(tmp_path / "a.dcm", RGB, codec=codec, table=table)
    whole, _ = read_all(path)
    cut(path, preallocated=preallocated)
    assert "is truncated: the frames of a.dcm" in refusal(path)
    pixels, slide = read_all(path, fill_damage=True)
    for tile in slide.damage:
        whole[tile.slices] = 0
    assert np.array_equal(pixels, whole)
    assert 8 <= len(slide.damage) <= 16


def test_a_corrupt_frame(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", RGB, codec="jpeg")
    scans = [match.end() for match in re.finditer(b"\xff\xda\x00\x0c", path.read_bytes())]
    overwrite(path, scans[6] + 100, b"\xff\xd9")
    assert "x=64, y=64" in refusal(path)
    assert read_all(path, fill_damage=True)[1].damage == {Region(64, 64, 64, 64)}


@pytest.mark.parametrize("name", ["dicom_camelyon_jpeg", "dicom_camelyon_j2k"])
def test_real_series_are_read_as_by_openslide(name):
    pixels, slide = read_all(real(f"slides/{name}"))
    assert np.array_equal(pixels, by_openslide(slide.path))


def test_a_real_conversion_is_its_original():
    pixels, slide = read_all(real("slides/openslide_refuses/dicom_CMU-1"))
    assert np.array_equal(pixels, by_openslide(real("slides/CMU-1-Small-Region.svs")))
    assert slide.pixel_size == pytest.approx((0.499, 0.499))


def test_a_real_file_without_an_image_type_whose_frames_run_down_columns():
    pixels, slide = read_all(real("slides/openslide_refuses/dicom_pathml"))
    frame = get_frame(pydicom.dcmread(slide.path).PixelData, 20, number_of_frames=42)
    assert np.array_equal(pixels[1000:1500, 1500:2000, :3], Image.open(io.BytesIO(frame)))
    assert slide.pixel_size is None
