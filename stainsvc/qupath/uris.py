"""The URIs in a project, which are a desktop's, and the maps between them and this machine's paths."""

import ntpath
import posixpath
import re
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Annotated, Self
from urllib.parse import quote, unquote

from pydantic import AfterValidator, model_validator

from stainsvc.base.errors import UsageError
from stainsvc.base.records import Record
from stainsvc.base.typed_paths import TypedPath, checked_path_text

_FILE_URI = re.compile(r"file:(?://(?:localhost)?(?=/))?(/.*)", re.IGNORECASE | re.DOTALL)
_DRIVE = re.compile(r"/{0,2}([A-Za-z]:)(?:/|$)(.*)", re.DOTALL)


def path_in(uri: str) -> PurePath | None:
    """As the desktop that wrote it sees it. None unless it names a file."""
    match = _FILE_URI.fullmatch(uri)
    return _desktop_path(unquote(match[1])) if match else None


def uri_of(path: PurePath) -> str:
    """In Java's form. One character left raw would keep the whole project from opening."""
    text = quote(path.as_posix(), safe="/:", errors="surrogateescape")
    return "file:" + ("//" if text.startswith("//") else "" if text.startswith("/") else "/") + text


def is_windows(path: PurePath) -> bool:
    return isinstance(path, PureWindowsPath)


def _desktop_path(text: str) -> PurePath:
    """Of an absolute path with forward slashes."""
    if drive := _DRIVE.fullmatch(text):
        return PureWindowsPath(ntpath.normpath(f"{drive[1]}/{drive[2]}"))
    if text.startswith("//"):
        return PureWindowsPath(ntpath.normpath("//" + text.lstrip("/")))
    return PurePosixPath(posixpath.normpath(text))


def _desktop_folder(text: str) -> PurePath:
    slashed = checked_path_text(text).replace("\\", "/")
    folder = _desktop_path(slashed) if slashed.startswith("/") or _DRIVE.fullmatch(slashed) else path_in(text)
    if folder is None or not folder.is_absolute():
        raise ValueError(r"the desktop's folder must be absolute, as Z:\slides, \\host\share or /Volumes/slides")
    return folder


def _absolute(folder: Path) -> Path:
    if not folder.is_absolute():
        raise ValueError("this machine's folder must be absolute")
    return folder


class PathMap(Record):
    """One folder, as desktops and as this machine name it. Written as DESKTOP=HERE."""

    desktop: Annotated[str, AfterValidator(lambda text: uri_of(_desktop_folder(text)))]
    here: Annotated[TypedPath, AfterValidator(_absolute)]

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        desktop, equals, here = value.partition("=")
        if not equals:
            raise ValueError("expected DESKTOP=HERE")
        return {"desktop": desktop.strip(), "here": here.strip()}

    @classmethod
    def parse(cls, text: str) -> Self:
        """From a command line, where this machine's folder may be relative. Raises UsageError."""
        desktop, _, here = (part.strip() for part in text.partition("="))
        if not here:
            raise UsageError(rf"--map {text}: expected DESKTOP=HERE, such as Z:\slides=/mnt/slides.")
        return cls.from_user("--map", {"desktop": desktop, "here": here if here[0] == "~" else Path(here).absolute()})

    @property
    def desktop_folder(self) -> PurePath:
        return _desktop_folder(self.desktop)
