"""What was stored with format version 1 opens, whole. The files in v1/ must never change."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import select

import stainsvc
from stainsvc.catalog import tables
from stainsvc.catalog.database import Catalog
from stainsvc.catalog.migrating import upgrade
from stainsvc.outputs.ownership import is_our_output
from stainsvc.pipeline.reporting import merge_runs
from stainsvc.qc.report import Report
from tests.formats.make import NETWORKS, result_of
from tests.scans import difference
from tests.service.operating import work
from tests.service.serving import api_on_a_thread
from tests.service.site import Site

V1 = Path(__file__).with_name("v1")
DIGESTS = json.loads((V1 / "digests.json").read_bytes())


@pytest.fixture
def patch():
    with Image.open(V1 / "patch.png") as image:
        return np.asarray(image)


def holds(whole, part):
    """Whether all of `part` is in `whole`, which may have gained fields."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    return whole == part


def test_a_template(patch):
    template = stainsvc.Template.load(V1 / "look.template")
    assert template.digest == DIGESTS["look.template"]
    with Image.open(V1 / "normalized/patch.png") as then:
        assert (
            difference(stainsvc.fit(patch, template=template)(patch), np.asarray(then)).mean() < 3
        )  # fits may improve


@pytest.mark.parametrize("name", [name for name in DIGESTS if name.endswith(".model")])
def test_a_model(name, patch):
    model = stainsvc.Model.load(V1 / name)
    assert model.digest == DIGESTS[name]
    assert model.gate
    if model.method in NETWORKS:
        pytest.importorskip("torch")
    with np.load(V1 / "results.npz") as results:
        assert difference(result_of(model, patch), results[name.removesuffix(".model")]).mean() < 0.1


def test_a_qc_report_and_its_output(tmp_path):
    out = shutil.copytree(V1 / "normalized", tmp_path / "out")
    stored = json.loads((out / "patch.qc.json").read_bytes())
    assert stored["format_version"] == 1
    assert holds(json.loads(Report.load(out / "patch.qc.json").to_bytes()), stored)
    assert is_our_output(out / "patch.png")
    assert stainsvc.normalize(V1 / "patch.png", out, template=V1 / "look.template").skipped
    assert [entry.outcome for entry in merge_runs(out).entries] == [stored["verdict"]]


@pytest.fixture
def old_site(tmp_path):
    (tmp_path / "home").mkdir()
    file = shutil.copyfile(V1 / "catalog.db", tmp_path / "home/catalog.db")
    with closing(sqlite3.connect(file, isolation_level=None)) as copy:
        copy.execute("UPDATE roots SET path = ? || name", [f"{tmp_path.resolve()}{os.sep}"])
    with closing(Catalog(f"sqlite:///{file.as_posix()}")) as catalog:
        upgrade(catalog)
    with closing(Site(tmp_path)) as site:
        yield site


def test_a_catalog_keeps_every_table_and_answers_for_it(old_site):
    with old_site.service.catalog.reading() as connection:
        assert all(connection.execute(select(table)).first() for table in tables.metadata.tables.values())
    with api_on_a_thread(old_site) as http:

        def get(path):
            return http.get(path).raise_for_status()

        jobs = get("/jobs").json()["items"]
        assert [(job["id"], job["state"]) for job in jobs] == [(3, "queued"), (2, "queued"), (1, "done")]
        assert jobs[1]["reference"] == "H24-7"
        assert (jobs[2]["verdict"], jobs[2]["lab"]) == ("pass", "north")
        for kind, name, stored in [("templates", "house", stainsvc.Template), ("models", "ns", stainsvc.Model)]:
            assert stored.from_bytes(get(f"/{kind}/{name}/file").content, name).digest in get(f"/{kind}/{name}").text
        for listing in ("jobs/1/events", "measures", "drift/series", "drift/series/1/points", "drift/alerts", "labs"):
            answer = get(f"/{listing}").json()
            assert answer["items"] if isinstance(answer, dict) else answer, listing


def test_a_job_that_was_queued_is_done(old_site):
    shutil.copyfile(V1 / "patch.png", old_site.slides / "small.png")
    work(old_site)
    assert old_site.job(2).state == "done"
