"""The service's settings, from flags, `STAINSVC_*` variables and one TOML file, in that order of weight."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from stainsvc.base.errors import UsageError, describe, one_line
from stainsvc.base.records import Record
from stainsvc.base.typed_paths import TypedPath, typed_path
from stainsvc.qupath.project import SUFFIX as PROJECT_SUFFIX
from stainsvc.qupath.uris import PathMap
from stainsvc.service.home import default_home
from stainsvc.service.orders import Label, Order, Priority, StainName

FILE_NAME = "stainsvc.toml"
_PREFIX = "STAINSVC_"
_MAX_FILE_BYTES = 1_000_000
_ITEM = re.compile(rf"(?:[A-Za-z]:(?=[\\/=]))?[^{os.pathsep}]+")  # a path map may start with a drive, on any system


def _absolute(path: Path, info: ValidationInfo) -> Path:
    """A relative path in the file counts from the file's folder."""
    return Path(os.path.abspath(Path(info.context or ".", path)))  # noqa: PTH100 - links are kept


def _absolute_text(given: str, info: ValidationInfo) -> str:
    return str(_absolute(typed_path(given), info))


def _absolute_if_file(given: str, info: ValidationInfo) -> str:
    return _absolute_text(given, info) if re.search(r"[./\\:]", given) else given


def _project_file(path: Path) -> Path:
    """By name alone, since its share may not be mounted yet."""
    return path if path.suffix == PROJECT_SUFFIX else path / f"project{PROJECT_SUFFIX}"


def _listed(value: object) -> object:
    """Text lists things as PATH does, or in JSON. A lone table, as from [watch] for [[watch]], is a list of one."""
    if isinstance(value, str):
        value = json.loads(value) if value.lstrip().startswith(("[", "{")) else _ITEM.findall(value)
    return [value] if isinstance(value, dict) else value


Folder = Annotated[TypedPath, AfterValidator(_absolute)]
_LogLevel = Literal["debug", "info", "warning", "error"]
_PathText = Annotated[str, AfterValidator(_absolute_text)]
_NameOrFile = Annotated[str, AfterValidator(_absolute_if_file)]


class Root(Record):
    """A folder that slides may be submitted from. Written as PATH or NAME=PATH."""

    name: Label | None = None
    path: Folder

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if not isinstance(value, str | Path):
            return value
        name, equals, path = str(value).partition("=")
        return {"name": name, "path": path} if equals and name.replace("-", "_").isidentifier() else {"path": value}


class Rule(Order):
    """For the slides of a watched folder that match. What it leaves unset is as for the folder."""

    name: str | None = Field(None, description="A pattern with * and ?, for the path in the folder, ignoring case.")
    stain: StainName | None = None
    skip: bool = False
    output: Folder | None = None
    template: _NameOrFile | None = None
    model: _NameOrFile | None = None
    regions: _PathText | None = None

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if self.name is None and self.stain is None:
            raise ValueError("a rule needs a name or a stain to match")
        return self

    @model_validator(mode="after")
    def _quality_applies(self) -> Self:
        """The format may be the folder's, so this is checked once the two are joined."""
        return self


class _Watched(Order):
    """Written as a table, or as just its path."""

    path: Folder
    name: Label | None = None
    lab: Label | None = None
    scanner: Label | None = None
    priority: Priority = 0
    template: _NameOrFile | None = None
    model: _NameOrFile | None = None
    regions: _PathText | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str | Path) else value


class WatchedFolder(_Watched):
    output: Folder | None = None
    rules: Annotated[tuple[Rule, ...], BeforeValidator(_listed)] = ()


class WatchedProject(_Watched):
    path: Annotated[Folder, AfterValidator(_project_file)]
    metadata: dict[str, str] = Field(default_factory=dict, description="Only the images that have all of this.")


class Webhook(Record):
    url: HttpUrl
    secret: SecretStr = Field(min_length=16)


