"""The catalog's models, and which is current for each pair of labs."""

from fastapi import APIRouter, Request, Response

from stainsvc.catalog import places
from stainsvc.service.api import models
from stainsvc.service.api.models import AnyLabs, BothLabs
from stainsvc.service.api.parameters import Admin, TheService
from stainsvc.service.pages.frame import Fields, Form, redirect, render
from stainsvc.service.views.models import Promotion
from stainsvc.training.page import SCORES, loss_curve

router = APIRouter()

_CHANGES = 20


@router.get("/models")
def show_models(request: Request, service: TheService) -> Response:
    history = models.list_promotions(AnyLabs(), service).items
    latest = {(each.source_lab, each.target_lab): each for each in history}
    return render(
        request,
        "models.html",
        models=models.list_models(service).items,
        current=[each for _, each in sorted(latest.items()) if each.model],
        history=history[::-1][:_CHANGES],
    )


@router.get("/models/{reference}")
def show_model(request: Request, reference: str, service: TheService) -> Response:
    model = models.show_model(reference, service)
    with service.catalog.reading() as connection:
        labs = list(places.list_labs(connection))
    curves = {name: loss_curve(name, values) for name, values in model.losses.items() if len(values) > 1}
    return render(request, "model.html", model=model, labs=labs, curves=curves, score_names=SCORES)


@router.post("/models/{reference}/promote")
def promote(request: Request, reference: str, service: TheService, actor: Admin, form: Form) -> Response:
    labs = AnyLabs.from_user("The labs:", _labs_in(form))
    return _changed(request, models.promote_model(reference, service, actor, labs))


@router.post("/models/rollback")
def roll_back(request: Request, service: TheService, actor: Admin, form: Form) -> Response:
    return _changed(request, models.roll_back_model(BothLabs.from_user("The labs:", _labs_in(form)), service, actor))


@router.post("/models/{reference}/retire")
def retire(request: Request, reference: str, service: TheService, actor: Admin) -> Response:
    model = models.retire_model(reference, service, actor)
    return redirect(request, "/models", f"{model.reference} takes no new jobs.")


def _labs_in(form: Fields) -> dict[str, str]:
    return {name: form[name] for name in BothLabs.model_fields if name in form}


def _changed(request: Request, change: Promotion) -> Response:
    notice = f"{change.model or 'No model'} is now current from {change.source_lab} to {change.target_lab}."
    return redirect(request, "/models", notice)
