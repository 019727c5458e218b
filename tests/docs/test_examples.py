"""Each page's examples run, in order, in a folder that its module in `pages/` has prepared."""

from importlib import import_module
from importlib.util import find_spec

import pytest

from tests.docs.desk import Desk
from tests.docs.markdown import PAGES, Block, blocks


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    name = f"tests.docs.pages.{page.stem.lower().replace('-', '_')}"
    setup = vars(import_module(name)) if find_spec(name) else {}
    with Desk(tmp_path, monkeypatch) as desk:
        if "prepare" in setup:
            setup["prepare"](desk)
        desk.follow(page.name, blocks(page))
        if "check" in setup:
            setup["check"](desk)


@pytest.mark.parametrize(
    ("language", "text", "is_exempt", "problem"),
    [
        ("console", "sudo /opt/bin/stainsvc doctor --confg x", True, "No such option"),
        ("console", "$ stainsvc jobs shw 12", True, "No such command"),
        ("console", "stainsvc inspect absent.svs", False, "no such file"),
        ("console", "make test", False, "Exempt this"),
        ("toml", "wokers = 2", False, "not a setting"),
        ("bash", "stainsvc demo", False, "A block is"),
    ],
)
def test_a_wrong_example_is_noticed(language, text, is_exempt, problem, tmp_path, monkeypatch):
    with Desk(tmp_path, monkeypatch) as desk, pytest.raises(Exception, match=problem):
        desk.follow("page.md", [Block(language, text, 1, is_exempt)])
