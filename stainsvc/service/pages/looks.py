"""Pictures and numbers for the look of a template, and of a model's two labs."""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from fastapi import APIRouter, Response
from markupsafe import Markup
from simplejpeg import encode_jpeg

from stainsvc.base.errors import NotFoundError
from stainsvc.color.tissue import TissueColors
from stainsvc.methods.template import builtin_template
from stainsvc.pipeline.preview import template_panels
from stainsvc.qc.drift import WATCHED
from stainsvc.qc.measures import own_staining
from stainsvc.qc.pages.plots import hex_color, swatch
from stainsvc.service.api.parameters import TheService
from stainsvc.service.context import Service
from stainsvc.service.model_shelf import fetch_model
from stainsvc.service.template_shelf import fetch_template

router = APIRouter()

_loading = threading.Lock()  # a page asks for six pictures at once, and a model may have hundreds of megabytes


class Look(NamedTuple):
    captions: list[str]
    pictures: list[bytes]
    """JPEG."""
    facts: dict[str, str]


@router.get("/pictures/templates/{reference}/{number}.jpg")
def send_template_picture(reference: str, number: int, service: TheService) -> Response:
    return _picture(template_look(service, _pinned(reference)).pictures, number)


@router.get("/pictures/built-in-template.jpg")
def send_builtin_picture() -> Response:
    return _picture(_builtin_look().pictures, 0)


@router.get("/pictures/models/{reference}/{number}.jpg")
def send_model_picture(reference: str, number: int, service: TheService) -> Response:
    """The source lab's pictures, then the target lab's."""
    with _loading:
        source, target = _model_looks(service, _pinned(reference))
    return _picture([*source.pictures, *target.pictures], number)


@lru_cache(maxsize=128)
def template_look(service: Service, reference: str) -> Look:
    """By NAME@VERSION, which never changes."""
    return _look_of(fetch_template(service, reference, retired_too=True)[1])


@lru_cache(maxsize=1)
def _builtin_look() -> Look:
    return _look_of(builtin_template())


@lru_cache(maxsize=32)
def _model_looks(service: Service, reference: str) -> tuple[Look, Look]:
    model = fetch_model(service, reference, retired_too=True)[1]
    return _look_of(model.source.template), _look_of(model.target.template)


def _look_of(template: TissueColors) -> Look:
    captions, pictures = zip(*template_panels(template), strict=True)
    staining = {name: value for name, value in own_staining(template).items() if value is not None}
    facts = {WATCHED[name].title: WATCHED[name].shown(value) for name, value in staining.items()}
    levels = ", ".join(map(str, np.round(template.glass).astype(int)))
    facts["Bare glass"] = Markup("{} RGB {}").format(swatch(hex_color(template.glass)), levels)
    return Look(list(captions), [encode_jpeg(np.ascontiguousarray(rgb), 90, "RGB", "444") for rgb in pictures], facts)


def _pinned(reference: str) -> str:
    if "@" not in reference:
        raise NotFoundError("A picture is of one version. Write NAME@VERSION.")
    return reference


def _picture(pictures: list[bytes], number: int) -> Response:
    if not 0 <= number < len(pictures):
        raise NotFoundError("There is no such picture.")
    return Response(pictures[number], media_type="image/jpeg")
