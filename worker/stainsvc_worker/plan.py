"""What a job's first step freezes for the others, so that every machine gives the same pixels."""

from pathlib import Path

from stainsvc.base.files import flush_folder, write_flushed
from stainsvc.base.records import Record
from stainsvc.catalog.location import Location
from stainsvc.color.transform import Transform
from stainsvc.outputs.pyramid import Chunk
from stainsvc.pipeline.preparing import Observed, Prepared
from stainsvc.qc.report import Report


class Plan(Record):
    """Kept in the catalog. The transform and the report are too large for that, and are files in `folder`."""

    folder: str
    """In the job's staging folder."""
    parts: list[list[Chunk]]
    output: Location
    report: Location


class Rendered(Record):
    """What a render part leaves in the catalog."""

    folder: str
    observed: Observed


class Staged(Record):
    """A whole result that only needs its names."""

    folder: Location
    output: Location | None
    report: Location | None
    is_held: bool


def save_prepared(prepared: Prepared, transform: Transform, folder: Path) -> None:
    write_flushed(folder / "transform.safetensors", transform.to_bytes())
    write_flushed(folder / "report.json", prepared.report.to_bytes())
    flush_folder(folder)


def load_prepared(folder: Path) -> Prepared:
    transform = Transform.from_bytes((folder / "transform.safetensors").read_bytes())
    return Prepared(transform, Report.load(folder / "report.json"))
