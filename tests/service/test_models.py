"""Models in the catalog, from the command line and through the API."""

import io
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from sqlalchemy import delete, update

import stainsvc
from stainsvc.base.errors import (
    AccessError,
    ConflictError,
    InputError,
    NotFoundError,
    OutputError,
    OutsideRootsError,
    UsageError,
)
from stainsvc.catalog import models, promotions, tables
from stainsvc.cli.catalog_names import store_scores
from stainsvc.methods.model import Model
from stainsvc.service.orders import Order, Request
from stainsvc.service.purging.removing import purge
from stainsvc.service.watching.routing import Router
from tests.service.modelling import shelve, variant
from tests.service.operating import command, finished, records
from tests.service.serving import api_on_a_thread, new_token
from tests.service.site import embedded_only

pytestmark = pytest.mark.usefixtures("awkward")

LABS = ("--source-lab", "north", "--target-lab", "south")
PAIR = models.Pair("north", "south")


def pinned(site, slide, **fields):
    return Request.model_validate(site.job(site.submit(slide, **fields)).request).route.order.model


def write(site, action, *arguments):
    with site.service.catalog.writing() as connection:
        return action(connection, *arguments, "test")


def test_a_name_alone_prefers_a_version_that_passed_its_gate(site, small, model):
    def add(number, passed):
        added = shelve(site, "ours", variant(model, number, passed))
        return added.reference, pinned(site, small, model="ours")

    assert [add(1, False), add(2, True), add(3, False)] == [("ours@1",) * 2, ("ours@2",) * 2, ("ours@3", "ours@2")]
    assert add(3, False) == ("ours@3", "ours@2")  # still known to be the newest, so not added again
    command(site.home, "model", "retire", "ours@2")
    assert pinned(site, small, model="ours") == "ours@3"


def test_versions_keep_their_files_history_and_later_scores(site, model, monkeypatch):
    monkeypatch.setattr(models, "PIECE_BYTES", 50_000)
    files = [site.folder / name for name in ("patient", "regated")]
    variant(model, passed=False, scores={"psnr": 20.5}).save(files[0])
    variant(model).save(files[1])
    added = [command(site.home, "model", "add", "ours", files[index], *LABS) for index in (0, 0, 1)]
    assert [each.stdout for each in added] == ["ours@1\n", "ours@1\n", "ours@2\n"]
    assert ["failed its gate (glass)" in each.stderr for each in added] == [True, True, False]

    store_scores(variant(model), "held-out", {"ssim": 0.75, "psnr": float("inf")}, site.home, None)
    with pytest.raises(NotFoundError, match="model add"):
        store_scores(variant(model, 9), "held-out", {"ssim": 0.5}, site.home, None)
    (shown,) = records(site.home, "model", "show", "ours@1")
    assert (shown["scores"], shown["losses"], shown["passes_gate"]) == ({"psnr": 20.5}, {"fit": [2, 1]}, False)
    assert [(each["dataset"], each["scores"]) for each in shown["evaluations"]] == [("held-out", {"ssim": 0.75})]
    assert (shown["provenance"]["source_slides"], "patient" in json.dumps(shown)) == (1, False)
    assert "FAILED: Glass moved" in command(site.home, "model", "show", "ours@1").stdout
    assert [each["version"] for each in records(site.home, "model", "list")] == [1, 2]

    with pytest.raises(UsageError, match="ours@1, ours@2"):
        command(site.home, "model", "retire", "ours")
    assert "means ours@2" in command(site.home, "model", "retire", "ours@1").stderr
    command(site.home, "model", "export", "ours@1", "-o", site.folder / "copy")
    assert (site.folder / "copy").read_bytes() == files[0].read_bytes()
    with pytest.raises(OutputError, match="not a model"):
        command(site.home, "model", "export", "ours", "-o", site.home / "stainsvc.toml", "--overwrite")


def test_bad_input_to_add_makes_no_catalog(tmp_path, model):
    (tmp_path / "file").write_bytes(model.to_bytes()[:-9])
    for error, arguments in [(InputError, ["ours"]), (UsageError, ["a.b"]), (UsageError, ["ours", *LABS[:2]])]:
        with pytest.raises(error):
            command(tmp_path / "home", "model", "add", arguments[0], tmp_path / "file", *arguments[1:])
    assert not (tmp_path / "home").exists()


