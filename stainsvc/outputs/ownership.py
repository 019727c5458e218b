"""Recognizing our own results."""

from contextlib import suppress
from pathlib import Path

from stainsvc.outputs.formats import WRITERS
from stainsvc.outputs.provenance import Provenance
from stainsvc.slides.file_types import is_file


def is_our_output(path: Path) -> bool:
    """Whatever it has been renamed to."""
    if is_file(path) or is_file(path / ".zattrs"):  # and so not a pipe, which would block
        for writer in WRITERS.values():
            with suppress(Exception):  # it is not ours, or of another format
                return bool(Provenance.model_validate_json(writer.read_provenance(path)))
    return False
