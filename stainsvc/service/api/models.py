"""Routes for models, and for which one is current for each pair of labs."""

from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from stainsvc.catalog import models, promotions
from stainsvc.catalog.models import Pair
from stainsvc.service import model_shelf
from stainsvc.service.api.parameters import BYTES, Admin, Asked, TheService
from stainsvc.service.context import Service
from stainsvc.service.model_shelf import Labs, Scores
from stainsvc.service.orders import Label
from stainsvc.service.views.base import Page
from stainsvc.service.views.models import Model, ModelDetails, Promotion

router = APIRouter(tags=["models"])


class AnyLabs(Labs, Asked):
    pass


class BothLabs(Asked):
    source_lab: Label
    target_lab: Label


class NewModel(Labs, Asked):
    name: str = Field(max_length=64)
    file: str = Field(min_length=1, max_length=4096, description="An absolute path in a storage root, or ROOT/PATH.")


class NewScores(Scores, Asked):
    pass


@router.get("/models")
def list_models(service: TheService) -> Page[Model]:
    """Every version of each, retired ones included."""
    with service.catalog.reading() as connection:
        return Page(items=model_shelf.summaries(connection, models.versions.where(connection)))


@router.post("/models", status_code=201)
def add_model(new: NewModel, service: TheService, actor: Admin) -> ModelDetails:
    """Copy a file into the catalog, as the next version of a name."""
    models.versions.check_name(new.name)
    file = service.storage.path_of(service.storage.locate_source(new.file))
    return _details(service, model_shelf.add_file(service, new.name, file, new.pair(), actor).reference)


@router.get("/models/{reference}")
def show_model(reference: str, service: TheService) -> ModelDetails:
    """By NAME@VERSION, or by NAME for its newest version in use; one that passed its gate, if any did."""
    return _details(service, reference)


@router.get("/models/{reference}/file", response_class=StreamingResponse, responses={200: {"content": {BYTES: {}}}})
def download_model(reference: str, service: TheService) -> Response:
    """The file that `stainsvc normalize --model` takes."""
    with service.catalog.reading() as connection:
        stored = models.versions.find(connection, reference, retired_too=True)
    pieces = models.read_file(service.catalog, stored)
    first = next(pieces)  # while a failure can still have its status
    headers = {"Content-Length": str(stored.file_bytes)}
    return StreamingResponse(chain([first], pieces), media_type=BYTES, headers=headers)


@router.post("/models/{reference}/scores")
def score_model(reference: str, new: NewScores, service: TheService, actor: Admin) -> ModelDetails:
    """Keep what an evaluation found. The model's file stays as it is."""
    with service.catalog.writing() as connection:
        stored = models.versions.find(connection, reference, retired_too=True)
        models.add_scores(connection, stored, new.dataset, new.scores, actor)
    return _details(service, stored.reference)


@router.post("/models/{reference}/retire")
def retire_model(reference: str, service: TheService, actor: Admin) -> ModelDetails:
    """Bar a version from new jobs. One that is current cannot be retired."""
    with service.catalog.writing() as connection:
        stored = models.versions.find_to_retire(connection, reference)
        promotions.retire(connection, stored, actor)
    return _details(service, stored.reference)


@router.post("/models/{reference}/promote")
def promote_model(reference: str, service: TheService, actor: Admin, labs: AnyLabs | None = None) -> Promotion:
    """Make a model that passed its gate current for two labs: by default, those that it was added with."""
    with service.catalog.writing() as connection:
        return Promotion.model_validate(promotions.promote(connection, reference, labs.pair() if labs else None, actor))


@router.get("/promotions")
def list_promotions(labs: Annotated[AnyLabs, Query()], service: TheService) -> Page[Promotion]:
    """Every change of a current model, oldest first."""
    with service.catalog.reading() as connection:
        found = promotions.history(connection, labs.source_lab, labs.target_lab)
    return Page(items=[Promotion.model_validate(each) for each in found])


@router.post("/promotions/rollback")
def roll_back_model(labs: BothLabs, service: TheService, actor: Admin) -> Promotion:
    """Go back to the model that was current before, or to none."""
    with service.catalog.writing() as connection:
        return Promotion.model_validate(promotions.roll_back(connection, Pair(labs.source_lab, labs.target_lab), actor))


def _details(service: Service, reference: str) -> ModelDetails:
    with service.catalog.reading() as connection:
        return model_shelf.details(connection, models.versions.find(connection, reference, retired_too=True))
