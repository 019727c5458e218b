"""What every built-in method must do, on scans whose stains are known."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms

import stainsvc
from stainsvc.color.density import from_density, to_density
from stainsvc.color.lab import to_lab
from stainsvc.color.stains import angle_between, concentrations, unit
from stainsvc.methods.template import builtin_template
from tests.scans import (
    IHC,
    LAB_A,
    LAB_B,
    METHODS,
    TEXTBOOK,
    difference,
    immunostained,
    jpeg,
    normalize_picture,
    real,
    scan,
)

LABS = {
    "a": LAB_A,
    "b": LAB_B,
    "textbook": TEXTBOOK | {"gains": (1, 1), "glass": (255, 255, 255)},
    "faint on grey": LAB_A | {"gains": (0.35, 0.4), "glass": (205, 203, 200)},
    "lopsided": TEXTBOOK | {"gains": (0.5, 1.8), "glass": (245, 240, 222)},
}
every_method = pytest.mark.parametrize("method", METHODS)
every_lab = pytest.mark.parametrize("lab", LABS)


@pytest.fixture(scope="module")
def scans(section):
    return {name: scan(section, lab) for name, lab in LABS.items()}


@pytest.mark.parametrize("method", ["macenko", "vahadane"])
@every_lab
def test_the_stains_and_the_glass_are_recovered(scans, method, lab):
    transform = stainsvc.fit(scans[lab], method)
    for found, true in zip(transform.source_stains, LABS[lab]["stains"], strict=True):
        assert angle_between(np.array(found), np.array(true)) < 3
    assert difference(transform.source_glass, LABS[lab]["glass"]).max() < 1


@every_method
@every_lab
def test_glass_comes_out_as_the_templates(scans, section, method, lab):
    glass = scans[lab][section.sum(axis=-1) == 0]
    assert difference(stainsvc.fit(scans[lab], method)(glass).mean(axis=0), builtin_template().glass).max() < 2


@every_method
@every_lab
def test_more_of_either_stain_never_comes_out_lighter(scans, method, lab):
    transform = stainsvc.fit(scans[lab], method)
    for stains in (LABS[lab]["stains"], TEXTBOOK["stains"]):
        assert most_lightening(transform, stains) < 0.2


@every_method
def test_more_stain_never_comes_out_lighter_on_real_images(method):
    images = [*real("domains/camelyon17_5centres").glob("*/*"), *real("pairs/canine_scc_5scanners").iterdir()]
    for path in [real("slides/CMU-1-Small-Region.svs"), *images]:
        assert most_lightening(stainsvc.fit(path, method), TEXTBOOK["stains"]) < 0.4, path


def most_lightening(transform, stains):
    """In L*."""
    amounts = np.stack(np.meshgrid(np.linspace(0, 2.5, 60), np.linspace(0, 2.5, 60)), axis=-1).reshape(-1, 2)
    colors = from_density(amounts @ unit(np.array(stains)), transform.source_glass)
    lightness = to_lab(np.clip(transform.map_colors(colors), 0, 255))[:, 0].reshape(60, 60)
    return max((lightness - np.minimum.accumulate(lightness, axis)).max() for axis in (0, 1))


@every_method
def test_a_slide_is_unchanged_by_its_own_template(picture, method):
    transform = stainsvc.fit(picture, method, stainsvc.Template.create([picture]))
    assert difference(transform(picture), picture).mean() < 0.1


@pytest.mark.parametrize(("method", "share"), [("macenko", 0.15), ("vahadane", 0.25), ("reinhard", 0.35)])
def test_one_labs_scan_becomes_the_others(scans, method, share):
    source, target = scans["a"], scans["b"]
    normalized = stainsvc.fit(source, method, stainsvc.Template.create([target]))(source)
    assert difference(normalized, target).mean() < share * difference(source, target).mean()


def test_reinhard_reaches_the_templates_moments(scans, section):
    reached = to_lab(stainsvc.fit(scans["b"], "reinhard")(scans["b"][section.sum(axis=-1) > 0.2]))
    goal = to_lab(builtin_template().pixels)
    assert difference(reached.mean(axis=0), goal.mean(axis=0)).max() < 1.5
    assert difference(reached.std(axis=0), goal.std(axis=0)).max() < 2


@pytest.mark.parametrize("method", ["macenko", "vahadane"])
@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, 0.03)])
def test_a_stain_that_is_barely_there_is_not_amplified(section, method, gains):
    source, weak = jpeg(scan(section, TEXTBOOK, gains=gains)), int(np.argmin(gains))
    transform = stainsvc.fit(source, method)
    amounts = concentrations(
        to_density(transform(source).reshape(-1, 3), (245,) * 3), np.array(transform.target_stains)
    )
    assert np.percentile(amounts[:, weak], 99) < 0.25


@every_method
def test_gains_are_bounded(section, method):
    assert max(stainsvc.fit(scan(section, LAB_A, gains=(0.15, 0.2)), method).gains) == pytest.approx(3)


@every_method
def test_dab_keeps_its_intensity_unless_asked(section, method):
    ki67 = immunostained(section)
    source, target = scan(ki67, IHC, gains=(1.4, 0.6)), scan(ki67, IHC)
    template = stainsvc.Template.create([target])

    def dab(rgb):
        positive = rgb[ki67[..., 1] > 0.8]
        return concentrations(to_density(positive, (243,) * 3), unit(np.array(IHC["stains"])))[:, 1].mean()

    assert dab(stainsvc.fit(source, method, template)(source)) == pytest.approx(dab(source), rel=0.05)
    rescaling = stainsvc.fit(source, method, template, {"rescale_dab": True})
    if method == "reinhard":  # which matches the colours of all tissue, wherever that takes DAB
        assert rescaling.kept_stains is None
    else:
        assert dab(rescaling(source)) == pytest.approx(dab(target), rel=0.05)


@pytest.mark.parametrize("method", ["macenko", "vahadane"])
def test_a_compressed_negative_immunostain_gains_no_dab(section, method):
    ki67 = immunostained(section[300:780, 400:920])
    negative = jpeg(scan(ki67, IHC, gains=(0.8, 0)))
    normalized = stainsvc.fit(negative, method, stainsvc.Template.create([scan(ki67, IHC)]))(negative)

    def dab(rgb):
        amounts = concentrations(to_density(rgb.reshape(-1, 3), (243,) * 3), unit(np.array(IHC["stains"])))
        return np.percentile(amounts[:, 1], 99)

    assert dab(normalized) < dab(negative) + 0.05


@every_method
def test_a_fit_is_the_same_each_time_and_survives_json(picture, method):
    transform = stainsvc.fit(picture, method, threads=1)
    assert transform == stainsvc.fit(picture, method, threads=3)
    restored = type(transform).model_validate_json(transform.model_dump_json())
    np.testing.assert_array_equal(restored(picture[:200]), transform(picture[:200]))


def test_icc_converts_through_the_slides_profile_and_does_nothing_without_one(tmp_path, picture):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    table = srgb[128:400].replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    red_and_blue_swapped = srgb[:128] + table + srgb[400:]
    Image.fromarray(picture).save(tmp_path / "tagged.png", icc_profile=red_and_blue_swapped, compress_level=1)
    with Image.open(stainsvc.normalize(tmp_path / "tagged.png", tmp_path / "out", "icc").output) as converted:
        assert difference(converted, picture[..., ::-1]).max() <= 1
        assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(converted.info["icc_profile"]))
    result, _ = normalize_picture(tmp_path, picture, method="icc")
    with Image.open(result.output) as untouched:
        np.testing.assert_array_equal(untouched, picture)


@every_method
def test_a_real_slide_is_unchanged_by_its_own_template_and_keeps_its_glass(method):
    path = real("slides/CMU-1-Small-Region.svs")
    with Image.open(real("slides/CMU-1-Small-Region.jpeg.tiff")) as image:
        rgb = np.array(image.convert("RGB"))[::4, ::4]
    assert difference(stainsvc.fit(path, method, stainsvc.Template.create([path]))(rgb), rgb).mean() < 0.1
    assert difference(stainsvc.fit(path, method)(rgb[400:, :100]).mean(axis=(0, 1)), 245).max() < 2


def test_reinhard_does_not_brighten_a_slide_with_few_nuclei():
    y, x = np.indices((400, 400))
    nuclei = (x % 80 - 40) ** 2 + (y % 80 - 40) ** 2 < 49
    amounts = np.stack([0.05 + 1.2 * nuclei, 0.6 * ~nuclei], axis=-1) * np.random.default_rng(0).normal(
        1, 0.1, (400, 400, 2)
    )
    transform = stainsvc.fit(
        scan(amounts * (x > 60)[..., np.newaxis], TEXTBOOK, gains=(1.4, 0.6)), "reinhard", force=True
    )
    grid = np.stack(np.meshgrid(np.linspace(0, 2.5, 30), np.linspace(0, 1, 30)), axis=-1)
    brightness = transform(scan(grid, TEXTBOOK, noise=0)).mean(axis=-1)
    assert max((brightness - np.minimum.accumulate(brightness, axis)).max() for axis in (0, 1)) <= 1
