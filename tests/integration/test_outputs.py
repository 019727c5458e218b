"""Outputs, as other programs read them."""

import json
import struct
import zlib
from contextlib import closing
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
import zarr
from ome_zarr_models.v04.image import Image as NgffImage
from PIL import Image, ImageCms

import stainsvc
from stainsvc.base.errors import InputError
from stainsvc.color.profiles import srgb_profile
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.layout import lay_out
from stainsvc.pipeline.preparing import prepare
from stainsvc.pipeline.rendering import Rendering
from stainsvc.pipeline.splitting import CHUNKS, assemble, render_part, split
from stainsvc.slides.sources import source_at
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.command import run
from tests.reading import read_all
from tests.scans import LAB_A, METHODS, all_bytes, difference, halved, normalize_picture, read_zarr, scan

LOSSLESS = {"compression": "adobe_deflate", "compressionargs": {"level": 1}}


def read_level(handle, level=0):
    return np.array(handle.read_region((0, 0), level, handle.level_dimensions[level]))[..., :3]


@pytest.mark.parametrize("method", METHODS)
def test_zarr_holds_exactly_the_fitted_transform_at_every_level(tmp_path, slide, picture, method):
    output = stainsvc.normalize(slide, tmp_path / "out", method).output
    assert output == tmp_path / "out" / "slide.ome.zarr"
    expected = stainsvc.fit(slide, method)(picture)
    for level in range(3):
        np.testing.assert_array_equal(read_zarr(output, level), expected)
        expected = halved(expected)


def test_zarr_chunks_of_tissue_and_of_glass_have_their_own_codecs_and_read_back_exactly(tmp_path):
    rgb = np.full((1024, 3072, 3), 240, np.uint8)
    rgb[:, :1536] = np.tile(scan(generate_section((512, 512), tissue_share=1), LAB_A, noise=2), (2, 3, 1))
    rgb[:200, 2048:2248] = rgb[:200, :200]
    write_slide(path := tmp_path / "half.svs", rgb, **LOSSLESS)
    output = stainsvc.normalize(path, tmp_path / "out").output
    flags = [(output / f"0/0/0/{column}").read_bytes()[2] for column in range(3)]
    # Of Blosc's header: the top three bits are 1 for LZ4 and 4 for Zstandard. 2 means stored, and 4 the bit shuffle.
    assert [(each >> 5, each & 0b111) for each in flags] == [(1, 2), (1, 0), (4, 4)]
    np.testing.assert_array_equal(read_zarr(output), stainsvc.fit(path)(rgb))


def test_a_png_has_sound_chunks_with_its_profile_pixel_size_and_provenance(tmp_path, picture):
    rgb = picture[300:601, 300:555]
    Image.fromarray(rgb).save(path := tmp_path / "patch.png")
    output = stainsvc.normalize(path, tmp_path / "out", source_mpp=0.25).output
    content, start, chunks = output.read_bytes(), 8, {}
    while start < len(content):
        stop = start + 8 + int.from_bytes(content[start : start + 4])
        assert zlib.crc32(content[start + 4 : stop]) == int.from_bytes(content[stop : stop + 4])
        chunks[content[start + 4 : start + 8].decode()], start = content[start + 8 : stop], stop + 4
    assert list(chunks) == ["IHDR", "iCCP", "pHYs", "iTXt", "IDAT", "IEND"]
    assert struct.unpack(">IIB", chunks["pHYs"]) == (4_000_000, 4_000_000, 1)  # pixels a metre
    with Image.open(output) as image:
        assert image.info["icc_profile"] == srgb_profile()
        assert json.loads(image.info["stainsvc"])["recipe"]["source_mpp"] == 0.25
        for decoded in (np.array(image), imagecodecs.png_decode(content)):
            np.testing.assert_array_equal(decoded, stainsvc.fit(path, source_mpp=0.25)(rgb))


