"""The client: one method for each of the API's routes that a script needs."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import BinaryIO

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.base.errors import UnavailableError, UsageError
from stainsvc.base.references import is_reference
from stainsvc.service.client.requesting import Requester
from stainsvc.service.views.base import MAX_PAGE, Page
from stainsvc.service.views.drift import Alert, Point, Series
from stainsvc.service.views.jobs import Event, Job
from stainsvc.service.views.models import Model, ModelDetails, Promotion, Template


class Client(Requester):
    """A context manager. It raises the server's own errors, and UnavailableError if there is no answer.

    `url` and `token` default to STAINSVC_URL and STAINSVC_TOKEN, and then to what `stainsvc serve` left in `home`.
    """

    def submit(self, slide: str | os.PathLike[str], **fields: object) -> Job:
        """`slide` is a path on the server. `fields` are those of POST /jobs, such as `method` or `reference`."""
        return self._ask(Job, "POST", "/jobs", body={"slide": slide, **fields})

    def submit_batch(self, jobs: Sequence[Mapping[str, object]]) -> list[Job]:
        """All or none, of up to 500. Each has `slide`, and any other fields of `submit`."""
        return self._ask(Page[Job], "POST", "/jobs/batch", body={"jobs": [dict(job) for job in jobs]}).items

    def train(
        self, name: str, method: str, source: str | os.PathLike[str], target: str | os.PathLike[str], **fields: object
    ) -> Job:
        """Queue a run on two folders of the server. `fields` are those of POST /jobs/training, such as `preset`."""
        body = {"name": name, "method": method, "source": source, "target": target, **fields}
        return self._ask(Job, "POST", "/jobs/training", body=body)

    def job(self, job_id: int) -> Job:
        return self._ask(Job, "GET", f"/jobs/{job_id}")

    def jobs(
        self,
        *,
        state: State | str | None = None,
        verdict: Verdict | str | None = None,
        review: Review | str | None = None,
        lab: str | None = None,
        reference: str | None = None,
        text: str | None = None,
        slide: str | os.PathLike[str] | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        page_size: int = 100,
    ) -> Iterator[Job]:
        """All that match, newest first, fetched as they are needed."""
        query: dict[str, object] = {
            "state": state,
            "verdict": verdict,
            "lab": lab,
            "reference": reference,
            "text": text,
        }
        query |= {"review": review, "slide": slide, "since": since, "until": until, "limit": min(page_size, MAX_PAGE)}
        return self._pages(Page[Job], "/jobs", query)

    def wait(
        self, job_id: int, timeout: float | None = None, on_outage: Callable[[UnavailableError], None] | None = None
    ) -> Job:
        """The job once it has ended, whatever became of the server meanwhile. Raises TimeoutError after `timeout` s."""
        started, is_away = time.monotonic(), False
        while True:
            try:
                if (job := self.job(job_id)).state.has_ended:
                    return job
                is_away = False
            except UnavailableError as error:
                if on_outage and not is_away:
                    on_outage(error)
                is_away = True
            waited = time.monotonic() - started
            if timeout is not None and waited >= timeout:
                raise TimeoutError(f"Job {job_id} was not seen to end within {timeout:g} seconds.")
            time.sleep(min(0.025 + waited / 25, 2))  # so that polling adds about 2% to a wait, on average

    def cancel(self, job_id: int) -> Job:
        return self._ask(Job, "POST", f"/jobs/{job_id}/cancel")

    def retry(self, job_id: int) -> Job:
        return self._ask(Job, "POST", f"/jobs/{job_id}/retry")

    def release(self, job_id: int) -> Job:
        return self._ask(Job, "POST", f"/jobs/{job_id}/release")

    def reviews(self, lab: str | None = None) -> Iterator[Job]:
        """The jobs that wait for a review, oldest first."""
        return self._pages(Page[Job], "/reviews", {"lab": lab})

    def accept(self, job_id: int, note: str | None = None, *, overrule: bool = False) -> Job:
        return self._ask(Job, "POST", f"/jobs/{job_id}/accept", body={"note": note, "overrule": overrule})

    def reject(self, job_id: int, note: str | None = None, *, overrule: bool = False) -> Job:
        return self._ask(Job, "POST", f"/jobs/{job_id}/reject", body={"note": note, "overrule": overrule})

    def rerun(self, job_id: int, **fields: object) -> Job:
        """The new job. `fields` are those of POST /jobs/ID/rerun, such as `method` or `template`."""
        return self._ask(Job, "POST", f"/jobs/{job_id}/rerun", body=fields)

    def set_priority(self, job_id: int, priority: int) -> Job:
        return self._ask(Job, "POST", f"/jobs/{job_id}/priority", body={"priority": priority})

    def events(self, job_id: int) -> list[Event]:
        return self._ask(Page[Event], "GET", f"/jobs/{job_id}/events").items

    def export_measures(
        self,
        file: BinaryIO,
        *,
        lab: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> None:
        """Write the QC measures as CSV. After an error, `file` may hold a part of them."""
        self._download(file, "/measures.csv", {"lab": lab, "since": since, "until": until})

    def templates(self) -> list[Template]:
        """Every version of each, retired ones included."""
        return self._ask(Page[Template], "GET", "/templates").items

    def add_template(self, name: str, slides: Sequence[str | os.PathLike[str]], *, force: bool = False) -> Template:
        """Make one from slides on the server."""
        return self._ask(Template, "POST", "/templates", body={"name": name, "slides": list(slides), "force": force})

    def export_template(self, reference: str, file: BinaryIO) -> None:
        self._download(file, f"{_path_of('template', reference)}/file")

    def retire_template(self, reference: str) -> Template:
        return self._ask(Template, "POST", f"{_path_of('template', reference)}/retire")

    def models(self) -> list[Model]:
        """Every version of each, retired ones included."""
        return self._ask(Page[Model], "GET", "/models").items

    def model(self, reference: str) -> ModelDetails:
        return self._ask(ModelDetails, "GET", _path_of("model", reference))

    def add_model(
        self, name: str, file: str | os.PathLike[str], source_lab: str | None = None, target_lab: str | None = None
    ) -> ModelDetails:
        """`file` is a path on the server."""
        body = {"name": name, "file": file, "source_lab": source_lab, "target_lab": target_lab}
        return self._ask(ModelDetails, "POST", "/models", body=body)

    def export_model(self, reference: str, file: BinaryIO) -> None:
        """After an error, `file` may hold a part of it."""
        self._download(file, f"{_path_of('model', reference)}/file")

    def add_scores(self, reference: str, dataset: str, scores: Mapping[str, float]) -> ModelDetails:
        body = {"dataset": dataset, "scores": dict(scores)}
        return self._ask(ModelDetails, "POST", f"{_path_of('model', reference)}/scores", body=body)

    def retire_model(self, reference: str) -> ModelDetails:
        return self._ask(ModelDetails, "POST", f"{_path_of('model', reference)}/retire")

    def promote(self, reference: str, source_lab: str | None = None, target_lab: str | None = None) -> Promotion:
        """The labs default to those that the model was added with."""
        labs = {"source_lab": source_lab, "target_lab": target_lab}
        return self._ask(Promotion, "POST", f"{_path_of('model', reference)}/promote", body=labs)

    def rollback(self, source_lab: str, target_lab: str) -> Promotion:
        labs = {"source_lab": source_lab, "target_lab": target_lab}
        return self._ask(Promotion, "POST", "/promotions/rollback", body=labs)

    def promotions(self, source_lab: str | None = None, target_lab: str | None = None) -> list[Promotion]:
        """Oldest first."""
        labs = {"source_lab": source_lab, "target_lab": target_lab}
        return self._ask(Page[Promotion], "GET", "/promotions", query=labs).items

    def drift_series(self) -> list[Series]:
        return self._ask(Page[Series], "GET", "/drift/series").items

    def drift_points(self, series_id: int) -> Iterator[Point]:
        """Newest first."""
        return self._pages(Page[Point], f"/drift/series/{series_id}/points", {"limit": MAX_PAGE})

    def drift_alerts(self, *, only_open: bool = False) -> Iterator[Alert]:
        """Newest first."""
        return self._pages(Page[Alert], "/drift/alerts", {"open": only_open})

    def acknowledge(self, alert_id: int) -> Alert:
        return self._ask(Alert, "POST", f"/drift/alerts/{alert_id}/acknowledge")

    def restart_baseline(self, series_id: int) -> Series:
        return self._ask(Series, "POST", f"/drift/series/{series_id}/restart")


def _path_of(kind: str, reference: str) -> str:
    if not is_reference(reference):
        raise UsageError(f"'{reference}' does not name a {kind}. Write NAME or NAME@VERSION.")
    return f"/{kind}s/{reference}"
