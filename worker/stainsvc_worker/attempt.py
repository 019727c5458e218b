"""What every attempt at a part has: its job, and the job's staging folder."""

from abc import ABC, abstractmethod
from pathlib import Path, PurePosixPath

from stainsvc.base.errors import StainsvcError
from stainsvc.catalog import outputs
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.location import Location
from stainsvc.catalog.outputs import StagingFolder
from stainsvc.catalog.queue import Lease
from stainsvc.service.context import Service
from stainsvc_worker.pulse import Pulse

STAGING_PREFIX = ".stainsvc_job-"  # not the command's prefix, or its runs would clear these as leftovers


class Attempt(ABC):
    def __init__(self, service: Service, lease: Lease, record: JobRecord, pulse: Pulse) -> None:
        self._service, self._lease, self.record, self._pulse = service, lease, record, pulse
        self._threads = pulse.facts.threads
        self._device = pulse.facts.device.partition(":")[0]  # its process sees no GPU but its own

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def diagnose(self, error: Exception) -> StainsvcError:
        """The true reason for an error: a share that dropped, or a slide being rewritten, looks like anything."""

    @property
    @abstractmethod
    def _output(self) -> Location:
        """The folder that holds the staging folder."""

    def note_staging(self) -> None:
        folder = StagingFolder(self._lease.job_id, self._lease.run, self._staging)
        self._pulse.write(lambda connection: outputs.note_staging(connection, folder))

    @property
    def _staging(self) -> Location:
        name = f"{STAGING_PREFIX}{self._service.uid}-{self._lease.job_id}-{self._lease.run}"
        return Location(self._output.root, str(PurePosixPath(self._output.path, name)))

    def _make_staging(self) -> Path:
        self._service.storage.check_present(self._staging.root, may_be_empty=True)
        self.note_staging()
        staging = self._service.storage.path_of(self._staging)
        staging.mkdir(parents=True, exist_ok=True)
        return staging
