"""Choices and defaults that the command line must know before any heavy import."""

from enum import StrEnum

DEFAULT_METHOD = "vahadane"
DEFAULT_QUALITY = 85
DEFAULT_GLASS = 245  # the level, in a template that is made from numbers
DEVICE_PATTERN = r"^(auto|cpu|mps|cuda(:[0-9]{1,2})?)$"


class Format(StrEnum):
    ZARR = "zarr"
    TIFF = "tiff"
    PNG = "png"


class Levels(StrEnum):
    SOURCE = "source"
    HALVE = "halve"


class State(StrEnum):
    """Of a queued job."""

    QUEUED = "queued"
    RUNNING = "running"
    PUBLISHING = "publishing"
    """The result is whole, and is being given its name. It can no longer be cancelled."""
    DONE = "done"
    HELD = "held"
    """Quality control stopped it, or a reviewer rejected it. It can be released."""
    FAILED = "failed"
    CANCELLED = "cancelled"
    """By a person, by a rule of its watched folder, or because its slide changed."""

    @property
    def has_ended(self) -> bool:
        return self not in (State.QUEUED, State.RUNNING, State.PUBLISHING)


class Verdict(StrEnum):
    """From best to worst."""

    PASS = "pass"
    REVIEW = "review"
    """Published, but someone should look at it."""
    HOLD = "hold"
    """Not published, unless forced."""


class Review(StrEnum):
    """Of a job whose verdict is `review` or `hold`."""

    PENDING = "pending"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    RERUN = "rerun"
    """Rejected, and queued as a new job with another recipe."""


class Role(StrEnum):
    """Of a token. Each may do all that those before it may."""

    READ = "read"
    REVIEWER = "reviewer"
    SUBMIT = "submit"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)
