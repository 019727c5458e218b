"""Finding normalizers through entry points. Each is imported only when asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract
from typing import Any

from stainsvc.base.errors import PluginError, UsageError, describe
from stainsvc.methods.normalizer import Method, ModelNormalizer, Normalizer

GROUP = "stainsvc.normalizers"


@dataclass(frozen=True)
class Plugin:
    name: str
    package: str
    """Name and version."""
    normalizer: type[Method] | None
    problem: str | None
    """Why there is no `normalizer`."""

    def facts(self) -> dict[str, Any]:
        """As JSON, with a schema for each option."""
        schema = self.normalizer.model_json_schema() if self.normalizer else {}
        summary, options = schema.get("description", "").partition("\n")[0], schema.get("properties", {})
        return {
            "name": self.name,
            "package": self.package,
            "summary": summary,
            "options": options,
            "error": self.problem,
        }


def list_plugins() -> list[Plugin]:
    """All that are installed, by name, broken ones included."""
    return [_load(entry) for entry in _entries()]


def make_normalizer(name: str, options: Mapping[str, Any] | None = None) -> Method:
    """The named method. Option values may be text, as typed on a command line."""
    return find_method(name).from_user(f"Method '{name}'", dict(options or {}))


def find_method(name: str) -> type[Method]:
    entries = [entry for entry in _entries() if entry.name == name]
    if not entries:
        known = ", ".join(entry.name for entry in _entries())
        raise UsageError(f"There is no method '{name}'. Choose from: {known}.")
    plugins = [_load(entry) for entry in entries]
    working = [plugin.normalizer for plugin in plugins if plugin.normalizer]
    if not working:
        raise PluginError(f"Method '{name}' did not load ({plugins[0].problem}). Repair {plugins[0].package}.")
    if len(working) > 1:
        packages = " and ".join(plugin.package for plugin in plugins)
        raise PluginError(f"Both {packages} provide a method '{name}'. Uninstall one of them.")
    return working[0]


@cache
def _entries() -> list[EntryPoint]:
    return sorted(entry_points(group=GROUP), key=lambda entry: entry.name)


def _load(entry: EntryPoint) -> Plugin:
    package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module
    try:
        loaded = entry.load()
        if not (isinstance(loaded, type) and issubclass(loaded, Normalizer | ModelNormalizer)) or isabstract(loaded):
            raise TypeError(f"{entry.value} is not a Normalizer with a fit method")
        loaded.model_rebuild()  # fails on an option whose type cannot be validated
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a plugin's import can do anything
        return Plugin(entry.name, package, None, describe(error))
    return Plugin(entry.name, package, loaded, None)
