"""Finding normalizers and augmenters through entry points. Each is imported only when asked for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract
from typing import Any, NamedTuple, cast

from stainsvc.base.errors import PluginError, UsageError, describe
from stainsvc.base.records import Record
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.normalizer import Method, ModelNormalizer, Normalizer
from stainsvc.methods.presets import with_preset


class Kind(NamedTuple):
    noun: str
    group: str
    bases: tuple[type[Record], ...]
    contract: str


METHODS = Kind("method", "stainsvc.normalizers", (Normalizer, ModelNormalizer), "a Normalizer with a fit method")
AUGMENTERS = Kind("augmenter", "stainsvc.augmenters", (Augmenter,), "an Augmenter with a draw method")


@dataclass(frozen=True)
class Plugin:
    name: str
    package: str
    """Name and version."""
    loaded: type[Record] | None
    problem: str | None
    """Why nothing is `loaded`."""
    kind: Kind = METHODS

    @property
    def normalizer(self) -> type[Method] | None:
        return self.loaded if self.loaded and issubclass(self.loaded, Method) else None

    def details(self) -> dict[str, Any]:
        """As JSON, with a schema for each option. The presets of a method are those of its training."""
        schema = self.loaded.model_json_schema() if self.loaded else {}
        trained = self.loaded if self.loaded and issubclass(self.loaded, ModelNormalizer) else None
        trainer = trained.trainer if trained else None
        return {
            "name": self.name,
            "package": self.package,
            "summary": schema.get("description", "").partition("\n")[0],
            "options": schema.get("properties", {}),
            "error": self.problem,
            "kind": self.kind.noun,
            "needs_model": trained is not None,
            "training_options": trainer.model_json_schema()["properties"] if trainer else None,
            "presets": {name: dict(values) for name, values in getattr(trainer or self.loaded, "presets", {}).items()},
        }


def list_plugins(kind: Kind = METHODS) -> list[Plugin]:
    """All that are installed, by name, broken ones included."""
    return [_load(kind, entry) for entry in _entries(kind)]


def make_normalizer(name: str, options: Mapping[str, Any] | None = None) -> Method:
    """The named method. Option values may be text, as typed on a command line."""
    return find_method(name).from_user(f"Method '{name}'", dict(options or {}))


def make_augmenter(name: str, preset: str | None, options: Mapping[str, Any], *, read_files: bool = True) -> Augmenter:
    """The named augmenter. `options` override the preset's, and may name files only with `read_files`."""
    found, subject = find_augmenter(name), f"Augmenter '{name}'"
    values = with_preset(subject, found.presets, preset, options)
    return found.from_user(subject, found.read_files(values) if read_files else values)


def split_options(kind: Kind, text: str) -> tuple[str, dict[str, str]]:
    """A plugin's name and options, from NAME or NAME:KEY=VALUE,KEY=VALUE. A value may hold commas of its own."""
    name, _, rest = text.partition(":")
    assignments = [each.partition("=") for each in re.split(r",(?=[\w -]+=)", rest) if rest]
    if not name or not all(equals for _, equals, _ in assignments):
        raise UsageError(f"{kind.noun.capitalize()} '{text}': expected NAME or NAME:KEY=VALUE,KEY=VALUE.")
    return name, {key.strip().replace("-", "_"): value.strip() for key, _, value in assignments}


def find_method(name: str) -> type[Method]:
    return cast(type[Method], _find(METHODS, name))


def find_augmenter(name: str) -> type[Augmenter]:
    return cast(type[Augmenter], _find(AUGMENTERS, name))


def _find(kind: Kind, name: str) -> type[Record]:
    plugins = [_load(kind, entry) for entry in _entries(kind) if entry.name == name]
    if not plugins:
        known = ", ".join(entry.name for entry in _entries(kind))
        raise UsageError(f"There is no {kind.noun} '{name}'. Choose from: {known}.")
    working = [plugin.loaded for plugin in plugins if plugin.loaded]
    if not working:
        first = plugins[0]
        raise PluginError(f"{kind.noun.capitalize()} '{name}' did not load ({first.problem}). Repair {first.package}.")
    if len(working) > 1:
        packages = " and ".join(plugin.package for plugin in plugins)
        raise PluginError(f"Both {packages} provide the {kind.noun} '{name}'. Uninstall one of them.")
    return working[0]


@cache
def _entries(kind: Kind) -> list[EntryPoint]:
    return sorted(entry_points(group=kind.group), key=lambda entry: entry.name)


def _load(kind: Kind, entry: EntryPoint) -> Plugin:
    package = _package_of(entry)
    try:
        loaded = entry.load()
        if not (isinstance(loaded, type) and issubclass(loaded, kind.bases)) or isabstract(loaded):
            raise TypeError(f"{entry.value} is not {kind.contract}")
        loaded.model_rebuild()  # fails on an option whose type cannot be validated
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a plugin's import can do anything
        return Plugin(entry.name, package, None, describe(error), kind)
    return Plugin(entry.name, package, loaded, None, kind)


@cache  # reading a package's metadata takes longer than fitting a patch
def _package_of(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module
