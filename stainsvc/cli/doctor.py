"""`stainsvc doctor`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from stainsvc.base.errors import UsageError
from stainsvc.base.text import printable
from stainsvc.cli.options import AsJson, BrokerUrl, ConfigFile, DatabaseUrl, Home, Roots


def doctor(
    home: Home = None,
    config_file: ConfigFile = None,
    database_url: DatabaseUrl = None,
    broker_url: BrokerUrl = None,
    roots: Roots = None,
    output: Annotated[Path | None, Option(metavar="DIR", help="The output folder.", readable=False)] = None,
    as_json: AsJson = False,
) -> None:
    """Check settings, storage, database, broker, workers, watched folders, GPU and plugins.

    Changes nothing. Run it as the service's user. Exits with 1 if a check failed.
    """
    from stainsvc.service.config import load_config
    from stainsvc.service.doctor.examining import examine
    from stainsvc.service.doctor.findings import Finding, Status

    try:
        config = load_config(
            config_file, home=home, database_url=database_url, broker_url=broker_url, roots=roots, output=output
        )
    except UsageError as error:
        findings = [Finding("settings", Status.FAILED, str(error))]
    else:
        findings = examine(config)
    for finding in findings:
        line = printable(f"{finding.status:7}  {finding.check:8}  {finding.message}")
        print(json.dumps(finding._asdict()) if as_json else line)
    raise typer.Exit(1 if any(finding.status is Status.FAILED for finding in findings) else 0)
