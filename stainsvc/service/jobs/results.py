"""Reading what jobs have left in the output folders."""

from pathlib import Path

from stainsvc.base.errors import InputError
from stainsvc.catalog.location import Location
from stainsvc.outputs.formats import WRITERS
from stainsvc.outputs.provenance import Provenance
from stainsvc.qc.report import Report


def provenance_of(path: Path) -> Provenance | None:
    """None unless it is an output of ours, under any name. Raises OSError if it cannot be read."""
    if not (path.is_file() or path.is_dir()):  # a pipe would block
        return None
    for writer in WRITERS.values():
        try:
            return Provenance.model_validate_json(writer.read_provenance(path))
        except Exception as error:
            if _is_failure_to_read(error, path):
                raise
    return None


def _is_failure_to_read(error: Exception, path: Path) -> bool:
    """As opposed to a reader's complaint about a file of another kind."""
    if not isinstance(error, OSError) or isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return False
    opened_a_folder = path.is_dir() and Path(error.filename or "").name == path.name  # "denied", says Windows
    return bool(error.errno) and not opened_a_folder


def rejected_place(output: Location, job_id: int, run: int) -> Location:
    """Where a rejected result goes: under a suffix that no program takes for a slide's."""
    return output._replace(path=f"{output.path}.rejected-{job_id}-{run}")


def report_at(path: Path) -> Report | None:
    try:
        return Report.load(path) if path.is_file() else None
    except InputError as error:
        if isinstance(error.__cause__, OSError):
            raise error.__cause__ from None
        return None
