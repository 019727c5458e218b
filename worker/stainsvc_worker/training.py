"""One attempt at a training job.

Unlike those at a slide, its attempts share one folder, so that each goes on from the checkpoint of the one before.
A worker that was given up for dead, and wakes, can only put there a whole checkpoint of the same run.
"""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import StainsvcError, UnavailableError
from stainsvc.base.staging import publish
from stainsvc.catalog import models, queue
from stainsvc.catalog.database import Connection
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.location import Location
from stainsvc.catalog.queue import Lease
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model
from stainsvc.methods.trainer import Run
from stainsvc.pipeline.steps import explain
from stainsvc.service.context import Service
from stainsvc.service.jobs.training import TrainingRequest
from stainsvc.service.storage import check_source
from stainsvc.slides.sources import find_sources
from stainsvc.training.page import write_page
from stainsvc.training.train import Training
from stainsvc_worker.attempt import Attempt
from stainsvc_worker.pulse import Pulse

_MOST_WARNINGS = 100


class TrainingAttempt(Attempt):
    def __init__(self, service: Service, lease: Lease, record: JobRecord, pulse: Pulse) -> None:
        super().__init__(service, lease, record, pulse)
        self._request = TrainingRequest.model_validate(record.request)
        self._warnings: list[str] = []

    def run(self) -> None:
        request = self._request
        training = Training.create(request.method, request.preset, request.options, read_files=False)
        self._pulse.advance(self.record.progress)  # as far as an earlier attempt came, until the trainer says
        with self._pulse.computing():
            source = self._gather(request.source, request.source_mpp)
            target = self._gather(request.target, request.target_lab_mpp)
            folder = self._make_staging() / training.key(source, target)  # the slides may have changed since
            folder.mkdir(exist_ok=True)
            run = Run(device=self._device, threads=self._threads, folder=folder, report=self._report, warn=self._warn)
            model = training.run(source, target, run)
            # Without the warnings, which name slides.
            write_page(draft := folder / self._lease.token / f"{request.name}.html", model, source, target, [], run)
            self._store(model, draft)

    def diagnose(self, error: Exception) -> StainsvcError:
        storage, request = self._service.storage, self._request
        try:
            storage.check_present(request.source.root)
            storage.check_present(request.target.root)
            storage.check_present(request.output.root, may_be_empty=True)
        except UnavailableError as cause:
            return cause
        return explain(error, storage.path_of(request.source), storage.path_of(request.output))

    @property
    def _output(self) -> Location:
        return self._request.output

    def _gather(self, location: Location, pixel_size: float | None) -> Lab:
        storage = self._service.storage
        storage.check_present(location.root)
        folder = storage.path_of(location)
        for source in find_sources([folder]):
            check_source(storage, location.root, source)
            self._pulse.advance(0)
        return Lab.gather([folder], self._threads, pixel_size)

    def _report(self, done: float, losses: Mapping[str, float]) -> None:
        self._pulse.advance(done - self._pulse.progress)

    def _warn(self, message: str) -> None:
        if len(self._warnings) < _MOST_WARNINGS:
            self._warnings.append(message)
            self._pulse.write(lambda connection: queue.warn(connection, self._lease, self._warnings))

    def _store(self, model: Model, draft: Path) -> None:
        request, content = self._request, model.to_bytes()
        failures = [check.meaning for check in model.gate if not check.passed]
        verdict = Verdict.PASS if model.passes_gate else Verdict.REVIEW
        name = f"model-{request.name}-{self._service.uid}-{self.record.id}.html"
        page = self._output._replace(path=str(PurePosixPath(self._output.path, name)))
        self._pulse.advance(0)  # a last look, so that a cancelled job leaves no page
        publish(draft, self._service.storage.path_of(page), spare=draft.with_name("replaced"))

        def store(connection: Connection) -> None:
            provenance, actor = {"job": self.record.id}, self.record.submitted_by
            stored = models.add(connection, request.name, model, content, request.pair(), provenance, actor)
            problem = [f"The model {stored.gate_problem}, so it cannot become current."] if stored.gate_problem else []
            queue.warn(connection, self._lease, problem + failures + self._warnings)
            queue.end_training(connection, self._lease, stored.reference, verdict, page)

        self._pulse.write(store)