class Config(Record):
    """docs/service.md explains each."""

    home: Folder = Field(default_factory=default_home)
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    roots: Annotated[tuple[Root, ...], BeforeValidator(_listed)] = ()
    watch: Annotated[tuple[WatchedFolder, ...], BeforeValidator(_listed)] = ()
    projects: Annotated[tuple[WatchedProject, ...], BeforeValidator(_listed)] = ()
    path_maps: Annotated[tuple[PathMap, ...], BeforeValidator(_listed)] = ()
    output: Folder | None = None
    webhooks: Annotated[tuple[Webhook, ...], BeforeValidator(_listed)] = ()
    retention_days: float | None = Field(None, gt=0, le=100_000)
    workers: int = Field(1, ge=0, le=1024)
    gpus: Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(_listed)] = ()
    threads: int | None = Field(None, ge=1, le=1024)
    part_megapixels: int = Field(500, ge=1)
    lease_seconds: float = Field(15, ge=2, le=3600)
    stall_seconds: float = Field(900, ge=2)
    scan_seconds: float = Field(2, ge=0.05)
    settle_seconds: float = Field(4, ge=0)
    give_up_seconds: float = Field(600, ge=0)
    log_level: Annotated[_LogLevel, BeforeValidator(lambda level: str(level).lower())] = "info"
    url: str | None = None
    token: SecretStr | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_watched_projects(cls, given: object) -> object:
        """A project's file among the watched folders, as from `--watch`, is a watched project."""
        if not (isinstance(given, dict) and isinstance(watched := _listed(given.get("watch")), list)):
            return given
        files = [each for each in watched if isinstance(each, str | Path) and str(each).endswith(PROJECT_SUFFIX)]
        folders = [each for each in watched if each not in files]
        projects = _listed(given.get("projects", []))
        if not (files and isinstance(projects, list | tuple)):
            return given
        return given | {"watch": folders, "projects": [*projects, *files]}

    @property
    def catalog_url(self) -> str:
        return self.database_url or "sqlite:///" + quote((self.home / "catalog.db").as_posix(), safe="/:")

    @property
    def output_folder(self) -> Path:
        return self.output or self.home / "output"


def load_config(file: Path | None = None, **flags: object) -> Config:
    """Raises UsageError, naming the setting and where it came from. A flag of None was not given."""
    given = _validated("The command line", {name: value for name, value in flags.items() if value is not None})
    given = _from_environment() | given
    named = file or os.environ.get(f"{_PREFIX}CONFIG")
    path = Path(named) if named else Config(**given).home / FILE_NAME
    return Config(**(_from_file(path) if named or path.exists() else {}) | given)


def _from_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for variable, value in os.environ.items():
        name = variable.removeprefix(_PREFIX).lower()
        if not variable.startswith(_PREFIX) or not value:
            continue
        if name in Config.model_fields:
            values |= _validated(variable, {name: value})
        elif name != "config" and (close := difflib.get_close_matches(name, [*Config.model_fields, "config"], 1, 0.7)):
            raise UsageError(f"{variable} is not a setting. Did you mean {_PREFIX}{close[0].upper()}?")
    return values


def _from_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the settings ({describe(error)}). Check the path.") from None
    if len(content) > _MAX_FILE_BYTES:
        raise UsageError(f"{path}: a settings file may have {_MAX_FILE_BYTES:,} bytes at most. Check the path.")
    try:
        values = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path}: is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        remedy = "Write each line as key = value, with text and Windows paths in single quotes."
        raise UsageError(f"{path}: is not valid TOML ({one_line(error)}). {remedy}") from None
    return _validated(str(path), values, path.absolute().parent)


def _validated(origin: str, values: Mapping[str, object], base: Path | None = None) -> dict[str, Any]:
    try:
        config = Config.model_validate(values, context=base)
    except ValidationError as error:
        raise UsageError(f"{origin}: {one_line(_explained(error))}") from None
    return {name: getattr(config, name) for name in config.model_fields_set}


def _explained(error: ValidationError) -> str:
    """Without the value, which may be a secret."""
    problem = next((each for each in error.errors() if each["type"] == "extra_forbidden"), error.errors()[0])
    place = ".".join(str(step + 1) if isinstance(step, int) else step for step in problem["loc"])
    if problem["type"] != "extra_forbidden":
        cause = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list, in [ ]")
        return f"{place}: {cause}." if place else f"{cause}."
    key = str(problem["loc"][-1])
    if key in Config.model_fields:  # TOML gives whatever follows a heading to its table
        return f"'{key}' is not a setting of [[{problem['loc'][0]}]]. Move it above the file's first heading."
    known = {name for model in (Config, WatchedFolder, WatchedProject, Rule, Webhook) for name in model.model_fields}
    close = difflib.get_close_matches(key.lower(), known - {key}, 1)
    return f"'{place}' is not a setting." + (f" Did you mean '{close[0]}'?" if close else "")
