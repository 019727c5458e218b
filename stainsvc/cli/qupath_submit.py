"""`stainsvc qupath submit`."""

from typing import TYPE_CHECKING

import typer

from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.qupath_options import (
    EntryOptions,
    Maps,
    ProjectPath,
    SelectOptions,
    TemplateFrom,
    image_to_match,
    open_project,
)
from stainsvc.cli.qupath_sync import sync_command
from stainsvc.cli.recipe_options import ColorOptions, RegionOptions
from stainsvc.cli.remote import Lab, Priority, ServiceOptions, TargetLab, Wait, connect, order_fields, wait_for
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.service.views.projects import Outcome


@with_option_groups
def submit(
    project: ProjectPath,
    select: SelectOptions,
    colors: ColorOptions,
    slide_options: EntryOptions,
    regions: RegionOptions,
    template_from: TemplateFrom = None,
    maps: Maps = None,
    priority: Priority = 0,
    lab: Lab = None,
    target_lab: TargetLab = None,
    wait: Wait = False,
    as_json: AsJson = False,
    *,
    remote: ServiceOptions,
) -> None:
    """Queue a project's images with a running service. `sync`, or the script in QuPath, adds the results.

    Exits with 0 if all were queued, or with --wait published; 1 if any was not; and 2 for wrong usage.
    """
    from stainsvc.service.client import projects

    config = remote.config()
    loaded, locator = open_project(project, maps, config)
    fields = order_fields(colors, slide_options, regions) | {"priority": priority, "lab": lab, "target_lab": target_lab}
    match = image_to_match(loaded, locator, template_from, colors)
    images = {entry.id: locator.image(entry) for entry in select.selection().pick(loaded)}
    with connect(config) as client:
        outcomes = []
        for outcome in projects.submit_images(client, loaded, list(images.values()), fields, match):
            _tell(outcome, as_json=as_json and not (wait and outcome.job))
            outcomes.append(outcome)
        failures = sum(outcome.job is None for outcome in outcomes)
        for queued in outcomes if wait else []:
            if queued.job:
                wait_for(client, client.job(queued.job))
                found = projects.outcomes(client, loaded, [images[queued.entry]])
                ended = next((outcome for outcome in found if outcome.job == queued.job), queued)
                _tell(ended, as_json=as_json)
                failures += ended.result is None
    if failures < len(outcomes):
        command = sync_command(project, maps, url=remote.url, home=remote.home, config=remote.config_file)
        say(f"To add them, run the script in QuPath, or close the project and run: {command}")
    raise typer.Exit(1 if failures else 0)


def _tell(outcome: "Outcome", *, as_json: bool) -> None:
    subject = f"{outcome.name} (id {outcome.entry})" + (f", job {outcome.job}" if outcome.job else "")
    ending = f": {outcome.error}" if outcome.error else f" -> {outcome.result.output}" if outcome.result else ""
    say(f"{outcome.verdict or outcome.state or 'skipped'}: {subject}{ending}")
    for reason in outcome.reasons:
        say(f"  {reason}")
    if as_json:
        print(outcome.model_dump_json(), flush=True)
