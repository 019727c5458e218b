"""A catalog with a row in every table."""

import shutil

from stainsvc import Template
from stainsvc.base.choices import Role
from stainsvc.catalog import drift_alerts, models, outputs, promotions, sign_ins, templates, tokens, workers
from stainsvc.catalog.location import Location
from stainsvc.service.jobs.training import TrainingSubmission, submit_training
from tests.service.modelling import shelve, variant
from tests.service.operating import work, worker_facts
from tests.service.watched import Watched


def fill(site, slide, model):
    """Leaves job 1 done, from a watched folder with a rule by stain; job 2 queued; and job 3 a queued training."""
    with site.service.catalog.writing() as connection:
        templates.add(connection, "house", Template.create([slide]), {}, "test")
    stored = shelve(site, "ns", variant(model))
    watched = Watched(site, lab="north", scanner="s1", template="house", rules=[{"stain": "H-DAB", "skip": True}])
    shutil.copy(slide, watched.path)
    watched.settle()
    work(site)
    queued = site.submit(slide, reference="H24-7", idempotency_key="once")
    folders = {"source": str(watched.path), "target": str(site.slides)}
    submit_training(site.service, TrainingSubmission(name="ns", method="transport", **folders), "test")
    with site.service.catalog.writing() as connection:
        models.add_scores(connection, stored, "held out", {"ssim": 0.9}, "test")
        promotions.promote(connection, stored.reference, None, "test")
        sign_ins.begin(connection, tokens.find(connection, tokens.create(connection, "lis", Role.SUBMIT, "test")))
        workers.beat(connection, worker_facts())
        outputs.note_staging(connection, outputs.StagingFolder(queued, 1, Location("out", ".staging")))
        drift_alerts.raise_or_extend(connection, 1, 1, {"hematoxylin_strength": -0.16})
