"""The command line reads as one program."""

from collections import defaultdict

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from stainsvc.cli.app import app
from stainsvc.pipeline.job import Settings


def commands(command, *words):
    yield words, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, *words, name)


COMMANDS = dict(commands(get_command(app)))
PARAMETERS = [(words, each) for words, command in COMMANDS.items() for each in command.params if not each.hidden]


@pytest.mark.parametrize("words", [words for words, command in COMMANDS.items() if hasattr(command, "commands")])
def test_a_list_of_commands_has_each_with_its_whole_summary(words):
    page = " ".join(CliRunner().invoke(app, [*words, "--help"]).output.split())
    for name, command in COMMANDS[words].commands.items():
        assert f"{name} {' '.join(command.help.split()).partition('. ')[0].rstrip('.')}." in page


def test_every_option_and_argument_is_explained():
    assert [(words, each.name) for words, each in PARAMETERS if not each.help] == []


def test_an_option_has_one_long_name_and_one_kind_of_value_everywhere():
    names, values = defaultdict(set), defaultdict(set)
    for _, option in PARAMETERS:
        for spelling in filter(lambda spelling: spelling.startswith("-"), option.opts):
            names[spelling] |= {name for name in option.opts if name.startswith("--")}
            values[spelling].add((option.metavar or "").partition("[:")[0])
    del values["-o"], values["--output"]  # a file or a folder
    assert {spelling: found for spelling, found in [*names.items(), *values.items()] if len(found) > 1} == {}


def test_the_python_settings_are_options_of_normalize():
    options = {name for each in COMMANDS["normalize",].params for name in each.opts}
    assert {name for name in Settings.model_fields if f"--{name.replace('_', '-')}" not in options} <= {"framing"}


def test_an_output_that_is_named_like_a_slide_is_refused(tmp_path, slide):
    result = CliRunner().invoke(app, ["normalize", str(slide), "-o", str(tmp_path / "result.tif")])
    assert "expected a folder" in str(result.exception)
    assert not (tmp_path / "result.tif").exists()
