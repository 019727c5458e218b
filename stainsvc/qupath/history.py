"""The id that each result last had in a project. The script keeps the same file, in `ProjectFile`.

QuPath saves the highest id that it has seen. So a result that is missing though its id is within that was removed
by someone who saw it, and one beyond it was erased by a window that never knew of it.
"""

from typing import Literal

from pydantic import BaseModel

from stainsvc.base.files import write_atomically
from stainsvc.qupath.notes import FOLDER, read_record
from stainsvc.qupath.project import Project

_FILE = f"{FOLDER}/history.json"


class History(BaseModel):
    format_version: Literal[1] = 1
    entry_ids: dict[str, int]

    @classmethod
    def of(cls, project: Project) -> "History":
        """Raises InputError."""
        file = project.folder / _FILE
        return read_record(cls, file) if file.exists() else cls(entry_ids={})

    def seen_in(self, project: Project) -> dict[str, int]:
        return {result: entry_id for result, entry_id in self.entry_ids.items() if entry_id <= project.last_id}

    def save(self, project: Project) -> None:
        write_atomically(project.folder / _FILE, self.model_dump_json().encode())