def test_zarr_is_valid_ngff_in_the_dialect_that_qupath_needs(tmp_path, slide):
    output = stainsvc.normalize(slide, tmp_path / "out").output
    group = zarr.open_group(output, mode="r")
    (multiscale,) = NgffImage.from_zarr(group).attributes.multiscales
    assert [(axis.name, axis.unit) for axis in multiscale.axes] == [
        ("c", None),
        ("y", "micrometer"),
        ("x", "micrometer"),
    ]
    scales = {dataset.path: dataset.coordinateTransformations[0].scale for dataset in multiscale.datasets}
    assert scales == {"0": [1, 0.5, 0.5], "1": [1, 1, 1], "2": [1, 2, 2]}
    array = json.loads((output / "0/.zarray").read_text())
    assert (array["zarr_format"], array["filters"], array["order"], array["fill_value"]) == (2, None, "C", 255)
    assert (array["compressor"]["id"], array["compressor"]["cname"], array["compressor"]["shuffle"]) == (
        "blosc",
        "lz4",
        0,
    )

    ome = ElementTree.parse(output / "OME/METADATA.ome.xml").getroot()
    assert ome.tag == "{http://www.openmicroscopy.org/Schemas/OME/2016-06}OME"
    pixels = ome.find("{*}Image/{*}Pixels")
    assert pixels.attrib.items() >= {"Type": "uint8", "SizeX": "1301", "SizeC": "3", "PhysicalSizeY": "0.5"}.items()
    channels = [(channel.get("Name"), channel.get("Color")) for channel in pixels.iterfind("{*}Channel")]
    assert channels == [("Red", "-16776961"), ("Green", "16711935"), ("Blue", "65535")]
    objective = ome.find("{*}Instrument/{*}Objective")
    assert objective.attrib == {
        "ID": ome.find("{*}Image/{*}ObjectiveSettings").get("ID"),
        "NominalMagnification": "20.0",
    }


@pytest.mark.parametrize(("settings", "error"), [({}, 3), ({"quality": 97}, 1.6), ({"lossless": True}, 1e-9)])
def test_openslide_reads_the_tiff_with_its_calibration_and_levels(tmp_path, slide, picture, settings, error):
    output = stainsvc.normalize(slide, tmp_path / "out", format="tiff", **settings).output
    expected = stainsvc.fit(slide)(picture)
    with openslide.OpenSlide(output) as handle:
        assert handle.level_dimensions == ((1301, 1111), (326, 278))
        assert [handle.properties[f"openslide.{name}"] for name in ("mpp-x", "objective-power")] == ["0.5", "20"]
        assert json.loads(handle.properties["aperio.stainsvc"])["recipe"]["format"] == "tiff"
        assert "sRGB" in ImageCms.getProfileDescription(handle.color_profile)
        assert difference(read_level(handle), expected).mean() < error
        assert difference(read_level(handle, 1), halved(halved(expected))).mean() < 2 * error
    with tifffile.TiffFile(output) as tiff:
        assert [level.keyframe.resolution[0] for level in tiff.series[0].levels] == [20_000, 5_000]
        assert difference(tiff.pages[1].asarray(), halved(halved(expected))).mean() < 2 * error


def test_tiff_levels_can_halve(tmp_path, slide):
    with openslide.OpenSlide(
        stainsvc.normalize(slide, tmp_path / "out", format="tiff", levels="halve").output
    ) as handle:
        assert handle.level_dimensions == ((1301, 1111), (651, 556), (326, 278))


@pytest.mark.parametrize("format", ["zarr", "tiff"])
def test_the_bytes_are_the_same_at_any_thread_count(tmp_path, picture, format):
    write_slide(tmp_path / "wide.svs", np.tile(picture, (2, 13, 1)), tile=240)  # cut into parts in two ways
    outputs = [
        stainsvc.normalize(tmp_path / "wide.svs", tmp_path / str(threads), format=format, threads=threads).output
        for threads in (1, 5)
    ]
    assert all_bytes(outputs[0]) == all_bytes(outputs[1])


def test_equal_colours_stay_equal_across_chunks(tmp_path, picture):
    write_slide(tmp_path / "repeated.svs", np.tile(picture, (2, 2, 1)), **LOSSLESS)
    normalized = read_zarr(stainsvc.normalize(tmp_path / "repeated.svs", tmp_path / "out").output)
    np.testing.assert_array_equal(normalized, np.tile(normalized[:1111, :1301], (2, 2, 1)))


def test_resampling_gives_the_asked_pixel_size(tmp_path, slide, picture):
    output = stainsvc.normalize(slide, tmp_path / "out", format="tiff", lossless=True, target_mpp=1).output
    with openslide.OpenSlide(output) as handle:
        assert [handle.properties[f"openslide.{name}"] for name in ("mpp-x", "objective-power")] == ["1", "10"]
        assert handle.dimensions == (650, 556)
        assert difference(read_level(handle), halved(stainsvc.fit(slide)(picture))[:, :650]).max() <= 1


def test_an_unknown_pixel_size_stays_unknown_until_it_is_given(tmp_path, picture):
    result, _ = normalize_picture(tmp_path, picture, format="zarr")
    assert "Physical" not in (result.output / "OME/METADATA.ome.xml").read_text()
    assert "micrometer" not in (result.output / ".zattrs").read_text()
    with openslide.OpenSlide(normalize_picture(tmp_path, picture, format="tiff")[0].output) as handle:
        assert "openslide.mpp-x" not in handle.properties
    with pytest.raises(InputError, match="--source-mpp"):
        normalize_picture(tmp_path, picture, target_mpp=1)
    result, _ = normalize_picture(tmp_path, picture, "given", format="zarr", source_mpp=0.25)
    assert 'PhysicalSizeX="0.25"' in (result.output / "OME/METADATA.ome.xml").read_text()


