"""Browsers that are signed in, and links that sign one in. Each stands for a token, and only its hash is stored."""

import secrets
from datetime import timedelta

from sqlalchemy import delete, insert, select

from stainsvc.catalog import events
from stainsvc.catalog.database import Connection, now
from stainsvc.catalog.tables import sign_ins, tokens
from stainsvc.catalog.tokens import ROWS, Token, digest_of, to_token

SIGN_IN_HOURS = 12
LINK_MINUTES = 30


def begin(connection: Connection, token: Token) -> str:
    """The secret for a browser's cookie."""
    events.record(connection, token.actor, "signed_in")
    return _add(connection, token, timedelta(hours=SIGN_IN_HOURS), is_link=False)


def make_link(connection: Connection, token: Token) -> str:
    """A code that `use_link` takes once."""
    return _add(connection, token, timedelta(minutes=LINK_MINUTES), is_link=True)


def find(connection: Connection, secret: str) -> Token | None:
    """None if the sign-in is unknown or has ended, or its token is revoked."""
    return _token_of(connection, secret, is_link=False)


def use_link(connection: Connection, code: str) -> Token | None:
    token = _token_of(connection, code, is_link=True)
    return token if token and end(connection, code) else None


def end(connection: Connection, secret: str) -> bool:
    """False if it had ended already."""
    return bool(connection.execute(delete(sign_ins).where(sign_ins.c.digest == digest_of(secret))).rowcount)


def _add(connection: Connection, token: Token, life: timedelta, *, is_link: bool) -> str:
    connection.execute(delete(sign_ins).where(sign_ins.c.expires_at <= now()))
    secret = secrets.token_urlsafe(24)
    token_id = select(tokens.c.id).where(tokens.c.name == token.name).scalar_subquery()
    values = {"digest": digest_of(secret), "token_id": token_id, "is_link": is_link, "expires_at": now() + life}
    connection.execute(insert(sign_ins).values(values))
    return secret


def _token_of(connection: Connection, secret: str, *, is_link: bool) -> Token | None:
    is_this = (sign_ins.c.digest == digest_of(secret)) & (sign_ins.c.is_link == is_link)
    query = ROWS.join_from(tokens, sign_ins).where(
        is_this, sign_ins.c.expires_at > now(), tokens.c.revoked_at.is_(None)
    )
    row = connection.execute(query).mappings().first()
    return to_token(row) if row else None
