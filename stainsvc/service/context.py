"""What every process of the service holds: its settings, the catalog, storage and the broker."""

import getpass
from contextlib import suppress
from functools import cached_property
from typing import Self

from stainsvc.catalog import places
from stainsvc.catalog.database import Catalog
from stainsvc.catalog.migrating import require_current
from stainsvc.service.broker import Broker
from stainsvc.service.config import Config
from stainsvc.service.storage import Storage


class Service:
    """A context manager. Raises if the catalog is unreachable, of another version, or absent without `create`."""

    def __init__(self, config: Config, *, create: bool = False) -> None:
        self.config = config
        self.catalog = Catalog(config.catalog_url)
        try:
            require_current(self.catalog, create=create)
            self.uid = self.catalog.uid
            self.reload_roots()
        except BaseException:
            self.catalog.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "broker" in vars(self):
            self.broker.close()
        self.catalog.close()

    @cached_property
    def broker(self) -> Broker:
        if not self.config.broker_url:
            self.config.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Broker(self.config, self.uid)

    def reload_roots(self) -> None:
        """The server may have added one since this process started."""
        with self.catalog.reading() as connection:
            self.storage = Storage(self.config, places.known_roots(connection))

    def register_roots(self) -> None:
        """For the server: tell workers and commands where the roots are, unless they know better."""
        with self.catalog.writing() as connection:
            # Named anew, as another server may have taken a name since this one started.
            places.register_roots(connection, Storage(self.config, places.known_roots(connection)).configured)
        self.reload_roots()


def local_actor() -> str:
    """Whom the catalog names for what a command on this machine does."""
    with suppress(KeyError, OSError):  # a container's user may have no name
        return f"user:{getpass.getuser()}"
    return "user:unknown"
