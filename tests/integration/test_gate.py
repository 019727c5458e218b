"""What surrounds every training: the checks before it, and the gate after it."""

import numpy as np
import pytest

from stainsvc.base.errors import UsageError
from stainsvc.methods.lab import Lab
from stainsvc.methods.trainer import Run
from stainsvc.training.comparing import check_content, check_labs
from stainsvc.training.gate import color_distance
from stainsvc.training.train import Training
from tests.labs import faulty, labs, scans, section, write_lab  # noqa: F401
from tests.scans import IHC, LAB_A, LAB_B, immunostained, scan

# ruff: noqa: F811


@pytest.mark.usefixtures("faulty")
@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("none", None),
        ("pink", "glass"),
        ("halo", "glass"),
        ("invents", "noise"),
        ("inverts", "inversion"),
        ("blurs", "structure"),
        ("patchy", "seams"),
        ("line", "seams"),
        ("idle", "closer"),
    ],
)
def test_each_fault_fails_its_check(labs, fault, check):
    source, target = (lab.only(lab.members[:1]) for lab in labs)
    warnings = []
    model = Training.create("faulty", options={"fault": fault}).run(source, target, Run(warn=warnings.append))
    assert [each.name for each in model.gate] == ["glass", "noise", "inversion", "structure", "seams", "closer"]
    failed = [each.name for each in model.gate if not each.passed]
    assert check in failed if check else not failed
    assert model.passes_gate == (check is None)
    assert [warning.split("'")[2] for warning in warnings] == failed


def test_a_tenth_is_held_back_from_both_labs_and_the_model_does_not_depend_on_it(tmp_path):
    source = write_lab(tmp_path / "a", scans(LAB_A, range(10), side=160))
    write_lab(tmp_path / "b" / "rescanned", scans(LAB_B, range(10), side=160))
    target = Lab.gather([tmp_path / "b"])  # whose partners are a folder deeper
    training = Training.create("transport")
    model = training.run(source, target, Run())
    assert (model.scores["held_back_slides"], len(model.source.fingerprints)) == (1, 10)
    held = min(range(10), key=lambda index: source.members[index].fingerprint)
    rest = training.trainer.train(*(lab.without([lab.sources[held]]) for lab in (source, target)), Run())
    assert np.array_equal(model.weights["matrix"], rest.weights["matrix"])


def test_unlike_tissue_and_blank_pictures_are_warned_of_and_unlike_stains_refused(labs, tmp_path):
    warnings = []
    check_content(*labs, Run(warn=warnings.append))
    assert not warnings
    hematoxylin, eosin = np.moveaxis(section(2), -1, 0)
    crowded = np.maximum.reduce([np.roll(hematoxylin, shift, (0, 1)) for shift in range(0, 60, 6)])
    lymphoid = scan(np.stack([crowded, eosin], axis=-1), LAB_A)
    target = write_lab(tmp_path / "b", {"node": lymphoid, "blank": scan(0 * section(2), LAB_A)})
    for check in (check_labs, check_content):
        check(labs[0], target, Run(warn=warnings.append))
    assert "blank.png shows no stained tissue" in warnings[0]
    assert "tissue differs a lot: the target's" in warnings[1]
    brown = write_lab(tmp_path / "c", {"ki67": scan(immunostained(section(2)), IHC)})
    with pytest.raises(UsageError, match=r"like H&E.*ki67.png, like H-DAB"):
        Training.create("transport").run(labs[0], brown, Run())
    for check in (check_labs, check_content):
        check(brown, brown, Run(warn=warnings.append))
    assert "1 file in common" in warnings[2]
    assert "change DAB's intensity" in warnings[3]


def test_the_distance_of_two_flat_colours_is_theirs_in_cielab():
    black, white = np.zeros((100, 3), np.uint8), np.full((70, 3), 255, np.uint8)
    assert color_distance(black, white) == pytest.approx(100)
    assert color_distance(white, white[:9]) == 0
    two_slides = np.array([black[0], white[0]])
    assert color_distance(np.tile(two_slides, (50_000, 1)), np.repeat(two_slides, 50_000, axis=0)) < 15


@pytest.mark.usefixtures("faulty")
def test_options_override_presets_and_the_key_follows_recipe_and_data(labs):
    training = Training.create("faulty", "second", {"fault": "idle"})
    assert (training.trainer.fault, training.trainer.seed) == ("idle", 5)
    source, target = labs
    keys = [training.key(*pair) for pair in (labs, labs[::-1], (source.only(source.members[:1]), target))]
    assert len({*keys, Training.create("faulty").key(*labs)}) == 4
    for arguments, message in [
        (("macenko",), "is not trained"),
        (("distilled",), "is not trained"),
        (("faulty", "third"), "It has: first, second"),
        (("transport", None, {"steps": 3}), "no option 'steps'"),
    ]:
        with pytest.raises(UsageError, match=message):
            Training.create(*arguments)
