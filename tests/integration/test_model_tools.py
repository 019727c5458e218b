"""Distilling models, and importing published weights."""

import pickle

import numpy as np
import pytest
import safetensors.numpy
from scipy.interpolate import RegularGridInterpolator

import stainsvc
from stainsvc.base.errors import InputError, UsageError
from stainsvc.color.colormap import ColorMap
from stainsvc.color.density import WHITE
from stainsvc.color.lattice import NODES, LatticeMap, fit_lattice
from stainsvc.color.transport import monge_matrix
from stainsvc.methods.contract import ModelNormalizerContract
from stainsvc.methods.model import Look, Model
from stainsvc.methods.trainer import Run
from stainsvc.training.distilling import distill
from stainsvc.training.importing import Published
from stainsvc.training.train import Training
from tests.labs import faulty, labs, section  # noqa: F401
from tests.scans import LAB_A, LAB_B, difference, scan

# ruff: noqa: F811


class TestDistilled(ModelNormalizerContract):
    method = "distilled"

    @classmethod
    def train(cls, source, target):
        source = source.only(source.members[:1])
        weights = {"matrix": monge_matrix(source.pooled.measurable, target.pooled.measurable)}
        teacher = Model(method="transport", options={}, source=Look.of(source), target=Look.of(target), weights=weights)
        return distill(teacher, source, Run())


def test_a_lattice_interpolates_as_scipy_does():
    random = np.random.RandomState(0)
    corrections, light = random.normal(size=(NODES, NODES, NODES, 3)), random.uniform(0.01, 1.14, (500, 3))
    lattice = LatticeMap(source_glass=WHITE, target_glass=WHITE, matrix=np.eye(3), corrections=corrections)
    expected = RegularGridInterpolator([np.arange(NODES) / 14] * 3, corrections)(light)
    assert np.allclose(lattice.map_light(light), light + expected)


def test_a_lattice_follows_a_bend_that_no_matrix_can():
    def teacher(light):
        return light + 0.1 * np.sin(2 * np.pi * light[:, ::-1])

    seen, unseen = np.random.RandomState(0).uniform(0.2, 1, (2, 30_000, 3))
    lattice = LatticeMap(source_glass=WHITE, target_glass=WHITE, **fit_lattice(seen, teacher(seen)))
    assert np.abs(lattice.map_light(unseen) - teacher(unseen)).mean() < 1 / 255
    assert lattice.map_light(np.ones((1, 3))).tolist() == [[1, 1, 1]]


@pytest.mark.usefixtures("faulty")
def test_distilling_keeps_a_tile_models_colours_and_drops_what_it_invents(labs):
    source, target = (lab.only(lab.members[:1]) for lab in labs)
    teacher = Training.create("faulty", options={"fault": "invents"}).run(source, target, Run())
    student = distill(teacher, source, Run(), target)
    assert (teacher.passes_gate, student.passes_gate, student.pixel_size) == (False, True, None)
    assert student.scores["psnr_to_teacher"] > 45
    assert abs(student.scores["psnr_lost"]) < 0.3
    unseen = scan(section(8), LAB_A)
    transform = stainsvc.fit(unseen, model=student)
    assert isinstance(transform, ColorMap)
    assert difference(transform(unseen), scan(section(8), LAB_B)).mean() < 3


@pytest.mark.usefixtures("faulty")
def test_published_weights_become_a_gated_model_that_claims_no_training_slides(labs, tmp_path):
    matrix = Training.create("transport").trainer.train(*labs, Run()).weights["matrix"]
    safetensors.numpy.save_file({"net.matrix": np.ascontiguousarray(matrix)}, tmp_path / "weights")
    model = Published.read("faulty", tmp_path / "weights").for_labs(*labs, Run())
    assert np.array_equal(model.weights["matrix"], matrix)
    assert (model.passes_gate, model.source.fingerprints) == (True, ())
    with pytest.raises(UsageError, match="takes no published weights"):
        Published.read("transport", tmp_path / "weights")
    for tensors, message in [({"other": matrix}, "there is no net.matrix"), ({"nan": matrix * np.nan}, "not finite")]:
        safetensors.numpy.save_file(tensors, tmp_path / "bad")
        with pytest.raises(InputError, match=message):
            Published.read("faulty", tmp_path / "bad")
    with pytest.raises(InputError, match="cannot read the weights"):
        Published.read("faulty", tmp_path / "missing")


@pytest.mark.usefixtures("faulty")
def test_a_state_dict_is_read_but_nothing_else_that_is_pickled(tmp_path):
    torch = pytest.importorskip("torch")

    class LeavesAMark:
        def __reduce__(self):
            return open, (str(tmp_path / "mark"), "w")

    path = tmp_path / "weights.pth"
    torch.save({"net": {"matrix": torch.eye(3, dtype=torch.bfloat16)}, "epoch": 3}, path)
    assert Published.read("faulty", path).learned.weights["matrix"].tolist() == np.eye(3).tolist()
    for write, message in [
        (lambda: torch.save({"net": LeavesAMark()}, path), "more than tensors"),
        (lambda: path.write_bytes(pickle.dumps(LeavesAMark())), "more than tensors"),
        (lambda: path.write_bytes(b""), "damaged"),
        (lambda: torch.save({"net": torch.zeros(1).expand(10**10)}, path), "over 1 GB"),
    ]:
        write()
        with pytest.raises(InputError, match=message):
            Published.read("faulty", path)
    assert not (tmp_path / "mark").exists()
