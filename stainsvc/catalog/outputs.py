"""What the service has put on disk: the names of results, and staging folders."""

from typing import NamedTuple

from sqlalchemy import delete, or_, select

from stainsvc.base.choices import State
from stainsvc.catalog.database import Connection, upsert
from stainsvc.catalog.location import Location
from stainsvc.catalog.tables import jobs, measures, output_names, slides, stagings


class OutputName(NamedTuple):
    key: str
    slide_id: int
    recipe_digest: str
    root: str
    output_path: str
    report_path: str


class StagingFolder(NamedTuple):
    job_id: int
    run: int
    location: Location


def reserve(connection: Connection, name: OutputName, *, is_vacant: bool) -> bool:
    """Whether the name belongs to this slide and recipe: already, or from now on if nothing on disk has it."""
    purged_at = select(slides.c.purged_at).filter_by(id=name.slide_id).with_for_update(read=True)
    if is_vacant and connection.scalar(purged_at) is None:  # a late worker must not bring back a purged name
        connection.execute(upsert(connection, output_names).values(name._asdict()).on_conflict_do_nothing())
    owner = select(output_names.c.slide_id, output_names.c.recipe_digest).where(output_names.c.key == name.key)
    return connection.execute(owner).first() == (name.slide_id, name.recipe_digest)


def free_unused(connection: Connection, name: OutputName, job_id: int) -> None:
    """Take back a vacant name from an earlier try at the same slide, which failed or was cancelled before using it."""
    may_use_it = or_(
        jobs.c.state.in_([State.RUNNING, State.PUBLISHING]) & (jobs.c.id != job_id),
        jobs.c.report_path == output_names.c.report_path,
    )
    is_used = select(jobs.c.id).where(jobs.c.slide_id == name.slide_id, may_use_it).exists()
    is_of_another_recipe = output_names.c.recipe_digest != name.recipe_digest
    owned = delete(output_names).filter_by(key=name.key, slide_id=name.slide_id)
    connection.execute(owned.where(is_of_another_recipe, ~is_used))


def is_overtaken(connection: Connection, job_id: int) -> bool:
    """Of a job that is publishing: whether one that began publishing after it has a result under the same name."""
    named = select(jobs.c.slide_id, jobs.c.output_root, jobs.c.report_path, measures.c.at).join_from(jobs, measures)
    slide_id, root, report_path, began_at = connection.execute(named.where(jobs.c.id == job_id)).one()
    same_name = (jobs.c.slide_id == slide_id) & (jobs.c.output_root == root) & (jobs.c.report_path == report_path)
    later = named.where(same_name, jobs.c.state == State.DONE, measures.c.at > began_at)
    return connection.execute(later.limit(1)).first() is not None


def note_staging(connection: Connection, folder: StagingFolder) -> None:
    """Call before making the folder, so that none can be forgotten."""
    values = {"job_id": folder.job_id, "run": folder.run, **folder.location._asdict()}
    connection.execute(upsert(connection, stagings).values(values).on_conflict_do_nothing())


def spent_stagings(connection: Connection) -> list[StagingFolder]:
    """Those whose run has ended."""
    has_ended = or_(jobs.c.run != stagings.c.run, jobs.c.state.in_([state for state in State if state.has_ended]))
    is_spent = select(jobs.c.id).where(jobs.c.id == stagings.c.job_id, has_ended).exists()
    rows = connection.execute(select(stagings).where(is_spent))
    return [StagingFolder(row.job_id, row.run, Location(row.root, row.path)) for row in rows]


def forget_staging(connection: Connection, folder: StagingFolder) -> None:
    connection.execute(delete(stagings).filter_by(job_id=folder.job_id, run=folder.run))
