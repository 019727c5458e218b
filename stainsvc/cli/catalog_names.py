"""Templates and models that are given on a command line, as files or as names in the catalog."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from stainsvc.base.errors import StainsvcError, UsageError
from stainsvc.base.references import is_reference
from stainsvc.cli.connecting import CatalogOptions
from stainsvc.cli.terminal import say
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template


def template_named(given: str, home: Path | None, config_file: Path | None) -> Template:
    if not _is_name(given):
        return Template.load(given)
    from stainsvc.service.template_shelf import fetch_template

    with _explained("template", given, "template create"), CatalogOptions(home, config_file).open() as service:
        stored, template = fetch_template(service, given)
    say(f"Template: {stored.reference}, from the catalog")
    return template


def model_named(given: str, home: Path | None, config_file: Path | None) -> Model:
    if not _is_name(given):
        return Model.load(given)
    from stainsvc.service.model_shelf import fetch_model

    with _explained("model", given, "train"), CatalogOptions(home, config_file).open() as service:
        stored, model = fetch_model(service, given)
    say(f"Model: {stored.reference}, from the catalog")
    return model


def check_storable(name: str, model: Model, dataset: str, home: Path | None, config_file: Path | None) -> None:
    """Raises now what `store_scores` would, after an evaluation that can take hours."""
    from stainsvc.service.model_shelf import Scores, versions_of

    Scores.from_user("--store-as:", {"dataset": dataset, "scores": {"images": 0}})
    try:
        with CatalogOptions(home, config_file).open() as service, service.catalog.reading() as connection:
            versions_of(connection, model.digest)
    except StainsvcError as error:
        raise UsageError(f"--store-as cannot keep the scores of {name}. {error}") from error


def store_scores(
    model: Model, dataset: str, scores: Mapping[str, float], home: Path | None, config_file: Path | None
) -> None:
    """With the catalog's versions of this model, leaving out those that are not finite. Raises NotFoundError."""
    from stainsvc.service.context import local_actor
    from stainsvc.service.model_shelf import add_scores

    with CatalogOptions(home, config_file).open() as service:
        say(f"Scores are stored with {', '.join(add_scores(service, model.digest, dataset, scores, local_actor()))}.")


def _is_name(given: str) -> bool:
    """A file of that name comes first. A folder does not: it may well hold the slides that it was made from."""
    return is_reference(given) and (Path(given).is_dir() or not os.path.lexists(given))


@contextmanager
def _explained(kind: str, given: str, maker: str) -> Iterator[None]:
    try:
        yield
    except StainsvcError as error:
        raise UsageError(f"--{kind} {given}: there is no such file; `stainsvc {maker}` makes one. {error}") from error
