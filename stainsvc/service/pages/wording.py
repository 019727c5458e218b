"""Times and names as people read them."""

from datetime import datetime

from markupsafe import Markup

from stainsvc.base.text import readable

_ACTORS = {"token": "{}", "user": "{} (command line)", "watch": "watched folder {}", "worker": "worker {}"}


def moment(at: datetime) -> Markup:
    """In UTC, until the page's script puts it in the reader's own time zone."""
    return Markup(f'<time datetime="{at.isoformat(timespec="seconds")}">{at.day} {at:%b %Y, %H:%M} UTC</time>')


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{hours / 24:.0f} days"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def actor(name: str) -> str:
    kind, _, who = name.partition(":")
    return readable(_ACTORS[kind].format(who) if kind in _ACTORS else name)
