"""Style sheets and scripts. They are the same for everyone, and need no sign-in."""

import hashlib
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response

from stainsvc.base.errors import NotFoundError
from stainsvc.qc import pages as reports

router = APIRouter()

# Not `mimetypes`, which on Windows asks the registry, and may call a script plain text.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".txt": "text/plain"}


@router.get("/static/{name:path}")
def send_asset(name: str) -> Response:
    if name not in _assets():
        raise NotFoundError("There is no such file.")
    headers = {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(_assets()[name], headers=headers, media_type=_TYPES[Path(name).suffix])


@cache
def asset_url(name: str) -> str:
    """It changes with the content, so browsers may keep it."""
    return f"/static/{name}?v={hashlib.sha256(_assets()[name]).hexdigest()[:10]}"


@cache
def _assets() -> dict[str, bytes]:
    folder = Path(__file__).with_name("static")
    own = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.suffix in _TYPES}
    shared = {"base.css": Path(reports.__file__).with_name("base.css")}
    return {name: path.read_bytes() for name, path in (own | shared).items()}
