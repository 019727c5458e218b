"""One slide under several recipes, before any is run."""

from itertools import zip_longest
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.base.errors import InputError, describe
from stainsvc.catalog import jobs
from stainsvc.qc.pages.document import picture_url
from stainsvc.qc.pages.facts import result_facts
from stainsvc.service.api.parameters import Reviewer, Submitter, TheService
from stainsvc.service.context import Service
from stainsvc.service.jobs.running import source_of
from stainsvc.service.orders import Order, order_taken
from stainsvc.service.pages.frame import render
from stainsvc.service.pages.recipes import Choices, Chosen, choices
from stainsvc.service.pages.standing import title
from stainsvc.service.pages.submitting import PageNumber, folder_values
from stainsvc.service.storage import slide_in_a_root
from stainsvc.service.viewing.trials import MOST_RECIPES, expect_trials, try_orders
from stainsvc.slides.sources import Source

router = APIRouter()

_Several = Annotated[list[str], Query(default_factory=list, max_length=MOST_RECIPES + 1)]
_USUAL = (DEFAULT_METHOD, "macenko", "reinhard", "histogram")
_LESS_USUAL = ("ruifrok", "khan", "luminosity")


@router.get("/try")
def try_slide(
    request: Request,
    service: TheService,
    _: Submitter,
    method: _Several,
    template: _Several,
    model: str = "",
    slide: str = "",
    folder: str = "",
    text: str = "",
    page: PageNumber = 0,
) -> Response:
    """Without a `method`, a `template` or a `model` is tried first."""
    first = {"model": model} if model else {"template": template[0]} if template and template[0] and not method else {}
    if not slide:
        expect_trials(service)
        return render(request, "try_choose.html", **folder_values(service, folder, text, page), carried=first)
    source = slide_in_a_root(service.storage, slide)[0]
    own = Order.from_user("The recipe's", first | {"method": None if model else DEFAULT_METHOD})
    shown = _trials(service, source, own, method, template)
    back = str(service.storage.locate_source(slide)).rpartition("/")[0]
    return render(request, "try.html", name=source.path.name, slide=slide, folder=back, job=None, **shown)


@router.get("/jobs/{job_id}/try")
def try_job(
    request: Request, job_id: int, service: TheService, _: Reviewer, method: _Several, template: _Several
) -> Response:
    """With the job's own settings, and its recipe first."""
    with service.catalog.reading() as connection:
        job = jobs.get(connection, job_id)
    source = source_of(service, job)[0]
    shown = _trials(service, source, order_taken(job.request), method, template)
    return render(request, "try.html", name=title(job), slide=str(source.path), job=job, **shown)


def _trials(
    service: Service, source: Source, own: Order, methods: list[str], templates: list[str]
) -> dict[str, object]:
    offered = choices(service)
    asked = [Chosen(*pair) for pair in zip_longest(methods, templates, fillvalue="") if pair[0]]
    chosen = asked or _suggested(Chosen.of(own), offered)
    own = own.model_copy(update={"target_lab": None})  # its model is pinned already
    orders = [
        own if each == Chosen.of(own) else Order.from_user("The recipe's", dict(own) | each.values()) for each in chosen
    ]
    try:
        original, trials = try_orders(service, source, orders)
    except OSError as error:
        raise InputError(source.path, describe(error), "Check its share.") from error
    expect_trials(service)
    return {
        "choices": offered,
        "original": original,
        "trials": list(zip(chosen, trials, strict=True)),
        "own": own,
        "with_one_more": _with_one_more(chosen, offered) if len(chosen) < MOST_RECIPES else None,
        "picture_url": picture_url,
        "result_facts": result_facts,
    }


def _with_one_more(chosen: list[Chosen], offered: Choices) -> dict[str, list[str]]:
    """The query for that page."""
    others = [Chosen(DEFAULT_METHOD, name) for name in offered.templates]
    others += [Chosen(name) for name in (*_USUAL, *_LESS_USUAL) if name in offered.methods]
    longer = [*chosen, next((other for other in others if other not in chosen), chosen[-1])]
    return {"method": [each.method for each in longer], "template": [each.template for each in longer]}


def _suggested(own: Chosen, offered: Choices) -> list[Chosen]:
    """No model unless it is the job's own, since a network takes long to load."""
    others = [Chosen(method, own.template) for method in _USUAL if method in offered.methods]
    return list(dict.fromkeys([own, *others]))[: len(_USUAL)]
