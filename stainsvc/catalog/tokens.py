"""API tokens. Only their hashes are stored."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import RowMapping, select, update

from stainsvc.base.choices import Role
from stainsvc.base.errors import ConflictError, NotFoundError, UsageError
from stainsvc.catalog import events
from stainsvc.catalog.database import Connection, now, upsert
from stainsvc.catalog.tables import tokens

_NAME = re.compile(r"\w[\w.@-]{0,63}")
_PREFIX = "stainsvc_"  # lets a secret scanner recognize one
ROWS = select(tokens.c.name, tokens.c.role, tokens.c.created_by, tokens.c.created_at, tokens.c.revoked_at)


@dataclass(frozen=True, kw_only=True)
class Token:
    name: str
    role: Role
    created_by: str
    created_at: datetime
    revoked_at: datetime | None

    @property
    def actor(self) -> str:
        return f"token:{self.name}"


def create(connection: Connection, name: str, role: Role, actor: str) -> str:
    """The secret, which cannot be had again. A name is never reused, so that an event names one token only."""
    _check_name(name)
    secret = _PREFIX + secrets.token_urlsafe(32)
    values = {"name": name, "role": role, "digest": digest_of(secret), "created_by": actor, "created_at": now()}
    statement = upsert(connection, tokens).values(values).on_conflict_do_nothing()
    if connection.scalar(statement.returning(tokens.c.id)) is None:
        raise ConflictError(f"There is, or was, a token named '{name}'. Choose another name.")
    events.record(connection, actor, "token_created", token=name, role=role)
    return secret


def find(connection: Connection, secret: str) -> Token | None:
    """None if it is unknown or revoked."""
    query = ROWS.where(tokens.c.digest == digest_of(secret), tokens.c.revoked_at.is_(None))
    row = connection.execute(query).mappings().first()
    return to_token(row) if row else None


def list_all(connection: Connection) -> list[Token]:
    return [to_token(row) for row in connection.execute(ROWS.order_by(tokens.c.name)).mappings()]


def revoke(connection: Connection, name: str, actor: str) -> None:
    """It stops working with the next request."""
    _check_name(name)
    if connection.execute(ROWS.where(tokens.c.name == name)).first() is None:
        raise NotFoundError(f"There is no token '{name}'. `stainsvc token list` shows those there are.")
    statement = update(tokens).where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    if connection.execute(statement.values(revoked_at=now())).rowcount:
        events.record(connection, actor, "token_revoked", token=name)


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(f"'{name}' cannot name a token. Use up to 64 letters, digits, '_', '.', '@' and '-'.")


def digest_of(secret: str) -> str:
    """A fast hash will do, since 256 random bits cannot be guessed."""
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()


def to_token(row: RowMapping) -> Token:
    return Token(**{**row, "role": Role(row["role"])})
