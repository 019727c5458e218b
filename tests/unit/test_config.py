import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import make_url

from stainsvc.base.errors import OutsideRootsError, UsageError
from stainsvc.service.config import Config, load_config
from stainsvc.service.orders import Order
from stainsvc.service.storage import Storage


def configured(folder, text, **flags):
    (folder / "stainsvc.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_config(home=folder, **flags)


def test_flags_outweigh_variables_which_outweigh_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("STAINSVC_PORT", "2")
    monkeypatch.setenv("STAINSVC_WORKERS", "2")
    monkeypatch.setenv("STAINSVC_ROOTS", os.pathsep.join([f"a={tmp_path / 'x'}", str(tmp_path / "y")]))
    config = configured(tmp_path, "port = 1\nworkers = 1\nthreads = 1", port=3, threads=None)
    assert (config.port, config.workers, config.threads) == (3, 2, 1)
    assert [(root.name, root.path.name) for root in config.roots] == [("a", "x"), (None, "y")]


def test_paths_in_the_file_count_from_its_folder_even_as_notepad_saves_it(tmp_path):
    config = configured(tmp_path, "\ufeff[[watch]]\r\npath = 'in'\r\ntemplate = 'lab.template'\r\n")
    assert (config.watch[0].path, config.watch[0].template) == (tmp_path / "in", str(tmp_path / "lab.template"))


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("prot = 80", "'prot' is not a setting. Did you mean 'port'?"),
        ("[[watch]]\npath = 'a'\n[[watch.rules]]\nstian = 'H&E'", "'watch.1.rules.1.stian' .* 'stain'"),
        ("port = 'eighty'", "port: .*integer"),
        ('output = "C:\\slides"', "line 1.*single quotes"),
        (r'output = "D:\temp\new"', "output: .*control character.*single quotes"),
        (r"""path_maps = ["S:/a\tissue=/srv"]""", "desktop: .*control character"),
        pytest.param(
            "home = '~nobody-at-all/a'",
            "home: .*home folder is not known",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Windows guesses any user's folder"),
        ),
        ("[[watch]]\npath = 'a'\nport = 80", r"'port' is not a setting of \[\[watch]]. Move it above"),
        ("gpus = 2", "gpus: .*a list"),
        ("port = " + "9" * 5000, "not valid TOML"),
        ("port = 1".encode("utf-16"), "UTF-8"),
        ("[[webhooks]]\nurl = 'https://lis.example'\nsecret = 'hunter2'", "secret: (?!.*hunter2)"),
    ],
    ids=lambda value: f"{value!a:.30}",
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, told):
    with pytest.raises(UsageError, match=f"stainsvc.toml: .*{told}"):
        configured(tmp_path, text)


def test_one_thing_serves_for_a_list_of_one(tmp_path):
    config = configured(tmp_path, "roots = 'a'\n[watch]\npath = 'in'\n[watch.rules]\nname = 'x*'\nregions = 'drawn'")
    assert [root.path for root in config.roots] == [tmp_path / "a"]
    assert [(rule.name, rule.regions) for rule in config.watch[0].rules] == [("x*", str(tmp_path / "drawn"))]


def test_variables_as_they_are_typed(tmp_path, monkeypatch):
    monkeypatch.setenv("STAINSVC_PATH_MAPS", os.pathsep.join([rf"S:\slides={tmp_path}", f"N:={tmp_path}"]))
    monkeypatch.setenv("STAINSVC_WATCH", str(tmp_path / "a.qpproj"))
    monkeypatch.setenv("STAINSVC_LOG_LEVEL", "DEBUG")
    config = load_config(home=tmp_path)
    assert [(each.desktop, each.here) for each in config.path_maps] == [
        ("file:/S:/slides", tmp_path),
        ("file:/N:/", tmp_path),
    ]
    assert (config.watch, config.projects[0].path, config.log_level) == ((), tmp_path / "a.qpproj", "debug")


def test_any_home_holds_its_own_catalog(tmp_path):
    home = tmp_path / "a?b%41 é"
    assert Path(make_url(Config(home=home).catalog_url).database) == home / "catalog.db"


def test_a_mistyped_variable_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("STAINSVC_DATABSE_URL", "x")
    with pytest.raises(UsageError, match="STAINSVC_DATABASE_URL"):
        load_config(home=tmp_path)


