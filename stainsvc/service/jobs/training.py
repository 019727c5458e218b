"""Putting a training run on the queue."""

from pydantic import Field

from stainsvc.base.errors import InputError, UsageError
from stainsvc.catalog import models
from stainsvc.catalog.database import storable
from stainsvc.catalog.jobs import NewJob
from stainsvc.catalog.location import Location
from stainsvc.methods.registry import find_method
from stainsvc.service.context import Service
from stainsvc.service.jobs.pinning import locate_output
from stainsvc.service.jobs.submitting import Submitted, enqueue, key_and_digest, repeated
from stainsvc.service.model_shelf import Labs
from stainsvc.service.orders import Label, Options, Ticket
from stainsvc.slides.pixel_size import Microns
from stainsvc.training.train import Training

_FOLDER = "A folder of its slides or images: an absolute path in a storage root, or ROOT/PATH."


class TrainingOrder(Labs):
    """The options of `stainsvc train` that make sense for a queued run."""

    name: str = Field(max_length=64, description="The model becomes its next version in the catalog.")
    method: Label
    preset: Label | None = None
    options: Options = Field(default_factory=dict)
    source_mpp: Microns | None = Field(None, description="The source lab's pixel size, whatever its files say.")
    target_lab_mpp: Microns | None = Field(None, description="Likewise, of the target lab.")


class TrainingSubmission(TrainingOrder, Ticket):
    source: str = Field(min_length=1, max_length=4096, description=f"The lab to learn from. {_FOLDER}")
    target: str = Field(min_length=1, max_length=4096, description=f"The lab whose look to learn. {_FOLDER}")


class TrainingRequest(TrainingOrder):
    """What a training job stores."""

    source: Location
    target: Location
    output: Location
    """The folder in which it keeps its checkpoints."""


def submit_training(service: Service, submission: TrainingSubmission, actor: str) -> Submitted:
    """The method and its options are checked now, and the slides by the worker."""
    if earlier := repeated(service, [submission], actor):
        return earlier[0]
    models.versions.check_name(submission.name)
    submission.pair()
    training = Training.create(submission.method, submission.preset, submission.options, read_files=False)
    source, target = _folder(service, submission.source), _folder(service, submission.target)
    if source == target:
        raise UsageError("The source and the target are the same folder. Give one for each lab.")
    order = submission.model_dump(include=set(TrainingOrder.model_fields)) | {"preset": training.preset}
    folders = {"source": source, "target": target, "output": locate_output(service, service.config.output_folder)}
    key, digest = key_and_digest(service, submission, actor)
    new = NewJob(
        name=submission.name,
        request=TrainingRequest.model_validate(order | folders).model_dump(mode="json"),
        uses_gpu=find_method(submission.method).uses_gpu,
        priority=submission.priority,
        lab=submission.source_lab,
        reference=submission.reference,
        idempotency_key=key,
        submission_digest=digest,
    )
    return enqueue(service, [new], actor)[0]


def _folder(service: Service, given: str) -> Location:
    location = service.storage.locate_source(given)
    if storable(location.path) != location.path:
        raise InputError(storable(given), "its name is not valid Unicode", "Rename it.")
    if not (path := service.storage.path_of(location)).is_dir():
        raise InputError(path, "is not a folder", "Give a folder of the lab's slides or images.")
    return location
