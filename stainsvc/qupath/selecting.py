"""Choosing among a project's entries."""

from typing import Annotated

from pydantic import Field

from stainsvc.base.errors import UsageError
from stainsvc.base.patterns import name_pattern
from stainsvc.base.records import Record
from stainsvc.qupath.project import Entry, Project

_Pattern = Annotated[str, Field(max_length=1000)]
_LIST = "`stainsvc qupath list` shows those it has."


class Selection(Record):
    """Entries with any of the names or ids, and all of the metadata. Left empty, it takes every entry."""

    names: tuple[_Pattern, ...] = Field(
        default=(), max_length=1000, description="Patterns with * and ?, ignoring case."
    )
    ids: tuple[int, ...] = ()
    metadata: dict[str, _Pattern] = Field(default_factory=dict, max_length=100, description="A pattern for each key.")

    def matching(self, project: Project) -> list[Entry]:
        names, ids = [name_pattern(name) for name in self.names], set(self.ids)
        values = {key: name_pattern(value) for key, value in self.metadata.items()}
        return [
            entry
            for entry in project.entries
            if (not (names or ids) or entry.id in ids or any(name.match(entry.name) for name in names))
            and all(key in entry.metadata and value.match(entry.metadata[key]) for key, value in values.items())
        ]

    def pick(self, project: Project) -> list[Entry]:
        """Raises UsageError for what matches nothing, since that is a slip of the keyboard."""
        if missing := set(self.ids) - {entry.id for entry in project.entries}:
            raise UsageError(f"The project has no entry with the id {min(missing)}. {_LIST}")
        for name in self.names:
            if not Selection(names=(name,)).matching(project):
                raise UsageError(f"The project has no image named '{name}'. {_LIST}")
        if not (entries := self.matching(project)) and self.metadata:
            wanted = " and ".join(f"{key}={value}" for key, value in self.metadata.items())
            raise UsageError(f"None of those images has the metadata {wanted}. Check it in QuPath.")
        return entries


def one_entry(project: Project, given: int | str) -> Entry:
    """A number is an id. Text is a whole name, or else an id. Raises UsageError."""
    entries = [entry for entry in project.entries if entry.name == given]
    entries = entries or [entry for entry in project.entries if str(entry.id) == str(given)]
    if not entries:
        raise UsageError(f"The project has no image with the name or id '{given}'. {_LIST}")
    if len(entries) > 1:
        ids = ", ".join(str(entry.id) for entry in entries[:10])
        raise UsageError(f"Several images are named '{given}'. Give the id of one: {ids}.")
    return entries[0]
