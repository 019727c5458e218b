"""An operator's commands and a worker, run inside the test's own process, which is many times quicker."""

import json

from typer.testing import CliRunner

from stainsvc.base.version import SOFTWARE
from stainsvc.catalog.database import now
from stainsvc.catalog.workers import WorkerFacts
from stainsvc.cli.app import app
from stainsvc.service.purging.removing import PLACEHOLDER
from stainsvc_worker.pulse import Pulse
from stainsvc_worker.tasks import Worker


def command(home, *arguments):
    """Raises the error that the real command would print."""
    return CliRunner().invoke(app, [*map(str, arguments), "--home", str(home)], catch_exceptions=False)


def records(home, *arguments):
    return [json.loads(line) for line in command(home, *arguments, "--json").stdout.splitlines()]


def worker_facts(name="bench", software=SOFTWARE, device="cpu"):
    return WorkerFacts(name=name, host="here", pid=1, threads=1, device=device, software=software, started_at=now())


def work(site, **facts):
    """Do every queued job."""
    Worker(site.service, Pulse(site.service, worker_facts(**facts))).look_for_work()


def finished(site, slide, **fields):
    job_id = site.submit(slide, **fields)
    work(site)
    return site.job(job_id)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != PLACEHOLDER)
