"""Storage roots, labs and scanners."""

from collections.abc import Mapping
from pathlib import Path

from sqlalchemy import Table, select

from stainsvc.catalog.database import Connection, upsert
from stainsvc.catalog.tables import labs, roots, scanners


def register_roots(connection: Connection, paths: Mapping[str, Path]) -> None:
    for name, path in paths.items():
        values = {"path": str(path)}
        connection.execute(
            upsert(connection, roots)
            .values(name=name, **values)
            .on_conflict_do_update(index_elements=["name"], set_=values)
        )


def known_roots(connection: Connection) -> dict[str, Path]:
    return {name: Path(path) for name, path in connection.execute(select(roots))}


def lab_and_scanner(connection: Connection, lab: str | None, scanner: str | None) -> tuple[int | None, int | None]:
    """Their ids. Each is added when first named."""
    lab_id = _find_or_add(connection, labs, name=lab) if lab else None
    return lab_id, _find_or_add(connection, scanners, lab_id=lab_id, name=scanner) if lab and scanner else None


def list_labs(connection: Connection) -> dict[str, list[str]]:
    """Each lab's scanners."""
    found: dict[str, list[str]] = {}
    query = select(labs.c.name, scanners.c.name).outerjoin(scanners).order_by(labs.c.name, scanners.c.name)
    for lab, scanner in connection.execute(query):
        found.setdefault(lab, []).extend([scanner] if scanner else [])
    return found


def _find_or_add(connection: Connection, table: Table, **values: object) -> int:
    find = select(table.c.id).filter_by(**values)
    if (found := connection.scalar(find)) is None:
        connection.execute(upsert(connection, table).values(**values).on_conflict_do_nothing())
        found = connection.scalar(find)
    return int(found)
