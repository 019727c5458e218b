"""Templates and models that are given on a command line, as files or as names in the catalog."""

import os
from pathlib import Path

from stainsvc.base.errors import StainsvcError, UsageError
from stainsvc.base.references import TEMPLATE_REFERENCE
from stainsvc.cli.connecting import open_service
from stainsvc.cli.terminal import say
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template


def template_named(given: str, home: Path | None, config_file: Path | None) -> Template:
    if not _is_name(given):
        return Template.load(given)
    from stainsvc.service.shelf import fetch_template

    try:
        with open_service(home, config_file, None) as service:
            stored, template = fetch_template(service, given)
    except StainsvcError as error:
        cause = "there is no such file; `stainsvc template create` makes one"
        raise UsageError(f"--template {given}: {cause}. {error}") from error
    say(f"Template: {stored.reference}, from the catalog")
    return template


def model_named(given: str, home: Path | None, config_file: Path | None) -> Model:
    return Model.load(given)


def _is_name(given: str) -> bool:
    """A file of that name comes first. A folder does not: it may well hold the slides that a template is from."""
    return bool(TEMPLATE_REFERENCE.fullmatch(given)) and (Path(given).is_dir() or not os.path.lexists(given))
