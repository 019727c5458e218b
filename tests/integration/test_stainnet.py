"""StainNet: its teachers, its NumPy form, and the published weights."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stainsvc.base.errors import InputError, UsageError
from stainsvc.evaluation.api import evaluate
from stainsvc.evaluation.candidates import Candidate
from stainsvc.methods.contract import ModelNormalizerContract
from stainsvc.methods.contract.scans import TARGET
from stainsvc.methods.lab import Lab
from stainsvc.slides.synthetic import write_slide
from stainsvc.training.distilling import distill
from stainsvc.training.importing import Published
from stainsvc.training.train import Training
from tests.labs import folder_of
from tests.learned_methods import FIRST_LAB, UNTRAINED, brown_nuclei, error_of, fitted, labs_for
from tests.networks import CPU, tissue, torch, trained
from tests.scans import real

PUBLISHED = ["StainNet-Public_layer3_ch32.pth", "StainNet-Public-centerUni_layer3_ch32.pth"]

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
import stainsvc
stainsvc.normalize(sys.argv[1], sys.argv[2], model=sys.argv[3])
"""


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    return labs_for(tmp_path_factory.mktemp("labs"), TARGET.scan)


@pytest.fixture(scope="module")
def model(labs):
    return trained(labs, method="stainnet", steps=300)


def authors_network(state=None):
    nn = torch.nn
    layers = nn.Sequential(nn.Conv2d(3, 32, 1), nn.ReLU(), nn.Conv2d(32, 32, 1), nn.ReLU(), nn.Conv2d(32, 3, 1))
    network = nn.ModuleDict({"rgb_trans": layers}).requires_grad_(False)
    network.load_state_dict(state or network.state_dict())
    return network


def test_it_learns_a_colour_change_from_the_transport_map(labs, model):
    others = None, trained(labs, method="stainnet", **UNTRAINED)
    assert error_of(model, TARGET.scan) < 0.25 * min(error_of(each, TARGET.scan) for each in others)
    assert model.pixel_size is None


def test_it_learns_from_a_network_in_a_file_and_is_not_scored_on_that_ones_slides(tmp_path, labs):
    (tmp_path / "teacher").mkdir()
    taught = labs_for(tmp_path / "teacher", brown_nuclei)
    teacher = trained(taught, method="dcgmm", steps=200)
    teacher.save(path := tmp_path / "teacher.model")
    first, second = (lab.only(lab.members[:1]) for lab in taught)
    pupil = Training.create("stainnet", None, {"teacher": str(path), "steps": 300, "batch": 2}).run(first, second, CPU)
    assert error_of(pupil, brown_nuclei) < 0.7 * error_of(
        trained(taught, preset=None, method="transport"), brown_nuclei
    )
    assert pupil.options["teacher"] == teacher.digest
    with pytest.raises(UsageError, match="was trained on this image"):
        evaluate(taught[0].sources[2].path, None, [Candidate("pupil", model=pupil)])
    with pytest.raises(UsageError, match=r"teacher is for 2 µm a pixel, but the source slides have 0\.5"):
        trained(labs, method="stainnet", teacher=teacher.model_copy(update={"pixel_size": 2.0}))


def test_a_bad_teacher_is_refused_before_any_slide_is_read(tmp_path):
    (tmp_path / "notes.txt").write_text("not a model")
    for name in ("notes.txt", "absent.model"):
        with pytest.raises(InputError, match=name):
            Training.create("stainnet", None, {"teacher": str(tmp_path / name)})
    with pytest.raises(UsageError, match="must be a model file"):
        Training.create("stainnet", None, {"teacher": 3})


def test_a_model_runs_without_torch(tmp_path, labs, model):
    model.save(tmp_path / "model")
    arguments = labs[0].sources[0].path, tmp_path / "out", tmp_path / "model"
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], check=True)
    assert list((tmp_path / "out").glob("*.zarr"))


