"""Every error that stainsvc raises on purpose. Each message is one line, with the cause and the remedy."""

from os import PathLike, fspath

_LONGEST_PHRASE = 500  # characters


class StainsvcError(Exception):
    """The base of all errors below."""


class UsageError(StainsvcError, ValueError):
    """The request itself is wrong: an unknown method, a bad option, an array of the wrong shape."""


class PluginError(StainsvcError):
    """A plugin did not load, or broke its contract."""


class HeldError(StainsvcError):
    """Quality control refused a fit."""


class NotFoundError(StainsvcError):
    """The catalog has no such job, slide, template or token."""


class ConflictError(StainsvcError):
    """The request is well formed, but does not suit the state of what it names."""


class OutsideRootsError(StainsvcError):
    """A path is not in any of the service's storage roots."""


class AccessError(StainsvcError):
    """A token is missing, unknown or revoked, or its role does not allow the request."""


class UnavailableError(StainsvcError):
    """The database, the broker, a share or the service cannot be reached. Trying again later may work."""


class FileError(StainsvcError):
    """Something is wrong with one file."""

    def __init__(self, path: str | PathLike[str], cause: str, remedy: str) -> None:
        super().__init__(path, cause, remedy)
        self.path = path
        self.cause = one_line(cause).rstrip(".")
        self.remedy = one_line(remedy)

    def __str__(self) -> str:
        return f"{fspath(self.path)}: {self.cause}. {self.remedy}"


class InputError(FileError):
    """A slide or template cannot be used."""


class DamageError(InputError):
    """A slide opens, but some of its pixels cannot be read."""

    def __init__(
        self,
        path: str | PathLike[str],
        cause: str,
        remedy: str = "Copy or scan the slide again, or use --fill-damage to fill what is lost with glass.",
    ) -> None:
        super().__init__(path, cause, remedy)


class SourceChangedError(InputError):
    """A slide was written to during its job."""


class OutputError(FileError):
    """A result cannot be written where it was asked for."""


def one_line(text: object) -> str:
    """A library's message, or text from a file, for use inside one of ours. A very long one loses its middle."""
    line, half = " ".join(str(text).split()), _LONGEST_PHRASE // 2
    return line if len(line) <= _LONGEST_PHRASE else f"{line[:half]} ... {line[-half:]}"


def describe(error: BaseException) -> str:
    """One line about an error from code that is not ours."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return one_line(f"{type(error).__name__}: {error}")
