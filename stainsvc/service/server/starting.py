"""What the server puts in place before it answers."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from stainsvc.base.choices import Role
from stainsvc.base.errors import ConflictError
from stainsvc.base.files import cannot_write, write_atomically
from stainsvc.base.logs import log
from stainsvc.catalog import sign_ins, tokens
from stainsvc.service.config import Config
from stainsvc.service.context import Service
from stainsvc.service.home import ADDRESS_FILE, TOKEN_FILE
from stainsvc.service.storage import has_live_parent, output_folders

_FIRST_TOKEN = "admin"


def make_folders(config: Config) -> None:
    """The home, the catalog and the output folders, but none that could hide a share which is not mounted."""
    _make_folder(config.home, 0o700)
    with Service(config, create=True) as service:
        known = service.storage.registered.values()
    for folder in output_folders(config):
        if not any(map(folder.is_relative_to, known)) or has_live_parent(folder):
            _make_folder(folder)
        elif not os.path.lexists(folder):
            log(
                "output_missing", logging.WARNING, problem="An output folder is missing. Mount its share, or create it."
            )


def leave_address(config: Config, url: str) -> None:
    write_atomically(config.home / ADDRESS_FILE, f"{url}\n".encode())


def first_token(service: Service) -> Path | None:
    """The file with a working token, if there is one. It is made once for a catalog, so a revoked one stays revoked."""
    path = service.config.home / TOKEN_FILE
    with suppress(ConflictError), service.catalog.writing() as connection:
        # Before the commit: a crash must not leave a token that nobody has.
        _write_private(path, tokens.create(connection, _FIRST_TOKEN, Role.ADMIN, "service"))
    return path if _token_at_home(service) else None


def sign_in_link(service: Service, url: str) -> str | None:
    """For the token in the home folder. It works once and not for long, so a log or a history may keep it."""
    if (token := _token_at_home(service)) is None:
        return None
    with service.catalog.writing() as connection:
        return f"{url}/sign-in?code={sign_ins.make_link(connection, token)}"


def _token_at_home(service: Service) -> tokens.Token | None:
    try:
        secret = (service.config.home / TOKEN_FILE).read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return None
    with service.catalog.reading() as connection:
        return tokens.find(connection, secret)


def _make_folder(folder: Path, mode: int = 0o777) -> None:
    try:
        folder.mkdir(mode=mode, parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error


def _write_private(path: Path, text: str) -> None:
    try:
        path.unlink(missing_ok=True)  # an old file would keep its mode
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise cannot_write(path, error) from error
