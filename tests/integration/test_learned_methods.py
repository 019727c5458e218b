"""What StainGAN and the two mixtures learn, and how they run."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest

import stainsvc
from stainsvc.base.errors import UsageError
from stainsvc.methods.contract import ModelNormalizerContract
from stainsvc.slides.synthetic import write_slide
from stainsvc.training.gate import with_gate
from tests.learned_methods import (
    FIRST_LAB,
    TINY_DEEP,
    TINY_RESNET,
    UNTRAINED,
    brown_nuclei,
    error_of,
    fitted,
    labs_for,
    softer,
    swapped,
)
from tests.networks import CPU, stopped_and_resumed, tissue, trained, with_tiles
from tests.scans import difference, read_zarr

MIXTURES = ["dcgmm", "resflow"]


@pytest.fixture(scope="module", autouse=True)
def fewer_tiles_for_moments():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stainsvc_plugins.mixture.learner._MOMENT_TILES", 18)
        yield


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    return labs_for(tmp_path_factory.mktemp("labs"), brown_nuclei)


@pytest.fixture(scope="module")
def mixture(labs):
    return cache(lambda method, seed=0: trained(labs, method=method, steps=600, seed=seed))  # as `quick` has


def test_staingans_resnet_learns_a_colour_change_from_scratch(tmp_path):
    labs = labs_for(tmp_path, swapped)
    untrained, model = (
        trained(labs, method="staingan", **TINY_RESNET, **options)
        for options in (UNTRAINED, {"steps": 150, "learning_rate": 4e-3})
    )
    assert error_of(model, swapped) < 0.5 * min(error_of(None, swapped), error_of(untrained, swapped))
    assert set(model.losses) == {"generator", "cycle", "identity", "discriminator"}


def test_quick_staingan_gains_on_the_transport_map_that_it_starts_from(tmp_path):
    labs = labs_for(tmp_path, softer)
    untrained, model = (trained(labs, method="staingan", batch=4, **each) for each in (UNTRAINED, {"steps": 400}))
    assert error_of(model, softer) < 0.75 * min(error_of(None, softer), error_of(untrained, softer))


@pytest.mark.parametrize("method", MIXTURES)
def test_a_mixture_learns_a_change_that_only_nuclei_have(labs, mixture, method):
    others = None, trained(labs, method=method, **UNTRAINED)
    models = mixture(method), mixture(method, 1), mixture(method, 2)  # resflow's error differs twofold between seeds
    typical = sorted(error_of(model, brown_nuclei) for model in models)[1]
    assert typical < 0.5 * min(error_of(each, brown_nuclei) for each in others)
    assert with_gate(mixture(method), labs[0].only(labs[0].members[:1]), CPU).passes_gate


def test_the_deep_network_learns_it_too_with_the_published_loss(labs):
    options = TINY_DEEP | {"method": "dcgmm", "width": 4, "batch": 2, "schedule": "linear"}
    untrained, model = (
        trained(labs, **options, **each) for each in (UNTRAINED, {"steps": 1000, "learning_rate": 1e-3})
    )
    assert error_of(model, brown_nuclei) < 0.7 * min(error_of(each, brown_nuclei) for each in (None, untrained))


def test_a_slides_own_moments_even_out_its_staining(mixture):
    scan = replace(FIRST_LAB, gains=(0.85, 0.4)).scan
    by_lab, by_slide = (error_of(mixture("dcgmm"), brown_nuclei, scan=scan, moments=each) for each in ("lab", "slide"))
    assert by_slide < 0.4 * by_lab


def test_a_slide_under_other_light_comes_out_the_same(mixture):
    scans = (replace(FIRST_LAB, glass=glass).scan(tissue(), noise=0) for glass in (FIRST_LAB.glass, (250, 215, 240)))
    assert difference(*(fitted(mixture("dcgmm"), rgb)(rgb) for rgb in scans)).mean() < 0.7


@pytest.mark.parametrize(
    "options",
    [
        {"method": "staingan", **TINY_RESNET, "blocks": 2},
        {"method": "dcgmm", **TINY_DEEP, "width": 4},
        {"method": "dcgmm"},
        {"method": "resflow"},
    ],
    ids=["resnet", "deep", "shallow", "flow"],
)
def test_tiles_join_exactly_and_need_their_halo(labs, options):
    rgb = FIRST_LAB.scan(tissue())[100:260, 100:260]
    transform = fitted(trained(labs, **options, steps=10, learning_rate=1e-2), rgb, precision="full")
    whole, halo = transform(rgb), transform.tiling.halo
    exact = difference(with_tiles(transform, size=64 + 2 * halo)(rgb), whole)
    assert exact.max() <= 1
    assert exact.mean() < 1e-3
    assert difference(with_tiles(transform, size=64, halo=0)(rgb), whole).mean() > 1e-3


@pytest.mark.parametrize(
    "options", [{"method": "staingan", **TINY_RESNET, "pool": 3}, {"method": "resflow"}], ids=["pool", "flow"]
)
def test_training_resumes_to_the_same_model(tmp_path, labs, monkeypatch, options):
    resumed, first_report = stopped_and_resumed(labs, monkeypatch, replace(CPU, folder=tmp_path), **options, steps=8)
    assert first_report > 0.2
    assert resumed.digest == trained(labs, **options, steps=8).digest


def test_a_slide_is_normalized_with_a_mixture(tmp_path, mixture):
    rgb, model = FIRST_LAB.scan(tissue()), mixture("resflow")
    write_slide(tmp_path / "slide.svs", rgb, compression="adobe_deflate")
    result = stainsvc.normalize(tmp_path / "slide.svs", tmp_path / "out", model=model, device="cpu", crop=False)
    assert difference(read_zarr(result.output), fitted(model, rgb)(rgb)).mean() < 0.1


def test_a_model_whose_options_do_not_suit_its_weights_is_refused(mixture):
    rgb, model = FIRST_LAB.scan(tissue()), mixture("dcgmm")
    for change in ({"classes": 5}, {"width": 9}):
        wrong = type(model)(**model.model_dump() | {"options": model.options | change})
        with pytest.raises(UsageError, match="Train it again"):
            fitted(wrong, rgb)(rgb)


def test_the_plugins_load_without_importing_torch():
    names = ", ".join(f"stainsvc_plugins.{name}" for name in ("staingan", "stainnet", *MIXTURES))
    subprocess.run([sys.executable, "-c", f"import sys, {names}; sys.exit('torch' in sys.modules)"], check=True)


class TestQuickStainGan(ModelNormalizerContract):
    method, training = "staingan", {"steps": 12, "batch": 2}


class TestPaperStainGan(ModelNormalizerContract):
    method, training = "staingan", {"generator": "resnet", "width": 4, "blocks": 1, "steps": 3, "batch": 2, "pool": 2}
    checks_look = False


class TestDcgmm(ModelNormalizerContract):
    method, training = "dcgmm", {"steps": 100}


class TestDeepDcgmmBySlide(ModelNormalizerContract):
    method, training, options = "dcgmm", {"network": "deep", "width": 2, "steps": 5}, {"moments": "slide"}


class TestResflow(ModelNormalizerContract):
    method, training = "resflow", {"steps": 40}
