"""Two labs' folders, and models whose gate result the test decides."""

import numpy as np

from stainsvc.catalog import models
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import GateCheck, Look, Model
from stainsvc.slides.synthetic import write_slide
from tests.scans import LAB_A, LAB_B, scan


def write_labs(folder, section):
    for name, lab in (("north", LAB_A), ("south", LAB_B)):
        (folder / name).mkdir()
        write_slide(folder / name / f"{name}-patient.svs", scan(section[100:600, 100:650], lab))
    return folder / "north", folder / "south"


def texture_model(folder):
    """From the lab in `folder` to itself."""
    look = Look.of(Lab.gather([folder]))
    return Model(method="texture", options={}, source=look, target=look, weights={}, losses={"fit": (2.0, 1.0)})


def variant(model, number=0, passed=True, **changes):
    gate = [GateCheck(name="glass", passed=passed, value=1, limit=2, meaning="Glass moved by 1 level.")]
    return Model(**model.model_dump() | {"weights": {"number": np.array([number])}, "gate": gate} | changes)


def shelve(site, name, model, labs=("north", "south")):
    with site.service.catalog.writing() as connection:
        return models.add(connection, name, model, model.to_bytes(), labs and models.Pair(*labs), {}, "test")
