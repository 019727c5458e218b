"""Where a new model goes: its file, the page beside it, and the checkpoints of the run that makes it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from stainsvc.base.errors import OutputError
from stainsvc.base.files import cannot_write, needs_overwrite, stored_at
from stainsvc.base.staging import discard
from stainsvc.methods.model import Model
from stainsvc.training.page import is_model_page


@dataclass(frozen=True)
class Destination:
    path: Path
    overwrite: bool

    @property
    def page(self) -> Path:
        return self.path.with_name(f"{self.path.name}.html")

    def check(self) -> None:
        """Raises OutputError if something is in the way. Only models and their pages are ever replaced."""
        if stored_at(self.path, "model", Model.load) and not self.overwrite:
            raise needs_overwrite(self.path, "is already a model")
        if self.page.exists() and not is_model_page(self.page):
            raise OutputError(self.page, "already exists and is not a model's page", "Choose another name.")

    def save(self, model: Model) -> None:
        self.check()  # again, since hours may have passed
        model.save(self.path)

    @contextmanager
    def checkpoints(self, key: str) -> Iterator[Path]:
        """A folder for one run at a time. What is in it outlives a run that fails or is killed, but no other."""
        folder = self.path.with_name(f".stainsvc_training_{key[:16]}")
        lock = FileLock(folder.with_name(f"{folder.name}.lock"))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout as error:
            raise OutputError(folder, "is in use by the same training, running now", "Wait for it to end.") from error
        except OSError as error:
            raise cannot_write(self.path, error) from error
        try:
            yield folder
            discard(folder)
        finally:
            with suppress(OSError):
                folder.rmdir()  # if nothing was saved
            lock.release()
            discard(Path(lock.lock_file))
