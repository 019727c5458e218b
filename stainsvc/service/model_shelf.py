"""Putting models in the catalog, and describing those that are there."""

import hashlib
import math
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import Field

from stainsvc.base.errors import NotFoundError, UsageError
from stainsvc.base.records import Record
from stainsvc.catalog import models, promotions
from stainsvc.catalog.database import Connection
from stainsvc.catalog.models import Pair, StoredModel
from stainsvc.methods.model import FILE, Model
from stainsvc.service.context import Service
from stainsvc.service.orders import Label
from stainsvc.service.views import models as views

_loading = threading.Lock()  # so that the server never holds two models in memory


class Labs(Record):
    """Both, or neither."""

    source_lab: Label | None = Field(default=None, description="The lab whose slides the model takes.")
    target_lab: Label | None = Field(default=None, description="The lab whose look it gives them.")

    def pair(self) -> Pair | None:
        if self.source_lab and self.target_lab:
            return Pair(self.source_lab, self.target_lab)
        if self.source_lab or self.target_lab:
            raise UsageError("A model is from one lab to another. Name both the source lab and the target lab.")
        return None


class Scores(Record):
    dataset: Label = Field(description="What they were measured on. It outlives any purge.")
    scores: dict[Label, float] = Field(min_length=1, max_length=200)


def read_model(file: Path) -> tuple[Model, bytes]:
    """With the bytes of its file."""
    content = FILE.read(file)
    return Model.from_bytes(content, file), content


def add_file(service: Service, name: str | None, file: Path, pair: Pair | None, actor: str) -> StoredModel:
    """Without a name, it gets one from its content."""
    with _loading:
        model, content = read_model(file)
        with service.catalog.writing() as connection:
            return models.add(connection, name or f"file-{model.digest[:12]}", model, content, pair, {}, actor)


def pin_file(service: Service, file: Path, actor: str) -> StoredModel:
    """The version that is this file, which is added if there is none. Asking again does not read it again."""
    with suppress(OSError):  # loading it says why
        if (state := file.stat()).st_size <= FILE.max_bytes and file.is_file():
            sha256 = _sha256(file, (state.st_size, state.st_mtime_ns, state.st_ctime_ns))
            with service.catalog.reading() as connection:
                if stored := models.with_file(connection, sha256):
                    return stored
    return add_file(service, None, file, None, actor)


def fetch_model(service: Service, reference: str, *, retired_too: bool = False) -> tuple[StoredModel, Model]:
    with service.catalog.reading() as connection:
        stored = models.versions.find(connection, reference, retired_too=retired_too)
    return stored, models.load(service.catalog, stored)


def versions_of(connection: Connection, digest: str) -> list[StoredModel]:
    if not (found := models.with_digest(connection, digest)):
        raise NotFoundError(f"The catalog has no model {digest[:12]}. Put it there with `stainsvc model add`.")
    return found


def add_scores(service: Service, digest: str, dataset: str, scores: Mapping[str, float], actor: str) -> list[str]:
    """Those that are finite. Returns the versions that have them now."""
    finite = {name: score for name, score in scores.items() if math.isfinite(score)}
    checked = Scores.from_user("Storing scores:", {"dataset": dataset, "scores": finite})
    with service.catalog.writing() as connection:
        found = versions_of(connection, digest)
        models.add_scores(connection, found[-1], checked.dataset, checked.scores, actor)
    return [stored.reference for stored in found]


def summaries(connection: Connection, found: Sequence[StoredModel]) -> list[views.Model]:
    current = promotions.current(connection)
    return [
        views.Model.model_validate(
            vars(stored) | {"current_for": [each.pair._asdict() for each in current if each.model == stored.reference]}
        )
        for stored in found
    ]


def details(connection: Connection, stored: StoredModel) -> views.ModelDetails:
    more = {"evaluations": models.evaluations_of(connection, stored), "losses": models.losses_of(connection, stored)}
    return views.ModelDetails.model_validate(dict(summaries(connection, [stored])[0]) | more)


@lru_cache(maxsize=64)
def _sha256(file: Path, state: tuple[int, ...]) -> str:
    """`state` changes when the file does."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
