"""Transport and calibration, against known answers."""

import numpy as np
import pytest
from PIL import Image
from scipy.linalg import sqrtm
from scipy.ndimage import correlate
from scipy.optimize import minimize

import stainsvc
from stainsvc.base.errors import InputError, UsageError
from stainsvc.color.colormap import ColorMap
from stainsvc.color.cubic import TERMS, CubicMap, _solve_above, evaluate_cubic, fit_cubic
from stainsvc.color.density import WHITE
from stainsvc.color.transport import monge_matrix
from stainsvc.methods.contract import ModelNormalizerContract
from stainsvc.methods.lab import Lab
from stainsvc.methods.trainer import Run
from stainsvc.slides.synthetic import write_slide
from stainsvc.training.train import Training
from stainsvc_plugins.calibration.sharpness import RINGS, FilteredMap
from tests.labs import scans, section, write_lab
from tests.scans import LAB_A, LAB_B, blurred, difference, scan


class TestTransport(ModelNormalizerContract):
    method = "transport"


class TestCalibration(ModelNormalizerContract):
    method = "calibration"


class TestCalibrationWithFilter(ModelNormalizerContract):
    method = "calibration"
    training = {"sharpness": True}  # noqa: RUF012


def through(model, rgb):
    return stainsvc.fit(rgb, model=model, source_mpp=model.pixel_size)(rgb)


def bent(rgb):
    """A scanner with another tone curve for each channel, and some crosstalk."""
    mixed = (rgb / 255) @ [[0.9, 0.05, 0.0], [0.1, 0.9, 0.2], [0.0, 0.05, 0.8]]
    return np.rint(245 * mixed ** (1.4, 1.1, 0.7)).astype(np.uint8)


def test_the_monge_matrix_is_the_textbook_one():
    random = np.random.RandomState(0)
    source, target = (random.gamma(2, size=(5000, 3)) @ random.uniform(0, 1, (3, 3)) + np.eye(3)[0] for _ in range(2))
    before, after = source.T @ source / 5000, target.T @ target / 5000
    root = sqrtm(before)
    expected = np.linalg.inv(root) @ sqrtm(root @ after @ root) @ np.linalg.inv(root)
    assert np.abs(source @ (monge_matrix(source, target) - expected)).max() < 0.02


def test_transport_finds_the_other_labs_stains_without_pairs_and_keeps_any_slides_glass(tmp_path):
    write_lab(tmp_path / "a", scans(LAB_A, [0, 1, 2, 3]))
    write_lab(tmp_path / "b", scans(LAB_B, [4, 5, 6, 7]))
    model = stainsvc.train("transport", tmp_path / "a", [str(tmp_path / "b")], threads=1)
    assert model.passes_gate
    wanted, is_glass = scan(section(8), LAB_B), section(8).sum(axis=-1) == 0
    for glass in (LAB_A["glass"], (214, 220, 226)):
        given = scan(section(8), LAB_A, glass=glass)
        mapped = through(model, given)
        assert difference(mapped, wanted).mean() < min(4, difference(given, wanted).mean() / 4)
        assert difference(mapped[is_glass].mean(axis=0), LAB_B["glass"]).max() < 1


def test_white_padding_is_not_taken_for_a_grey_labs_glass(tmp_path):
    padded = scan(section(3)[100:220, 100:220] + 0.3, LAB_B)
    padded[:3] = 255
    lab = write_lab(tmp_path, scans(LAB_B, [0, 1]) | {"padded": padded})
    assert difference(lab.glass_of(lab.members[-1]), LAB_B["glass"]).max() < 1


def test_a_patch_without_glass_or_with_white_padding_is_mapped_as_its_slide_is(tmp_path):
    labs = (write_lab(tmp_path / name, scans(lab, [0, 1])) for name, lab in (("b", LAB_B), ("a", LAB_A)))
    model = Training.create("transport").run(*labs, Run())
    patch = scan(section(3)[100:220, 100:220] + 0.3, LAB_B)
    wanted = stainsvc.fit(scan(section(3), LAB_B), model=model)(patch)
    assert difference(through(model, patch), wanted).max() <= 1
    patch[:3] = 255
    for mapped in (through(model, patch), stainsvc.PatchNormalizer(model=model)(patch)):
        assert difference(mapped, wanted)[3:].mean() < 0.5


def test_calibration_learns_from_shifted_slides_of_another_pixel_size_and_names_what_it_leaves_out(tmp_path):
    sources = scans(LAB_A, [0, 1, 2], side=640)
    for side in "ab":
        (tmp_path / side).mkdir()
    for name, rgb in sources.items():
        write_slide(tmp_path / "a" / f"{name}.svs", rgb, 0.5, compression="adobe_deflate")
    finer = Image.fromarray(bent(sources["case0"])).resize((896, 896), Image.Resampling.LANCZOS)
    write_slide(tmp_path / "b" / "case0.tif", np.asarray(finer)[31:, 54:], 0.357, compression="adobe_deflate")
    Image.fromarray(scan(section(9, 640), LAB_B)).save(tmp_path / "b" / "case1.png", compress_level=0)
    warnings = []
    source, target = Lab.gather([tmp_path / "a"]), Lab.gather([tmp_path / "b"])
    model = Training.create("calibration").run(source, target, Run(warn=warnings.append))
    lone, unregistered = warnings
    assert "case2.svs has no partner" in lone
    assert "case1.svs did not register with" in unregistered
    assert model.source.fingerprints == (source.members[0].fingerprint,)
    assert (model.pixel_size, model.passes_gate) == (None, True)
    unseen = scan(section(8), LAB_A)
    assert isinstance(stainsvc.fit(unseen, model=model), ColorMap)
    assert difference(through(model, unseen), bent(unseen)).mean() < 1.5
    dimly_lit = scan(section(8), LAB_A, glass=(214, 220, 226))
    assert difference(through(model, dimly_lit), bent(unseen)).mean() < 2


