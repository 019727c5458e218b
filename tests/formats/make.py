"""Writes the files that a release stores, for later releases to open. Those of a released version never change.

python -m tests.formats.make tests/formats/vN
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

import stainsvc
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.command import run
from tests.learned_methods import TINY_DEEP, TINY_RESNET, fitted
from tests.scans import LAB_A, LAB_B, scan
from tests.service.filling import fill
from tests.service.site import Site

TRAININGS = {
    "transport": ("transport", {}),
    "calibration": ("calibration", {"sharpness": True}),
    "stainnet": ("stainnet", {"steps": 200}),
    "staincut-quick": ("staincut", {"steps": 12}),
    "staincut-paper": ("staincut", {"steps": 2, **TINY_DEEP}),
    "staingan": ("staingan", {"steps": 2, **TINY_RESNET}),
    "dcgmm": ("dcgmm", {"steps": 40}),
    "resflow": ("resflow", {"steps": 40}),
}
NETWORKS = ("staincut", "staingan", "dcgmm", "resflow")
FEW = 1500  # pixels of tissue, to keep the files small


def result_of(model, rgb):
    """In full precision, which is the same on any processor."""
    options = {"precision": "full"} if model.method in NETWORKS else {}
    return fitted(model, rgb, **options)(rgb)


def thinned(model):
    looks = {side: getattr(model, side).model_dump() for side in ("source", "target")}
    return stainsvc.Model(
        **model.model_dump() | {side: look | {"pixels": look["pixels"][:FEW]} for side, look in looks.items()}
    )


def write_models(folder, work, section, patch):
    for name, lab in (("north", LAB_A), ("south", LAB_B)):
        (work / name).mkdir()
        write_slide(work / name / "slide.svs", scan(section, lab))
    models = {}
    for name, (method, options) in TRAININGS.items():
        chosen = dict(options)
        models[name] = stainsvc.train(method, work / "north", work / "south", chosen.pop("preset", None), chosen)
    models["transport"].save(work / "teacher.model")
    run(
        "model", "distill", work / "teacher.model", "--source", work / "north", "-o", work / "d.model"
    ).check_returncode()
    models["distilled"] = stainsvc.Model.load(work / "d.model")
    models = {name: thinned(model) for name, model in models.items()}
    for name, model in models.items():
        model.save(folder / f"{name}.model")
    np.savez_compressed(folder / "results.npz", **{name: result_of(model, patch) for name, model in models.items()})
    return models


def write_catalog(folder, work, model):
    site = Site(work)
    Image.open(folder / "patch.png").save(slide := site.slides / "small.png")
    fill(site, slide, model)
    site.close()
    with closing(sqlite3.connect(site.home / "catalog.db", isolation_level=None)) as catalog:
        catalog.execute("UPDATE roots SET path = '/srv/' || name")
        catalog.execute("PRAGMA page_size = 512")
        catalog.execute("VACUUM INTO ?", [str(folder / "catalog.db")])


def main(folder):
    folder.mkdir()
    section = generate_section((700, 700), tissue_share=0.7)
    patch = scan(section[250:346, 250:346], LAB_A)
    Image.fromarray(patch).save(folder / "patch.png")
    template = stainsvc.Template.create([scan(section[250:346, 250:346], LAB_B)], force=True)
    template.save(folder / "look.template")
    stainsvc.normalize(folder / "patch.png", folder / "normalized", template=template)
    with tempfile.TemporaryDirectory() as work:
        models = write_models(folder, Path(work), section, patch)
        write_catalog(folder, Path(work), models["transport"])
    digests = {"look.template": template.digest} | {f"{name}.model": each.digest for name, each in models.items()}
    (folder / "digests.json").write_text(json.dumps(digests, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
