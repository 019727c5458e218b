"""A watched folder whose scans, and whose clock, a test drives."""

import os

from stainsvc.catalog import jobs, tables
from stainsvc.service.orders import Request
from stainsvc.service.watching.watcher import Watcher
from tests.service.servers import wait_for


class Watched:
    def __init__(self, site, **folder):
        self.site, self.now = site, 0.0
        self.path = site.slides / "incoming"
        self.path.mkdir(exist_ok=True)
        site.configure(watch=[{"path": self.path, **folder}], settle_seconds=5, give_up_seconds=600)
        self.restart()

    def restart(self):
        service = self.site.service
        self.watcher = Watcher(service, service.config.watch[0], "incoming", clock=lambda: self.now)

    def scan(self, after=0):
        self.now += after
        self.status = self.watcher.scan()

    def settle(self, seconds=5):
        """Leave the folder alone for so long. Returns the states of all jobs."""
        self.scan()
        self.scan(after=seconds)
        return [job.state for job in self.jobs]

    def give_up(self):
        return self.settle(600)

    def finish(self):
        """With a worker running."""
        self.settle()
        return [self.site.ended(job.id).state for job in self.jobs]

    @property
    def jobs(self):
        return all_jobs(self.site)

    @property
    def requests(self):
        return {job.name: Request.model_validate(job.request) for job in self.jobs}


def all_jobs(site):
    with site.service.catalog.reading() as connection:
        return [jobs.to_record(row) for row in connection.execute(jobs.JOB_ROWS.order_by(tables.jobs.c.id)).mappings()]


def rewrite_keeping_times(path, content):
    before = path.stat()
    path.write_bytes(content)

    def has_moved_on():  # ctime advances in ticks
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return path.stat().st_ctime_ns != before.st_ctime_ns

    wait_for(has_moved_on)