def test_an_absurd_pixel_size_is_flagged(tmp_path, picture):
    write_slide(tmp_path / "absurd.svs", picture, mpp=0.005)
    assert "0.005" in stainsvc.normalize(tmp_path / "absurd.svs", tmp_path / "out").reasons[0]
    assert stainsvc.normalize(tmp_path / "absurd.svs", tmp_path / "fixed", source_mpp=0.5).verdict == "pass"


def test_the_output_carries_the_templates_profile_and_never_the_sources(tmp_path, picture):
    for name in ("source", "target"):
        Image.fromarray(picture).save(
            tmp_path / f"{name}.png", icc_profile=srgb_profile() + name.encode(), compress_level=1
        )
    template = stainsvc.Template.create([tmp_path / "target.png"])
    with Image.open(stainsvc.normalize(tmp_path / "source.png", tmp_path / "a", template=template).output) as image:
        assert image.info["icc_profile"] == srgb_profile() + b"target"
    output = stainsvc.normalize(tmp_path / "source.png", tmp_path / "b", format="zarr").output
    assert (output / "OME/profile.icc").read_bytes() == srgb_profile()


@pytest.mark.parametrize("format", ["zarr", "tiff", "png"])
def test_nothing_that_could_identify_a_patient_reaches_an_output(tmp_path, picture, format):
    secrets = ["Ward-Seven", "1999-12-31", "BC-778899", "Night-Shift", "Case-4711"]
    source = tmp_path / "Ward-Seven" / "Case-4711.svs"
    source.parent.mkdir()
    description = "Aperio Image Library\n|MPP = 0.5|Date = 1999-12-31|Barcode = BC-778899|User = Night-Shift"
    with tifffile.TiffWriter(source) as tiff:
        tiff.write(picture, tile=(256, 256), description=description, metadata=None)
        for name in ("thumbnail", "label", "macro"):
            tiff.write(picture[:64, :64], description=f"Aperio Image Library\n{name} 64x64", metadata=None)
    result = stainsvc.normalize(source, tmp_path / "out", format=format)
    stored = b"".join(all_bytes(result.output))
    assert not [secret for secret in [*secrets, "label 64", "macro 64"] if secret.encode() in stored]
    assert not [secret for secret in secrets[:4] if secret in result.report.read_text()]
    assert stainsvc.__version__.encode() in stored


@pytest.mark.parametrize("format", ["zarr", "tiff"])
@pytest.mark.parametrize("megapixels", [1, 5])
def test_parts_rendered_in_any_order_assemble_to_the_same_bytes(tmp_path, picture, format, megapixels):
    write_slide(tmp_path / "wide.svs", np.tile(picture, (2, 4, 1)))
    source, job = source_at(tmp_path / "wide.svs"), Job.create(None, None, None, {"format": format})
    with job.open(source) as slide:
        prepared = prepare(job, source, slide, source.stamp(), "unused", 1)

        def rendering(path):
            return closing(Rendering(job, slide, prepared, path, 2, lambda share: None))

        cuts = split(lay_out(slide, prepared.report.recipe).pyramid, megapixels * 2**20)
        parts = [(roots, tmp_path / f"part-{index}") for index, roots in enumerate(cuts)]
        for roots, folder in reversed(parts):
            folder.mkdir()
            with rendering(folder / CHUNKS) as part:
                render_part(part, roots, folder)
        with rendering(tmp_path / "assembled") as whole:
            assemble(whole, parts)
    assert len(parts) > 2
    expected = stainsvc.normalize(source.path, tmp_path / "out", format=format).output
    assert list(map(hash, all_bytes(tmp_path / "assembled"))) == list(map(hash, all_bytes(expected)))


def test_a_shared_fit_leaves_each_input_its_own_conversion_to_srgb(tmp_path, picture):
    (folder := tmp_path / "in").mkdir()
    for name in ("srgb", "adobergb"):
        Image.fromarray(picture[300:500, 300:500]).save(
            folder / f"{name}.png", icc_profile=imagecodecs.cms_profile(name)
        )
    run("normalize", folder, "-o", tmp_path / "shared", "--method", "icc", "--shared-fit")
    alone = stainsvc.normalize(folder / "adobergb.png", tmp_path / "alone", "icc").output
    np.testing.assert_array_equal(*(read_all(path)[0] for path in (tmp_path / "shared/adobergb.png", alone)))
