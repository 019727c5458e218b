"""A client for the HTTP API."""

import json
import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.base.errors import StainsvcError, UnavailableError, UsageError, describe
from stainsvc.base.references import is_reference
from stainsvc.service.home import ADDRESS_FILE, TOKEN_FILE, default_home
from stainsvc.service.views import MAX_PAGE, PREFIX, PROBLEMS, Event, Job, Model, ModelDetails, Page, Problem, Promotion

_View = TypeVar("_View", bound=BaseModel)
_TIMEOUT = httpx.Timeout(120, connect=5)  # seconds; the server looks at every slide of a batch before it answers
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Client:
    """A context manager. It raises the server's own errors, and UnavailableError if there is no answer.

    `url` and `token` default to STAINSVC_URL and STAINSVC_TOKEN, and then to what `stainsvc serve` left in `home`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, home: str | os.PathLike[str] | None = None
    ) -> None:
        self._home = Path(home or os.environ.get("STAINSVC_HOME") or default_home()).expanduser()
        self._url = url or os.environ.get("STAINSVC_URL")
        host = self._base().host
        secret = (token or os.environ.get("STAINSVC_TOKEN") or self._from_home(TOKEN_FILE)).strip()
        if not (secret and secret.isascii() and secret.isprintable()):
            raise UsageError("That is not a token. Give one that `stainsvc token create` printed.")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {secret}", "Content-Type": "application/json"},
            timeout=_TIMEOUT,
            verify=ssl.create_default_context(),  # the system's certificates, a hospital's own among them
            trust_env=host not in _LOOPBACK,  # a proxy cannot reach this machine's loopback
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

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
            time.sleep(min(0.1 + waited / 50, 2))  # so that polling adds about 2% to a wait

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
        with self._request("GET", "/measures.csv", query={"lab": lab, "since": since, "until": until}) as response:
            file.writelines(response.iter_bytes())

    def models(self) -> list[Model]:
        """Every version of each, retired ones included."""
        return self._ask(Page[Model], "GET", "/models").items

    def model(self, reference: str) -> ModelDetails:
        return self._ask(ModelDetails, "GET", _model_path(reference))

    def add_model(
        self, name: str, file: str | os.PathLike[str], source_lab: str | None = None, target_lab: str | None = None
    ) -> ModelDetails:
        """`file` is a path on the server."""
        body = {"name": name, "file": file, "source_lab": source_lab, "target_lab": target_lab}
        return self._ask(ModelDetails, "POST", "/models", body=body)

    def export_model(self, reference: str, file: BinaryIO) -> None:
        """After an error, `file` may hold a part of it."""
        with self._request("GET", f"{_model_path(reference)}/file") as response:
            file.writelines(response.iter_bytes())

    def add_scores(self, reference: str, dataset: str, scores: Mapping[str, float]) -> ModelDetails:
        body = {"dataset": dataset, "scores": dict(scores)}
        return self._ask(ModelDetails, "POST", f"{_model_path(reference)}/scores", body=body)

    def retire_model(self, reference: str) -> ModelDetails:
        return self._ask(ModelDetails, "POST", f"{_model_path(reference)}/retire")

    def promote(self, reference: str, source_lab: str | None = None, target_lab: str | None = None) -> Promotion:
        """The labs default to those that the model was added with."""
        labs = {"source_lab": source_lab, "target_lab": target_lab}
        return self._ask(Promotion, "POST", f"{_model_path(reference)}/promote", body=labs)

    def rollback(self, source_lab: str, target_lab: str) -> Promotion:
        labs = {"source_lab": source_lab, "target_lab": target_lab}
        return self._ask(Promotion, "POST", "/promotions/rollback", body=labs)

    def promotions(self, source_lab: str | None = None, target_lab: str | None = None) -> list[Promotion]:
        """Oldest first."""
        labs = {"source_lab": source_lab, "target_lab": target_lab}
        return self._ask(Page[Promotion], "GET", "/promotions", query=labs).items

    def _pages(self, view: type[Page[_View]], path: str, query: dict[str, object]) -> Iterator[_View]:
        while True:
            page = self._ask(view, "GET", path, query=query)
            yield from page.items
            if page.next is None:
                return
            query["cursor"] = page.next

    def _ask(self, view: type[_View], method: str, path: str, **details: Any) -> _View:
        with self._request(method, path, **details) as response:
            try:
                return view.model_validate_json(response.read())
            except ValidationError:
                raise self._stranger(response) from None

    @contextmanager
    def _request(
        self, method: str, path: str, query: Mapping[str, object] | None = None, body: object = None
    ) -> Iterator[httpx.Response]:
        params = {name: str(value) for name, value in (query or {}).items() if value is not None}
        url = f"{str(self._base()).rstrip('/')}{PREFIX}{path}"
        try:
            content = None if body is None else json.dumps(body, ensure_ascii=False, default=os.fspath).encode()
            with self._http.stream(method, url, params=params, content=content) as response:
                if not response.is_success:
                    raise self._error_in(response)
                yield response
        except UnicodeEncodeError as error:
            raise StainsvcError("A name is not valid Unicode, so it cannot be sent. Rename it.") from error
        except httpx.HTTPError as error:
            remedy = "Check that `stainsvc serve` is running."
            raise UnavailableError(f"No answer from {self._shown()} ({describe(error)}). {remedy}") from error

    def _error_in(self, response: httpx.Response) -> StainsvcError:
        try:
            problem = Problem.model_validate_json(response.read())
        except ValidationError:
            return self._stranger(response)
        return (PROBLEMS[problem.kind][0] if problem.kind in PROBLEMS else StainsvcError)(problem.detail)

    def _stranger(self, response: httpx.Response) -> StainsvcError:
        family = UnavailableError if response.is_server_error else StainsvcError  # a proxy, while the server restarts
        return family(f"{self._shown()} did not answer as stainsvc does (status {response.status_code}). Check it.")

    def _shown(self) -> httpx.URL:
        return self._base().copy_with(userinfo=b"")

    def _base(self) -> httpx.URL:
        """Read anew each time, since the server may have come back on another port."""
        address = self._url or self._from_home(ADDRESS_FILE)
        try:
            url = httpx.URL(address)
        except (httpx.InvalidURL, UnicodeError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) <= 65535:
            raise UsageError(f"'{address}' is not the address of a service. Write it as http://HOST:PORT.")
        return url

    def _from_home(self, name: str) -> str:
        try:
            return (self._home / name).read_text(encoding="utf-8", errors="replace").strip()
        except OSError as error:
            raise UnavailableError(
                f"{self._home / name}: cannot be read ({describe(error)}). "
                f"Start `stainsvc serve`, check --home, or give --{name} or STAINSVC_{name.upper()}."
            ) from None


def _model_path(reference: str) -> str:
    if not is_reference(reference):
        raise UsageError(f"'{reference}' does not name a model. Write NAME or NAME@VERSION.")
    return f"/models/{reference}"