def test_promotions_are_gated_recorded_and_undone_in_order(site, small, model):
    for number in range(3):
        shelve(site, "ours", variant(model, number))
    shelve(site, "failed", variant(model, passed=False))
    shelve(site, "ungated", model)
    shelve(site, "loose", variant(model), labs=None)
    for error, match, arguments in [
        (ConflictError, "failed its gate", ["failed"]),
        (ConflictError, "not been through a gate", ["ungated"]),
        (ConflictError, "not from 'south'", ["ours", "--source-lab", "south", "--target-lab", "north"]),
        (UsageError, "without its labs", ["loose"]),
    ]:
        with pytest.raises(error, match=match):
            command(site.home, "model", "promote", *arguments)

    for arguments in (["ours@1"], ["ours@2"], ["ours"], ["ours@3"], ["loose", *LABS]):
        command(site.home, "model", "promote", *arguments)
    first = site.submit(small, lab="north", target_lab="south")
    with pytest.raises(ConflictError, match="is current"):
        command(site.home, "model", "retire", "loose")
    command(site.home, "model", "retire", "ours@2")
    for expected in ("ours@3", "ours@1"):
        command(site.home, "model", "rollback", *LABS)
        assert pinned(site, small, lab="north", target_lab="south") == expected
    assert "No model is current" in command(site.home, "model", "rollback", *LABS).stderr
    with pytest.raises(NotFoundError, match="No model is current from 'north' to 'south'"):
        site.submit(small, lab="north", target_lab="south")

    assert site.job(first).request["route"]["order"]["model"] == "loose@1"
    history = records(site.home, "model", "history")
    assert [each["model"] for each in history] == ["ours@1", "ours@2", "ours@3", "loose@1", "ours@3", "ours@1", None]
    assert all(each["actor"].startswith("user:") for each in history)


def test_racing_changes_never_leave_a_retired_model_current(site, model):
    def attempt(change):
        with suppress(ConflictError):
            write(site, *change)

    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda number: shelve(site, "ours", variant(model, number)), range(6)))
        assert sorted(stored.version for stored in added) == [1, 2, 3, 4, 5, 6]
        for stored in added:
            list(pool.map(attempt, [(promotions.promote, stored.reference, None), (promotions.retire, stored)]))
            with site.service.catalog.reading() as connection, suppress(NotFoundError):
                assert promotions.current_model(connection, PAIR).retired_at is None


@embedded_only
def test_an_order_is_checked_and_a_file_is_loaded_once(site, small, model, monkeypatch):
    shelve(site, "ours", variant(model))
    variant(model, 1).save(site.slides / "new.model")
    for match, fields in [
        ("Leave the method out", {"model": "ours", "method": "reinhard"}),
        ("takes no template", {"model": "ours", "template": "house"}),
        ("needs a model", {"method": "texture"}),
        ("either the lab or a model", {"model": "ours", "lab": "north", "target_lab": "south"}),
        ("slide's own lab", {"target_lab": "south"}),
        ("is not a model", {"model": str(small)}),
    ]:
        with pytest.raises(UsageError, match=match):
            site.submit(small, **fields)
    with pytest.raises(OutsideRootsError, match=r"\(slides=.* or ROOT/PATH"):
        site.submit(small, model=str(site.folder / "elsewhere.model"))
    first = pinned(site, small, model="slides/new.model")
    with monkeypatch.context() as patch:
        patch.delattr(Model, "from_bytes")
        assert pinned(site, small, model="slides/new.model") == first
    variant(model, 2).save(site.slides / "new.model")
    assert pinned(site, small, model="slides/new.model") != first


@embedded_only
def test_a_watched_folder_follows_the_current_model_of_its_labs(site, model):
    for number in range(2):
        shelve(site, "ours", variant(model, number))
    write(site, promotions.promote, "ours@1", None)
    rules = [{"name": "old*", "model": "ours@1"}, {"name": "plain*", "method": "reinhard"}]
    site.configure(watch=[{"path": site.slides, "lab": "north", "target_lab": "south", "rules": rules}])
    router = Router(site.service, site.service.config.watch[0], "test")
    write(site, promotions.promote, "ours@2", None)
    requests = [router.route(name).request for name in ("a.svs", "old.svs", "plain.svs")]
    assert [(each.route.order.method, each.route.order.model, each.uses_gpu) for each in requests] == [
        ("texture", "ours@2", True),
        ("texture", "ours@1", True),
        ("reinhard", None, False),
    ]


def test_a_rule_keeps_what_it_does_not_replace():
    usual = Order(method="reinhard", template="house", options={"a": 1}, format="tiff")
    assert usual.overridden("", {"template": "other"}) == usual.model_copy(update={"template": "other"})
    assert usual.overridden("", {"model": "ours"}) == Order(model="ours", format="tiff")


