"""Storage roots: the folders that the service may touch, by names that all machines share."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from stainsvc.base.errors import InputError, OutsideRootsError, UnavailableError, UsageError, describe
from stainsvc.catalog.database import storable
from stainsvc.catalog.location import Location
from stainsvc.service.config import Config
from stainsvc.slides.sources import Source, source_at


class Storage:
    def __init__(self, config: Config, registered: Mapping[str, Path]) -> None:
        """`registered` are the roots as the server mounts them. Only a root that `config` names takes one's place."""
        self.registered = registered
        self.configured: dict[str, Path] = {}
        for root in sorted(config.roots, key=lambda root: root.name is None):
            if root.name in self.configured:
                raise UsageError(f"Two roots are named '{root.name}'. Rename one.")
            if root.name and Path(root.name).name != root.name:
                raise UsageError(f"'{root.name}' cannot name a root, since it would be taken for a path. Rename it.")
            self.configured[root.name or self._name_for(root.path)] = root.path
        for watched in config.watch:
            self._cover(watched.path)
        self._sources = dict(self.configured)
        for folder in output_folders(config):
            self._cover(folder)
        self._paths = {**registered, **self.configured}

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
        is_allowed = (
            given.is_absolute()
            and "\0" not in str(path)
            and not self._is_foreign(given)
            and _locate(given, self._sources)
        )
        # Among the output folders too, so that a result has the same place when it is submitted as a slide.
        location = _locate(given, self.configured) if is_allowed else None
        if location is None:
            roots = ", ".join(f"{name}={root}" for name, root in self._sources.items())
            cause = f"is outside the storage roots ({roots or 'there are none; start the service with --root'})"
            raise OutsideRootsError(f"{path}: {cause}. Give an absolute path in one, or ROOT/PATH with its name.")
        return location

    def locate(self, path: Path) -> Location | None:
        """Of a path on this machine, in any known root, those of outputs included."""
        return _locate(path, self.configured) or _locate(path, self._paths)

    def aliases_of(self, location: Location) -> set[Location]:
        """The same place, under each root that holds it."""
        path = self.path_of(location)
        return {location} | {alias for name, root in self._paths.items() if (alias := _locate(path, {name: root}))}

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

    def _is_foreign(self, path: Path) -> bool:
        """Whether it is on a Windows share that holds no root. Even looking at it would send our credentials there."""
        known = (place for root in self._sources.values() for place in (root, Path(os.path.realpath(root))))
        return path.drive.startswith("\\\\") and all(path.drive.lower() != place.drive.lower() for place in known)

    def _cover(self, folder: Path) -> None:
        """A folder that was a root stays one inside a new root, or its slides and results would all seem new."""
        if folder not in self.configured.values() and (
            folder in self.registered.values() or _locate(folder, self.configured) is None
        ):
            self.configured[self._name_for(folder)] = folder

    def _name_for(self, folder: Path) -> str:
        """The one that it had. Never that of another folder, whose jobs would then point into this one."""
        taken = {**self.registered, **self.configured}
        if names := [name for name, path in taken.items() if path == folder]:
            return min(names)
        name = folder.name or "root"
        if os.path.realpath(taken.get(name, folder)) == os.path.realpath(folder):
            return name
        return f"{name}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:6]}"


def output_folders(config: Config) -> list[Path]:
    """Every folder that results are written to."""
    own = [folder.output for folder in config.watch] + [rule.output for folder in config.watch for rule in folder.rules]
    return list(dict.fromkeys([config.output_folder, *filter(None, own)]))


def has_live_parent(folder: Path) -> bool:
    """Whether a missing folder can be made without hiding that its share is not mounted."""
    try:
        return folder.parent == Path.cwd() or any(folder.parent.iterdir())
    except OSError:
        return False


def _locate(path: Path, roots: Mapping[str, Path]) -> Location | None:
    """In the innermost root, so that the order of the settings does not matter."""
    real = Path(os.path.realpath(path))
    real_roots = {name: Path(os.path.realpath(root)) for name, root in roots.items()}
    depths = {name: len(root.parts) for name, root in real_roots.items() if _is_within(real, root)}
    name = max(depths, key=depths.__getitem__, default=None)
    return None if name is None else Location(name, Path(*real.parts[depths[name] :]).as_posix())


def _is_within(path: Path, root: Path) -> bool:
    """A disk of macOS ignores case, yet a resolved path keeps the case that it was typed in."""
    start = Path(*path.parts[: len(root.parts)])
    try:
        return start == root or (str(start).casefold() == str(root).casefold() and start.samefile(root))
    except OSError:
        return False


def check_source(storage: Storage, root: str, source: Source) -> str:
    """The slide's stamp. Raises unless all of its files lie in its root, and its name can be stored."""
    if storable(str(source.path)) != str(source.path):
        raise InputError(storable(str(source.path)), "its name is not valid Unicode", "Rename it.")
    for file in source.files:
        storage.check_inside(root, file)
    try:
        return source.stamp()
    except OSError as error:
        raise InputError(error.filename or source.path, describe(error), "Check the path.") from error


def slide_in_a_root(storage: Storage, given: str) -> tuple[Source, str]:
    """With its stamp. `given` is an absolute path, or ROOT/PATH."""
    location = storage.locate_source(given)
    source = source_at(path := storage.path_of(location))
    stamp = check_source(storage, location.root, source)
    if source.files == (path,) and path.is_dir():
        raise InputError(path, "is a folder, not a slide", "Name the slides in it.")
    return source, stamp
