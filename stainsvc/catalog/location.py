"""A place in a storage root. Settings need it, so no database library is imported here."""

from typing import NamedTuple


class Location(NamedTuple):
    """A path that means the same on every machine."""

    root: str
    path: str
    """Relative, with forward slashes; "." for the root itself."""

    def __str__(self) -> str:
        """ROOT/PATH, as users may write it."""
        return self.root if self.path == "." else f"{self.root}/{self.path}"
