"""A client's calls for QuPath projects. They send the entries, so the server need not see the project."""

from collections.abc import Iterator, Mapping, Sequence

from stainsvc.qupath.locating import Image
from stainsvc.qupath.project import Project
from stainsvc.service.client.routes import Client
from stainsvc.service.views.base import Page
from stainsvc.service.views.projects import Outcome

_AT_ONCE = 100  # entries, of about 1 kB each


def submit_images(
    client: Client, project: Project, images: Sequence[Image], fields: Mapping[str, object], match: Image | None
) -> Iterator[Outcome]:
    """`fields` are those of POST /qupath/jobs. `match` is the image to take the template from."""
    for batch in _batches(images):
        body = {**fields, "template_from": match and match.entry.id, **_naming(project, batch, match)}
        yield from client._ask(Page[Outcome], "POST", "/qupath/jobs", body=body).items


def outcomes(client: Client, project: Project, images: Sequence[Image]) -> Iterator[Outcome]:
    for batch in _batches(images):
        yield from client._ask(Page[Outcome], "POST", "/qupath/results", body=_naming(project, batch)).items


def _batches(images: Sequence[Image]) -> Iterator[Sequence[Image]]:
    return (images[start : start + _AT_ONCE] for start in range(0, len(images), _AT_ONCE))


def _naming(project: Project, images: Sequence[Image], also: Image | None = None) -> dict[str, object]:
    sent = {image.entry.id: image for image in [*images, *([also] if also else [])]}
    return {
        "project": project.stored | {"images": [image.entry.stored for image in sent.values()]},
        "paths": {number: image.path for number, image in sent.items() if image.is_redirected},
        "ids": [image.entry.id for image in images],
    }
