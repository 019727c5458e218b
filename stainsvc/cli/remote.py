"""What the commands that use the HTTP API share."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stainsvc.base.references import is_reference
from stainsvc.cli.options import ConfigFile, Home
from stainsvc.cli.recipe_options import ColorOptions, RegionOptions, SlideOptions, parse
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.service.client import Client
    from stainsvc.service.config import Config
    from stainsvc.service.views.jobs import Job

Url = Annotated[str | None, Option("--url", metavar="URL", help="The service.  [default: the one running in HOME]")]
Token = Annotated[
    str | None,
    Option("--token", metavar="TOKEN", help="Other users can see it; prefer STAINSVC_TOKEN.  [default: HOME/token]"),
]
Priority = Annotated[int, Option(metavar="N", help="From -1000 to 1000. Higher goes first.")]
Lab = Annotated[str | None, Option("--lab", metavar="LAB", help="Where the slides were stained.")]
TargetLab = Annotated[str | None, Option(metavar="LAB", help="Use the model that is current from --lab to this lab.")]
Wait = Annotated[bool, Option("--wait", help="Until it has all ended, even across a restart of the server.")]


@dataclass(frozen=True)
class ServiceOptions:
    url: Url = None
    token: Token = None
    home: Home = None
    config_file: ConfigFile = None

    def config(self) -> "Config":
        from stainsvc.service.config import load_config

        return load_config(self.config_file, home=self.home, url=self.url, token=self.token)


def connect(config: "Config") -> "Client":
    from stainsvc.service.client import Client

    return Client(config.url, config.token.get_secret_value() if config.token else None, home=config.home)


def wait_for(client: "Client", job: "Job") -> "Job":
    return client.wait(job.id, on_outage=lambda error: say(f"warning: {error} Still waiting."))


def order_fields(
    colors: ColorOptions, slide_options: SlideOptions, regions: RegionOptions | None = None
) -> dict[str, object]:
    """The options of `normalize`, as the fields of a job."""
    fields: dict[str, object] = {"method": colors.method, "options": parse(colors.assignments)}
    for field, given in (("template", colors.template), ("model", colors.model)):
        fields[field] = given if not given or is_reference(given) else path_for_server(Path(given))
    if regions:
        fields["regions"] = regions.regions and path_for_server(regions.regions)
        fields |= {"include": regions.include or [], "exclude": regions.exclude or []}
    return fields | slide_options.settings()


def path_for_server(path: Path) -> str:
    """Absolute, unless it can only be meant as ROOT/PATH, or on Windows as a path of another system."""
    may_name_root = len(path.parts) > 1 and not os.path.lexists(path.parts[0])
    is_posix = path.root and not path.drive and not os.path.lexists(path)
    return path.as_posix() if may_name_root or is_posix else str(path.absolute())
