"""The built-in augmenters: their contract, and their formulas against independent ones."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import nnls
from skimage import color

import stainsvc
from stainsvc.base.errors import UsageError
from stainsvc.color.density import to_density
from stainsvc.color.stains import angle_between, unit
from stainsvc.methods.contract import AugmenterContract
from stainsvc.methods.contract.scans import SOURCE, TARGET, section
from stainsvc.methods.registry import AUGMENTERS, list_plugins
from stainsvc.methods.trainer import Run
from stainsvc.training.train import Training
from tests.command import run
from tests.scans import IHC, LAB_A, LAB_B, difference, immunostained, scan

NAMES = ["grayscale", "hed", "hsv", "labs", "macenko", "randstainna", "rgb", "vahadane"]
RUIFROK = unit(np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]))


def has_cuda():
    return pytest.importorskip("torch").cuda.is_available()


class TestContract(AugmenterContract):
    @pytest.fixture(autouse=True, params=NAMES)
    def _each(self, request, monkeypatch):
        monkeypatch.setattr(type(self), "augmenter", request.param, raising=False)


@pytest.mark.cuda
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16"])
def test_on_a_gpu(name, dtype):
    if not has_cuda():
        pytest.skip("needs a CUDA GPU")
    contract = type("OnGpu", (AugmenterContract,), {"augmenter": name, "device": "cuda"})()
    contract.test_tensors_get_the_same_colours_on_their_own_device(dtype)


@pytest.fixture(scope="module")
def patch(picture):
    return picture[500:596, 600:696]


def drawn(name, rgb, seed=0, **options):
    """The numbers that a new augmenter would draw first, and its result for that draw."""
    augment = stainsvc.augmenter(name, seed, **options)
    draws = []
    original = augment._draw
    augment._draw = lambda pixels: draws.append(original(pixels)) or draws[-1]
    result = augment(rgb)
    return draws[0], result


def assert_rounds_to(result, levels):
    assert difference(result, np.clip(levels, 0, 255)).max() < 0.52


def test_these_are_all_the_built_in_ones():
    assert [plugin.name for plugin in list_plugins(AUGMENTERS) if plugin.loaded] == NAMES


def test_rgb_and_grayscale_are_a_gain_and_a_shift(patch):
    draw, result = drawn("rgb", patch)
    assert_rounds_to(result, patch * np.array(draw.gains) + draw.shifts)
    assert len(set(draw.gains)) == 3
    draw, result = drawn("grayscale", patch)
    assert_rounds_to(result, color.gray2rgb(255 * color.rgb2gray(patch) * draw.gains[0] + draw.shifts[0]))


@pytest.mark.parametrize(("name", "shift"), [("rgb", 25.5), ("grayscale", 51), ("macenko", 0.2)])
def test_draws_fill_their_ranges(patch, name, shift):
    augment = stainsvc.augmenter(name, 0).for_slide(patch)
    draws = [augment._draw(patch[0]) for _ in range(300)]
    for field, ends in (("gains", (0.8, 1.2)), ("shifts", (-shift, shift))):
        values = np.array([getattr(draw, field) for draw in draws])
        np.testing.assert_allclose([values.min(), values.max()], ends, atol=0.02 * np.ptp(ends))


@pytest.mark.parametrize("seed", range(3))
def test_hsv_is_scikit_images_on_any_colour(seed):
    rgb = np.random.default_rng(seed).integers(0, 256, (40, 40, 3), np.uint8) // 15 * 15  # so with greys and ties
    draw, result = drawn("hsv", rgb, seed, preset="strong")
    hsv = color.rgb2hsv(rgb) * draw.gains + draw.shifts
    assert_rounds_to(result, 255 * color.hsv2rgb(np.dstack([hsv[..., 0] % 1, hsv[..., 1:].clip(0, 1)])))


def test_hed_in_both_units(patch):
    draw, result = drawn("hed", patch, preset="strong")
    amounts = -np.log(np.maximum(patch, 1) / 255) @ np.linalg.inv(RUIFROK)
    assert_rounds_to(result, 255 * np.exp(-(amounts * draw.gains + draw.shifts) @ RUIFROK))
    draw, result = drawn("hed", patch, preset="stainlib-light")
    amounts, shifts = -np.log10(patch / 255 + 2) @ np.linalg.inv(RUIFROK), np.divide(draw.shifts, np.log(10))
    assert 0.03 < np.abs(shifts).max() <= 0.1
    assert_rounds_to(result, 255 * (10 ** (-(amounts * draw.gains + shifts) @ RUIFROK) - 2))


@pytest.mark.parametrize("level", [5, 250])
def test_hed_leaves_nearly_black_and_white_patches(level):
    rgb = np.full((8, 8, 3), level, np.uint8)
    np.testing.assert_array_equal(stainsvc.augmenter("hed", 0, preset="strong")(rgb), rgb)


@pytest.mark.parametrize("name", ["macenko", "vahadane"])
def test_stain_jitter_changes_the_true_stains_and_not_the_glass(picture, section, name):
    draw, result = drawn(name, picture[::3, ::3])
    assert max(map(angle_between, np.array(draw.stains), np.array(LAB_A["stains"]))) < (8 if name == "macenko" else 16)
    assert difference(result, picture[::3, ::3])[section[::3, ::3].sum(axis=-1) == 0].max() == 0
    density = to_density(picture[::3, ::3].reshape(-1, 3), draw.glass)
    for index in np.flatnonzero(density.max(axis=1) > 0.3)[::2000]:
        stains = np.array(draw.stains)
        penalized = density[index] - 0.01 * np.linalg.pinv(stains).sum(axis=1)
        amounts = nnls(stains.T, penalized)[0]
        change = np.maximum(amounts * draw.gains + draw.shifts, 0) - amounts
        assert_rounds_to(result.reshape(-1, 3)[index], draw.glass * np.exp(-density[index] - change @ stains))


def test_a_slides_fit_is_reused_for_its_patches(picture, patch):
    bound, fit = (
        stainsvc.augmenter("macenko", 0).for_slide(picture[::2, ::2]),
        stainsvc.fit(picture[::2, ::2], "macenko"),
    )
    assert bound._draw(patch[0]).stains == bound._draw(patch[50]).stains
    np.testing.assert_allclose(bound._draw(patch[0]).stains, fit.source_stains, atol=0.01)
    draw, _ = drawn("vahadane", patch, stains=fit.source_stains, glass=fit.source_glass)
    np.testing.assert_allclose([*draw.stains, draw.glass], [*fit.source_stains, fit.source_glass])


def test_randstainna_draws_the_colours_of_the_images_that_it_is_given(tmp_path, section, patch):
    images = [scan(section[500:596, 600:696], LAB_B, gains=(gain, 0.8)) for gain in np.linspace(0.7, 1.4, 6)]
    for number, rgb in enumerate(images):
        Image.fromarray(rgb).save(tmp_path / f"{number}.png")
    results = stainsvc.augmenter("randstainna", 0, images=tmp_path, spaces="lab")(np.stack([patch[::2, ::2]] * 80))
    wanted, got = (color.rgb2lab(np.array(each)).mean(axis=(1, 2)) for each in (images, results))
    np.testing.assert_allclose(got.mean(axis=0), wanted.mean(axis=0), atol=1.2)
    np.testing.assert_allclose(got.std(axis=0), wanted.std(axis=0), rtol=0.3)


@pytest.mark.parametrize("space", ["lab", "hsv", "hed"])
def test_randstainna_without_spread_makes_two_labs_alike(section, space):
    scans = [scan(section[500:596, 600:696], lab) for lab in (LAB_A, LAB_B)]
    results = stainsvc.augmenter("randstainna", 0, widen=-1, spaces=[space])(np.stack(scans))
    assert difference(*(each.mean(axis=(0, 1)) for each in results)).max() < 4 < difference(*scans).mean()


def test_labs_picks_among_templates_and_models(tmp_path, section):
    amounts = section[150:400, 200:450]
    rgb, template = SOURCE.scan(amounts), stainsvc.Template.create([scan(amounts, LAB_B)])
    template.save(tmp_path / "templates" / "b")
    model = Training.create("transport").run(SOURCE.lab(tmp_path / "s"), TARGET.lab(tmp_path / "t"), Run())
    results = stainsvc.augmenter("labs", 0, templates=tmp_path / "templates", models=[model])(np.stack([rgb] * 8))
    expected = stainsvc.fit(rgb, "macenko", template)(rgb), stainsvc.fit(rgb, model=model)(rgb)
    errors = np.array([[difference(result, each).mean() for each in expected] for result in results])
    assert set(errors.argmin(axis=1)) == {0, 1}
    assert errors.min(axis=1).max() < 3 < errors.max(axis=1).min()


def test_an_immunostain_is_restyled_only_as_a_lab_of_its_own_stain():
    ki67 = immunostained(section())
    rgb, template = scan(ki67, IHC), stainsvc.Template.create([scan(ki67, IHC, gains=(1.6, 1))])
    assert np.array_equal(stainsvc.augmenter("labs", 0)(rgb), rgb)
    mixed = stainsvc.augmenter("labs", 0, templates=[stainsvc.Template.create([SOURCE.scan(section())]), template])
    assert difference(mixed(np.stack([rgb] * 4)), stainsvc.fit(rgb, "macenko", template)(rgb)).mean() < 1.5


@pytest.mark.parametrize(
    ("name", "options", "told"),
    [
        ("nope", {}, "no augmenter 'nope'. Choose from: grayscale"),
        ("hed", {"preset": "hard"}, "no preset 'hard'. It has: lighter"),
        ("hed", {"sigma": 1}, "no option 'sigma'"),
        ("hed", {"seed": -1}, "whole number"),
        ("labs", {"method": "transport"}, "takes no template"),
        ("randstainna", {"spaces": "[" * 10_000}, "400 characters"),
    ],
)
def test_a_wrong_request_gets_one_clear_error(name, options, told):
    with pytest.raises(UsageError, match=told):
        stainsvc.augmenter(name, **options)


def test_arrays_never_bring_in_torch():
    script = (
        "import sys, numpy, stainsvc\n"
        f"for name in {[name for name in NAMES if name != 'labs']}:\n"
        "    stainsvc.augmenter(name)(numpy.full((8, 8, 3), (180, 90, 170), 'uint8'))\n"
        "sys.exit(bool({'torch', 'numba'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_guides_augmenter_is_found_listed_and_passes_the_contract(tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "augmenting.md").read_text(encoding="utf-8")
    plugin, tests = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[-2:]
    metadata = tmp_path / "stranger-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: stranger\nVersion: 1.0\n")
    entries = "[stainsvc.augmenters]\ngamma = gamma_plugin:Gamma\nwrong = gamma_plugin:Power\n"
    (metadata / "entry_points.txt").write_text(entries)
    (tmp_path / "gamma_plugin.py").write_text(plugin)
    (tmp_path / "test_gamma.py").write_text(tests)
    listing = run("plugins", env={"PYTHONPATH": str(tmp_path)}).stdout
    assert re.search(r"Augmenters.*\n  gamma +Varies the scanner's tone curve.", listing, re.S)
    assert "gamma_plugin:Power is not an Augmenter" in listing
    shown = run("plugins", "staincut").stdout
    assert re.search(r"staincut \(method, trained;.*?For `stainsvc train`:.*?steps=1500 .*?--preset paper", shown, re.S)
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)
