"""Where one page's examples run. Its module in `pages/` has `prepare(desk)`, and may have `check(desk)`."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType

import psutil
from PIL import Image
from typer.main import get_command
from typer.testing import CliRunner

from stainsvc.cli.app import app
from stainsvc.methods import registry
from stainsvc.service.config import load_config
from stainsvc.slides.synthetic import write_slide
from tests.command import command_line
from tests.docs.markdown import commands
from tests.labs import section
from tests.scans import LAB_A, scan
from tests.service.servers import free_port, wait_for
from tests.service.site import kill_tree


class Desk(ExitStack):
    """The current folder, which is also the user's home, and stands in for /srv, /data and /mnt."""

    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.folder, self.monkeypatch = folder, monkeypatch
        self.module = ModuleType("doc_examples")
        self.names = vars(self.module)
        """The globals that the Python blocks share."""
        self.printed, self.json, self.settings = [], [], []
        """Each command's output, and the JSON and settings blocks as they were read."""
        port = free_port()
        self._replacements = {"127.0.0.1:8000": f"127.0.0.1:{port}"}
        self._skipped, self._hooks, self._unmet = [], {}, set()
        for name in [name for name in os.environ if name.startswith("STAINSVC_")]:
            monkeypatch.delenv(name)
        for name, value in {"HOME": folder, "USERPROFILE": folder, "STAINSVC_PORT": port}.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setitem(sys.modules, self.module.__name__, self.module)
        monkeypatch.chdir(folder)

    def slides(self, *names, lab=LAB_A, seed=0, side=320):
        """Write slides, or plain images if named .png. Each shows the next section, from `seed` on."""
        for number, name in enumerate(names, seed):
            path, rgb = self.folder / name.lstrip("/"), scan(section(number, side), lab)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".png":
                Image.fromarray(rgb).save(path, compress_level=1)
            else:
                write_slide(path, rgb)

    def replace(self, old, new):
        """Change the examples' text, to make one smaller."""
        self._replacements[old] = new
        self._unmet.add(old)

    def skip(self, text, reason):
        """Only parse the commands that hold `text`, where the rest of their block can run."""
        assert reason
        self._skipped.append(text)
        self._unmet.add(text)

    def before(self, text, action):
        """Call `action` before the first command or Python block that holds `text`."""
        self._hooks[text] = action
        self._unmet.add(text)

    def install(self, group, name, target):
        """Declare an entry point. Its module, in `module:Class`, is the page's Python blocks."""
        metadata = self.folder / "site-packages" / f"example_{name}-1.0.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: example_{name}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
        self.monkeypatch.setitem(sys.modules, target.partition(":")[0], self.module)
        self.monkeypatch.syspath_prepend(metadata.parent)
        registry._entries.cache_clear()
        self.callback(registry._entries.cache_clear)

    def follow(self, page, blocks):
        for block in blocks:
            try:
                self._follow(block)
            except Exception as error:
                error.add_note(f"In the example at {page}:{block.line}")
                raise
        assert not self._unmet, "No example holds these any longer."

    def run(self, line):
        """One command, which must succeed. `stainsvc serve` is left running. Returns the output."""
        words = _words(line := self._adapted(line))
        if words[0] == "export":
            for word in words[1:]:
                self.monkeypatch.setenv(*word.split("=", 1))
            return ""
        if words[0] == "curl":
            return subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout
        assert words[0] == "stainsvc", f"Only stainsvc, curl and export are run. Exempt this: {line}"
        if words[1] == "serve":
            return self._serve(words[1:])
        arguments, target = _without_redirection(words[1:])
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
        if target:
            Path(target).write_bytes(result.stdout_bytes)
        return result.output

    def _follow(self, block):
        if block.language == "console":
            for line in commands(block.text):
                self._reach(line)
                if block.is_exempt or any(text in line for text in self._skipped):
                    _parse(line)
                else:
                    self.printed.append(self.run(line))
        elif block.language == "python":
            self._reach(block.text)
            code = compile(self._adapted(block.text), f"<example at line {block.line}>", "exec")
            if not block.is_exempt:
                exec(code, self.names)
        elif block.language == "toml":
            self._read_toml(block.text)
        elif block.language == "json":
            self.json.append(json.loads(block.text))
        else:
            assert block.language == "text", "A block is console, python, toml, json or text."

    def _reach(self, example):
        for text in [text for text in self._unmet if text in example]:
            self._unmet.remove(text)
            if text in self._hooks:
                self._hooks[text]()

    def _adapted(self, text):
        for old, new in self._replacements.items():
            text = text.replace(old, new)
        return re.sub(r"(?<![\w/.])/(srv|data|mnt)/", lambda match: self.folder.as_posix() + match[0], text)

    def _read_toml(self, text):
        if project := tomllib.loads(text).get("project"):
            for group, entries in project["entry-points"].items():
                for name, target in entries.items():
                    self.install(group, name, target)
                    assert target.partition(":")[2] in self.names
        else:
            (self.folder / "example.toml").write_text(text, encoding="utf-8")
            self.settings.append(load_config(self.folder / "example.toml"))

    def _serve(self, arguments):
        log = self.folder / "serve.log"
        with log.open("wb") as file:
            server = psutil.Popen(command_line(*arguments), stdout=file, stderr=file, stdin=subprocess.DEVNULL)
        self.callback(kill_tree, server)
        wait_for(lambda: server.poll() is not None or "The token is in" in log.read_text())
        assert server.poll() is None, log.read_text()
        return log.read_text()


def _words(line):
    """As a shell splits it. An `[--option]` in brackets is given."""
    return shlex.split(os.path.expandvars(re.sub(r"\[(--[^]]*)\]", r"\1", line)), comments=True)


def _without_redirection(words):
    return (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)


def _parse(line):
    """Raises if the line calls stainsvc with a command or an option that it lacks."""
    if not (call := re.search(r"(?:^|bin/)stainsvc (.*)", line)):
        return
    command, (arguments, _) = get_command(app), _without_redirection(_words(call[1]))
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command = command.commands[arguments.pop(0)]
    assert not hasattr(command, "commands") or not arguments or arguments[0].startswith("-"), f"No such command: {line}"
    command.make_context("stainsvc", arguments).close()