def test_the_client_manages_models_and_only_an_admin_changes_them(site, small, model):
    variant(model).save(site.slides / "a.model")
    with api_on_a_thread(site) as http, stainsvc.Client(home=site.home) as client:
        assert client.add_model("ours", site.slides / "a.model", "north", "south").reference == "ours@1"
        assert http.post("/models/ours/promote").json()["actor"] == "token:admin"
        assert client.add_scores("ours", "held-out", {"psnr": 23}).evaluations[0].scores == {"psnr": 23}
        assert [dict(labs) for labs in client.models()[0].current_for] == [PAIR._asdict()]
        job = client.submit(small, lab="north", target_lab="south")
        assert (job.kind, job.model, job.order["method"]) == ("slide", "ours@1", "texture")
        queued = records(site.home, "submit", small, "--model", site.slides / "a.model")
        assert client.job(queued[0]["id"]).model == "ours@1"
        with stainsvc.Client(token=new_token(site, "lis", "submit"), home=site.home) as lesser:
            lesser.export_model("ours", copy := io.BytesIO())
            assert copy.getvalue() == (site.slides / "a.model").read_bytes()
            for change in (
                lambda: lesser.add_model("ours", site.slides / "a.model"),
                lambda: lesser.add_scores("ours", "held-out", {"psnr": 99}),
                lambda: lesser.promote("ours"),
                lambda: lesser.rollback(*PAIR),
                lambda: lesser.retire_model("ours"),
                lambda: lesser.train("ours", "texture", site.slides, site.slides),
            ):
                with pytest.raises(AccessError):
                    change()
        assert client.rollback(*PAIR).model is None
        assert [each.action for each in client.promotions("north")] == ["promoted", "rolled_back"]
        assert client.retire_model("ours").retired_at
        with pytest.raises(NotFoundError):
            client.model("other")


def test_a_large_model_is_listed_and_streamed_in_little_memory(site, model):
    stored = shelve(site, "large", variant(model, weights={"many": np.ones(40_000_000, np.uint8)}))
    tracemalloc.start()
    try:
        with site.service.catalog.reading() as connection:
            assert (models.versions.where(connection), models.incomplete(connection)) == ([stored], [])
        assert sum(map(len, models.read_file(site.service.catalog, stored))) == stored.file_bytes > 40e6
        assert tracemalloc.get_traced_memory()[1] < 4 * models.PIECE_BYTES
    finally:
        tracemalloc.stop()


def test_damage_and_a_missing_plugin_are_noticed(site, model):
    def findings():
        return [(each["status"], each["message"]) for each in records(site.home, "doctor") if each["check"] == "models"]

    stored = shelve(site, "ours", variant(model))
    assert [status for status, _ in findings()] == ["ok"]
    for damage in (update(tables.model_pieces).values(content=bytes(stored.file_bytes)), delete(tables.model_pieces)):
        with site.service.catalog.writing() as connection:
            connection.execute(damage)
        with pytest.raises(InputError, match="ours@1: its file in the catalog is damaged"):
            models.load(site.service.catalog, stored)
    shelve(site, "foreign", variant(model, method="absent"))
    (lost, unusable) = findings()
    assert (lost[0], "ours@1 is lost" in lost[1]) == ("failed", True)
    assert (unusable[0], "no method 'absent'" in unusable[1]) == ("warning", True)


@embedded_only
def test_normalize_trace_backup_and_purge_know_a_model(site, labs, model):
    shelve(site, "ours", variant(model))
    (slide,) = labs[0].iterdir()
    job = finished(site, slide, model="ours")
    assert records(site.home, "trace", site.path(job.output))[0]["model"] == "ours@1"

    (site.folder / "restored").mkdir()
    command(site.home, "db", "backup", site.folder / "restored" / "catalog.db")
    said = command(site.folder / "restored", "normalize", slide, "-o", site.folder / "own", "--model", "ours").stderr
    assert "Model: ours@1" in said
    assert json.loads(next((site.folder / "own").glob("*.json")).read_bytes())["recipe"] == job.recipe
    with pytest.raises(UsageError, match=r"no such file.*no model 'other'"):
        command(site.home, "normalize", slide, "-o", site.folder / "own", "--model", "other")

    others = model.source.model_copy(update={"fingerprints": ("0" * 32,)})
    shelve(site, "unrelated", variant(model, source=others, target=others))
    assert purge(site.service, job.slide_id, "test").models == ["ours@1"]


@embedded_only
def test_scores_that_could_not_be_stored_are_refused_before_any_slide_is_read(site, model):
    model.save(file := site.folder / "lab.model")
    evaluate = ("evaluate", "--source", site.folder / "absent", "--model", file, "--store-as")
    with pytest.raises(UsageError, match=r"scores of .*lab\.model.*model add"):
        command(site.home, *evaluate, "trial")
    command(site.home, "model", "add", "ours", file)
    with pytest.raises(UsageError, match="dataset"):
        command(site.home, *evaluate, "")