def test_calibration_refuses_labs_without_one_good_pair(tmp_path):
    source = write_lab(tmp_path / "a", scans(LAB_A, [0, 1]))
    training = Training.create("calibration")
    with pytest.raises(UsageError, match="same stem"):
        training.run(source, write_lab(tmp_path / "b", scans(LAB_B, [2, 3])), Run())
    with pytest.raises(InputError, match=r"case0.png: did not register .* no other pair"):
        training.run(source, write_lab(tmp_path / "c", {"case0": scan(section(3), LAB_B)}), Run())


def test_the_filter_learns_a_known_blur_for_one_pixel_size(tmp_path):
    sources, unseen = scans(LAB_A, [0, 1]), scan(section(8), LAB_A)
    source = write_lab(tmp_path / "a", sources, pixel_size=0.5)
    target = write_lab(tmp_path / "b", {name: blurred(bent(rgb), 0.8) for name, rgb in sources.items()})
    training = Training.create("calibration", options={"sharpness": "true"})
    model = training.run(source, target, Run())
    assert (model.pixel_size, model.passes_gate) == (0.5, True)
    wanted = blurred(bent(unseen), 0.8)
    assert difference(through(model, unseen), wanted).mean() < difference(bent(unseen), wanted).mean() / 2
    finer = Lab.gather([source.sources[0].path], pixel_size=0.25)
    with pytest.raises(InputError, match="one pixel size"):
        training.run(source.only([*source.members, *finer.members]), target, Run())


def test_the_compiled_filter_is_a_plain_correlation():
    random = np.random.RandomState(0)
    rgb, weights = random.randint(256, size=(40, 600, 3), dtype=np.uint8), random.normal(0, 0.2, (len(RINGS), 3, 3))
    unchanged = CubicMap(source_glass=WHITE, target_glass=WHITE, coefficients=np.eye(TERMS, 3))
    levels = unchanged(rgb).astype(float)
    offsets, expected = np.sort(np.abs(np.mgrid[-2:3, -2:3]), axis=0), levels.copy()
    for (near, far), mixing in zip(RINGS, weights, strict=True):
        ring = ((offsets[0] == near) & (offsets[1] == far))[..., np.newaxis]
        expected += (correlate(levels, ring / ring.sum(), mode="mirror") - levels) @ mixing
    filtered = FilteredMap(colors=unchanged, filter=weights.reshape(-1, 3))(rgb)
    assert difference(filtered, np.clip(expected, 0, 255)).max() < 0.501


@pytest.mark.parametrize("seed", range(2))
def test_a_cubic_is_monotone_and_tame_whatever_it_is_fitted_to(seed):
    random = np.random.RandomState(seed)
    before = np.exp(-random.gamma(2, 0.15, (3000, 2)) @ [[0.65, 0.7, 0.29], [0.07, 0.99, 0.11]])
    after = before @ random.normal(0.33, 0.3, (3, 3)) + 0.2 * np.sin(9 * before[:, ::-1])
    coefficients = fit_cubic(before, after, np.empty((3000, 0)))
    dimmed = random.uniform(0, 1, (300, 3)) * np.linspace(1, 0, 30)[:, np.newaxis, np.newaxis]
    mapped = evaluate_cubic(coefficients, dimmed.reshape(-1, 3)).reshape(dimmed.shape)
    assert (mapped - np.minimum.accumulate(mapped)).max() < 1 / 255
    assert np.abs(mapped - 0.5).max() < 0.81
    assert evaluate_cubic(coefficients, np.ones((1, 3))).tolist() == [[1, 1, 1]]


def test_a_cubic_ignores_spots_that_differ():
    random = np.random.RandomState(0)
    before = random.uniform(0.2, 1, (5000, 3))
    after = np.where(np.arange(5000)[:, np.newaxis] % 10, before**2, 0.05)
    fitted = evaluate_cubic(fit_cubic(before, after, np.empty((5000, 0))), before)
    assert np.abs(fitted - before**2).mean() < 1 / 255


def test_constrained_least_squares_agrees_with_a_general_solver():
    random = np.random.RandomState(1)
    columns, moments, rows = random.normal(size=(20, 5)), random.normal(size=5), random.uniform(0, 1, (12, 5))
    gram, least = columns.T @ columns, np.ones(12)
    above = {"type": "ineq", "fun": lambda x: rows @ x - least}
    expected = minimize(lambda x: x @ gram @ x / 2 - moments @ x, np.ones(5), constraints=above, tol=1e-12).x
    assert np.allclose(_solve_above(gram, moments, rows, least), expected, atol=1e-5)
