"""Storage roots: the folders that the service may touch, by names that all machines share."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from stainsvc.base.errors import OutsideRootsError, UnavailableError, UsageError
from stainsvc.catalog.places import Location
from stainsvc.service.config import Config


class Storage:
    def __init__(self, config: Config, registered: Mapping[str, Path]) -> None:
        """`registered` are the roots as the server mounts them. Those in `config` take their place here."""
        self.configured: dict[str, Path] = {}
        for root in config.roots:
            if root.name in self.configured:
                raise UsageError(f"Two roots are named '{root.name}'. Rename one.")
            self.configured[root.name or self._name_for(root.path)] = root.path
        for watched in config.watch:
            self._cover(watched.path)
        self._sources = dict(self.configured)
        for folder in output_folders(config):
            self._cover(folder)
        self._paths = {**registered, **self.configured}
        if not (config.output or config.watch):  # a default that was not asked for must not hide the server's
            self._paths |= {name: path for name, path in registered.items() if name not in self._sources}

    def path_of(self, location: Location) -> Path:
        """Where a location is on this machine."""
        if location.root not in self._paths:
            raise UnavailableError(f"the storage root '{location.root}' is not known on this machine")
        return self._paths[location.root] / location.path

    def locate_source(self, path: str | Path) -> Location:
        """Of a path that a user gave: absolute, or ROOT/PATH. Raises OutsideRootsError, by way of links too."""
        given = Path(path)
        if not given.is_absolute() and given.parts and given.parts[0] in self._sources:
            given = self._sources[given.parts[0]].joinpath(*given.parts[1:])
        location = _locate(given, self._sources) if given.is_absolute() and "\0" not in str(path) else None
        if location is None:
            roots = ", ".join(map(str, self._sources.values())) or "there are none; start the service with --root"
            raise OutsideRootsError(f"{path}: is outside the storage roots ({roots}). Give an absolute path in one.")
        return location

    def locate(self, path: Path) -> Location | None:
        """Of a path on this machine, in any known root, those of outputs included."""
        return _locate(path, self.configured) or _locate(path, self._paths)

    def check_inside(self, root: str, path: Path) -> None:
        if _locate(path, {root: self.path_of(Location(root, ".")), **self._sources}) is None:
            raise OutsideRootsError(f"{path}: leads outside the storage roots. Put the file itself there, not a link.")

    def check_present(self, root: str, *, may_be_empty: bool = False) -> None:
        """Raises UnavailableError for a share that has dropped, which leaves no folder, or an empty one."""
        try:
            with os.scandir(self.path_of(Location(root, "."))) as entries:
                if may_be_empty or next(entries, None):
                    return
        except OSError:
            pass
        raise UnavailableError(f"the storage root '{root}' cannot be reached")

    def _cover(self, folder: Path) -> None:
        if _locate(folder, self.configured) is None:
            self.configured[self._name_for(folder)] = folder

    def _name_for(self, folder: Path) -> str:
        name = folder.name or "root"
        return name if name not in self.configured else f"{name}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:6]}"


def output_folders(config: Config) -> list[Path]:
    """Every folder that results are written to."""
    own = [folder.output for folder in config.watch] + [rule.output for folder in config.watch for rule in folder.rules]
    return list(dict.fromkeys([config.output_folder, *filter(None, own)]))


def _locate(path: Path, roots: Mapping[str, Path]) -> Location | None:
    real = Path(os.path.realpath(path))
    for name, root in roots.items():
        real_root = os.path.realpath(root)
        if real.is_relative_to(real_root):
            return Location(name, real.relative_to(real_root).as_posix())
    return None