def test_a_colour_comes_out_the_same_whatever_it_is_mapped_with(model):
    transform, rgb = fitted(model, FIRST_LAB.scan(tissue())), np.random.RandomState(0).uniform(0, 255, (700, 3))
    parts = [transform.map_colors(part) for part in np.split(rgb, [1, 4, 301])]
    assert_allclose(np.concatenate(parts), transform.map_colors(rgb), rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", [None, *PUBLISHED])
def test_imported_weights_give_what_torch_gives_and_keep_glass(tmp_path, labs, name):
    torch.manual_seed(0)
    torch.save(authors_network().state_dict(), tmp_path / "random.pth")
    path = real(f"weights/{name}") if name else tmp_path / "random.pth"
    model = Published.read("stainnet", path).for_labs(labs[0].only(labs[0].members[:1]), labs[1], CPU)
    transform = fitted(model, FIRST_LAB.scan(tissue()))
    rgb = np.random.RandomState(0).uniform(1, 255, (5000, 3))
    images = torch.tensor(rgb / 127.5 - 1, dtype=torch.float32).view(-1, 3, 1, 1)
    expected = (authors_network(torch.load(path, "cpu", weights_only=True)).rgb_trans(images).view(-1, 3) + 1) * 127.5
    assert_allclose(transform.forward(rgb), expected, atol=0.01)
    stained = rgb.min(axis=1) < 150
    under_lab_light = transform.model_copy(update={"source_glass": model.source.glass})
    assert_allclose(under_lab_light.map_colors(rgb[stained]), expected[stained], atol=0.01)
    assert_allclose(transform.map_colors(np.array([transform.source_glass])), [model.target.glass], atol=0.01)


def test_weights_of_another_shape_are_refused(tmp_path):
    state = authors_network().state_dict()
    for wrong, problem in [
        (state | {"rgb_trans.2.bias": torch.zeros(16)}, r"no rgb_trans\.2\.bias of the shape"),
        (state | {"rgb_trans.6.bias": torch.zeros(3)}, "7 tensors"),
    ]:
        torch.save(wrong, tmp_path / "wrong.pth")
        with pytest.raises(InputError, match=problem):
            Published.read("stainnet", tmp_path / "wrong.pth")


def test_an_evaluation_says_which_models_were_trained_elsewhere(tmp_path, labs, model):
    weights = {f"rgb_trans.{name}": torch.tensor(value) for name, value in model.weights.items()}
    torch.save(weights, tmp_path / "published.pth")
    source = labs[0].only(labs[0].members[:1])
    imported = Published.read("stainnet", tmp_path / "published.pth").for_labs(source, labs[1], CPU)
    models = {"ours": model, "imported": imported, "distilled": distill(imported, source, CPU)}
    write_slide(tmp_path / "unseen.svs", FIRST_LAB.scan(tissue()))
    notes = evaluate(
        tmp_path / "unseen.svs", None, [Candidate(name, model=each) for name, each in models.items()]
    ).notes
    assert [note.split("'")[1] for note in notes if "trained elsewhere" in note] == ["imported", "distilled"]


def test_the_published_weights_are_a_row_on_the_images_that_describe_their_labs(tmp_path):
    labs = []
    for scanner in ("aperio", "hamamatsu"):
        (tmp_path / scanner).mkdir()
        shutil.copy(real(f"pairs/mitos14/case03_{scanner}.png"), tmp_path / scanner / "case03.png")
        labs.append(Lab.gather([tmp_path / scanner]))
    model = Published.read("stainnet", real(f"weights/{PUBLISHED[0]}")).for_labs(*labs, CPU)
    evaluation = evaluate(*map(folder_of, labs), [Candidate("published", model=model)], tiles=6)
    nothing, _, published = (row.values["psnr"] for row in evaluation.rows)
    assert model.passes_gate
    assert published > nothing + 1
    assert any("'published' was trained elsewhere" in note for note in evaluation.notes)


class TestContract(ModelNormalizerContract):
    method, training = "stainnet", {"steps": 200}
