"""What the server leaves in its home folder for clients on the same machine."""

from pathlib import Path

TOKEN_FILE = "token"
ADDRESS_FILE = "url"


def default_home() -> Path:
    return Path.home() / ".stainsvc"
