"""The service's log: one JSON object a line, on standard error.

Jobs and slides are named by id only, since a file name can identify a patient. For the same reason an
exception is logged as its type and place, without its message.
"""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

_logger = logging.getLogger("stainsvc")


def log(action: str, level: int = logging.INFO, *, error: BaseException | None = None, **fields: object) -> None:
    """`action` is a stable name, such as ``job_done``."""
    _logger.log(level, action, exc_info=error, extra={"fields": fields})


def start_logging(level: str) -> None:
    """For a process of the service. Libraries are heard only when they warn."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _logger.setLevel(level.upper())


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
        }
        if record.name == _logger.name:
            entry |= {"action": record.msg, **getattr(record, "fields", {})}
        else:  # the message's template only, since its arguments may be anything
            entry |= {"action": "library", "library": record.name, "message": str(record.msg).strip()}
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)[-6:]
            entry |= {"error": type(error).__name__, "at": [f"{Path(f.filename).name}:{f.lineno}" for f in frames]}
        return json.dumps(entry, default=str)
