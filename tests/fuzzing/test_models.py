"""A model that was edited and given a new checksum works, or is refused by name."""

import pytest

from tests.fuzzing import mutations, uses
from tests.learned_methods import TINY_DEEP, TINY_RESNET
from tests.networks import trained, transform_of, unpaired_labs

CASES = 15
TRAININGS = {
    "transport": {"method": "transport", "preset": None},
    "correction": {"steps": 1},
    "unet": {"steps": 1, **TINY_DEEP},
    "resnet": {"method": "staingan", "steps": 1, **TINY_RESNET},
    "stainnet": {"method": "stainnet", "steps": 1},
    "resflow": {"method": "resflow", "steps": 1},
}


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    return unpaired_labs(tmp_path_factory.mktemp("labs"))


@pytest.mark.parametrize("name", TRAININGS)
def test_models_and_their_transforms(campaign, folder, labs, name):
    model = trained(labs, **TRAININGS[name])
    model.save(file := folder / f"{name}.model")
    assert campaign.faults(uses.model, file, mutations.in_fields, CASES) == []
    if name in ("unet", "resnet", "resflow"):
        (file := folder / f"{model.method}.transform").write_bytes(transform_of(model).to_bytes())
        assert campaign.faults(uses.transform, file, mutations.in_fields, CASES) == []
