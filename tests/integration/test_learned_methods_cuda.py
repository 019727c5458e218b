"""StainGAN, StainNet and the mixtures on a GPU. `python -m benchmarks.cuda` runs these."""

from dataclasses import replace

import pytest

from stainsvc.methods.contract.scans import TARGET
from stainsvc.methods.trainer import Run
from tests.learned_methods import FIRST_LAB, UNTRAINED, brown_nuclei, error_of, fitted, labs_for, softer, swapped
from tests.networks import stopped_and_resumed, tissue, torch, trained
from tests.scans import difference

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]

CUDA = Run(device="cuda")
METHODS = ["staingan", "stainnet", "resflow", "dcgmm"]


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    return labs_for(tmp_path_factory.mktemp("labs"), brown_nuclei)


@pytest.mark.parametrize(
    ("method", "change", "options", "share"),
    [
        ("staingan", softer, {"steps": 400}, 0.8),
        ("staingan", swapped, {"preset": "paper", "width": 8, "blocks": 2, "side": 32, "steps": 300}, 0.5),
        ("stainnet", TARGET.scan, {"steps": 300}, 0.25),
        ("resflow", brown_nuclei, {"steps": 300}, 0.5),
        ("dcgmm", brown_nuclei, {"steps": 300}, 0.5),
    ],
    ids=["quick staingan", "resnet", *METHODS[1:]],
)
def test_it_learns_on_the_gpu(tmp_path, method, change, options, share):
    labs, rate = labs_for(tmp_path, change), {"learning_rate": 2e-3} if "preset" in options else {}
    untrained, model = (trained(labs, CUDA, method=method, **options | each) for each in (UNTRAINED, rate))
    assert error_of(model, change, "cuda") < share * min(error_of(None, change), error_of(untrained, change))


@pytest.mark.parametrize("preset", ["quick", "paper"])
@pytest.mark.parametrize("method", METHODS)
def test_a_full_model_resumes_exactly_and_gives_what_the_cpu_gives(tmp_path, labs, monkeypatch, method, preset):
    options = {"method": method, "preset": preset, "steps": 6}
    model, first_report = stopped_and_resumed(labs, monkeypatch, replace(CUDA, folder=tmp_path), **options)
    rgb, exactly = FIRST_LAB.scan(tissue()), {} if method == "stainnet" else {"precision": "full"}
    assert difference(fitted(model, rgb, "cuda")(rgb), fitted(model, rgb, **exactly)(rgb)).mean() < 0.3
    assert first_report > 0.2
    assert model.digest == trained(labs, CUDA, **options).digest


def test_stainnet_learns_from_a_network_on_the_gpu(labs):
    teacher = trained(labs, CUDA, method="dcgmm", steps=300)
    pupil = trained(labs, CUDA, method="stainnet", teacher=teacher, steps=500)
    assert error_of(pupil, brown_nuclei) < 0.6 * error_of(None, brown_nuclei)