def test_the_manual_explains_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "service.md").read_text(encoding="utf-8")
    assert set(Config.model_fields) <= set(re.findall(r"`(\w+)`", manual))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("storage").resolve()
    for name in ("root/sub", "root-2", "secret"):
        (folder / name).mkdir(parents=True)
    if sys.platform != "win32":
        (folder / "root/link").symlink_to(folder / "secret")
    return folder


@given(
    st.lists(st.sampled_from(["..", ".", "sub", "link", "root", "root-2", "secret", "out", "a.svs", "\0"]), max_size=6)
)
def test_no_spelling_of_a_path_leaves_the_roots(base, steps):
    storage = Storage(Config(roots=[base / "root"], output=base / "out"), {})
    for start in (base / "root", Path("root")):
        try:
            found = storage.path_of(storage.locate_source(start.joinpath(*steps)))
        except OutsideRootsError:
            assert "\0" in steps or not (base / "root").joinpath(*steps).resolve().is_relative_to(base / "root")
        else:
            assert found.resolve().is_relative_to(base / "root")


@pytest.mark.parametrize("text", ["output = ''", "roots = ['']", "roots = ['slides=']"])
def test_an_empty_path_is_refused(tmp_path, text):
    with pytest.raises(UsageError, match="cannot be empty"):
        configured(tmp_path, text)


def test_a_folder_never_takes_the_name_of_another_that_had_jobs(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    before = Storage(Config(watch=[old / "in"], output=old / "out"), {})
    places = [before.locate_source(old / "in" / "a.svs"), before.locate(old / "out" / "a.tif")]
    after = Storage(Config(watch=[new / "in"], output=new / "out"), before.configured)
    assert list(map(after.path_of, places)) == [old / "in" / "a.svs", old / "out" / "a.tif"]
    assert after.path_of(after.locate_source(new / "in" / "a.svs")) == new / "in" / "a.svs"
    with pytest.raises(OutsideRootsError):
        after.locate_source(old / "in" / "a.svs")
    moved = Storage(Config(roots=[f"in={new / 'in'}"], output=new / "out"), before.configured)
    assert moved.path_of(places[0]) == new / "in" / "a.svs"


def test_slides_keep_their_places_when_folders_are_reordered_or_put_under_a_root(tmp_path):
    folders = [tmp_path / "a" / "in", tmp_path / "b" / "in"]
    before = Storage(Config(watch=folders, output=tmp_path / "out"), {})
    after = Storage(Config(roots=[tmp_path], watch=folders[::-1], output=tmp_path / "out"), before.configured)
    assert list(map(after.locate_source, folders)) == list(map(before.locate_source, folders))
    assert after.locate(tmp_path / "out") == before.locate(tmp_path / "out")


def test_a_rule_adds_to_its_folders_format_or_replaces_it(tmp_path):
    rules = "[{name = 'a', quality = 70}, {name = 'b', format = 'zarr'}, {name = 'c', lossless = true}]"
    (folder,) = configured(tmp_path, f"[[watch]]\npath = 'in'\nformat = 'tiff'\nquality = 90\nrules = {rules}").watch
    own = [rule.model_dump(exclude_unset=True, exclude={"name"}) for rule in folder.rules]
    orders = [Order(format="tiff", quality=90).overridden("", each) for each in own]
    assert orders == [Order(format="tiff", quality=70), Order(format="zarr"), Order(format="tiff", lossless=True)]
    assert Order(format="tiff", lossless=True).overridden("", own[0]) == orders[0]
    with pytest.raises(UsageError, match="needs format tiff"):
        Order().overridden("", own[0])


@pytest.mark.skipif(sys.platform != "linux", reason="a link stands in for a disk that ignores case")
def test_a_root_may_be_typed_in_another_case_only_where_that_is_the_same_folder(tmp_path, monkeypatch):
    for name in ("slides", "Slides"):
        (tmp_path / name).mkdir()
    (tmp_path / "SLIDES").symlink_to("slides")
    monkeypatch.setattr(os.path, "realpath", os.fspath)  # on macOS it keeps the case that was typed
    storage = Storage(Config(roots=[tmp_path / "slides"], output=tmp_path / "out"), {})
    assert storage.locate_source(tmp_path / "SLIDES" / "a.svs") == ("slides", "a.svs")
    for other in ("Slides", "sLIDES"):
        with pytest.raises(OutsideRootsError):
            storage.locate_source(tmp_path / other / "a.svs")
