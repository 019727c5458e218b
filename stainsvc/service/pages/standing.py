"""Where a job stands, in a word and in a sentence."""

from pathlib import PurePosixPath
from typing import NamedTuple

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.base.text import readable
from stainsvc.catalog.jobs import JobRecord


class Standing(NamedTuple):
    badge: str
    """The class that gives it a shape and a colour."""
    word: str
    sentence: str


_BY_STATE = {
    State.QUEUED: Standing("waiting", "Queued", "It waits for a worker."),
    State.RUNNING: Standing("working", "Running", "A worker is at it."),
    State.PUBLISHING: Standing("working", "Publishing", "The result is whole, and is being given its name."),
    State.FAILED: Standing("failed", "Failed", "There is no result."),
    State.CANCELLED: Standing("stopped", "Cancelled", "There is no result."),
    State.HELD: Standing("hold", "Held", "Quality control stopped this slide. Nothing was published."),
}
_BY_REVIEW = {
    Review.ACCEPTED: Standing("pass", "Accepted", "Quality control had doubts, but a reviewer accepted the result."),
    Review.REJECTED: Standing("stopped", "Rejected", "A reviewer rejected this result. It is not published."),
    Review.RERUN: Standing("stopped", "Rerun", "A reviewer rejected this result, and chose another recipe."),
}
_BY_VERDICT = {
    Verdict.PASS: Standing("pass", "Passed", "Quality control found nothing wrong. The result is published."),
    Verdict.REVIEW: Standing("review", "Review", "The result is published, but someone should look at it."),
    Verdict.HOLD: Standing("hold", "Forced", "Quality control would have stopped this slide, but it was forced."),
}
_TRAINED = {
    Verdict.PASS: Standing("pass", "Passed", "The model is in the catalog, and passed its gate."),
    Verdict.REVIEW: Standing("review", "Review", "The model is in the catalog, but failed its gate."),
}


def standing(job: JobRecord) -> Standing:
    if job.state in (State.DONE, State.HELD) and job.review in _BY_REVIEW:
        return _BY_REVIEW[job.review]
    if job.state is State.DONE:
        return (_TRAINED if job.is_training else _BY_VERDICT)[job.verdict or Verdict.PASS]
    return _BY_STATE[job.state]


def trouble(job: JobRecord) -> str:
    """Why it failed or waits for a review, without the path that an error begins with."""
    if job.error and job.slide:
        cause = job.error.rpartition(f"{PurePosixPath(job.slide.path).name}: ")[2]
        return readable(cause[:1].upper() + cause[1:])
    return readable(job.error or (job.reasons[0] if job.reasons and job.review is Review.PENDING else ""))


def title(job: JobRecord) -> str:
    if job.is_training:
        return readable(f"Training of {job.request['name']}")
    return readable(PurePosixPath(job.name).name) if job.name else "Purged slide"
