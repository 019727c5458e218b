"""A result, described as the entry that it is to become. The command and the script both add these."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator

from stainsvc.base.choices import Format, Verdict
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.staining import measure_staining
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.outputs.formats import WRITERS
from stainsvc.outputs.provenance import Provenance, Recipe
from stainsvc.qupath.builders import builder_for
from stainsvc.qupath.project import SOURCE, Entry, Project
from stainsvc.qupath.uris import path_in

RESULT = "stainsvc.result"
RECIPE = "stainsvc.recipe"
PROJECT = "stainsvc.project"
"""When the source's project was created. Imported into another, an entry's source id would name a stranger."""
STAINS = "stainsvc.stains"
PENDING = "stainsvc.pending"
"""What only QuPath can still give the entry: "objects" with the image type and stain vectors, or just "stains"."""


class Copy(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    format_version: Literal[1] = 1
    id: str
    """The same for one entry and recipe, wherever the result was made."""
    source: int
    """The id of the entry that it was made from."""
    source_key: str
    fingerprint: str
    """Of the source's file."""
    name: str
    output: str
    """On the machine that made it."""
    format: Format
    builder: dict[str, Any]
    """QuPath's `serverBuilder`, with the desktop's URI."""
    metadata: dict[str, str]
    """Ours, which the source's are to be added to."""

    @field_validator("builder")
    @classmethod
    def _names_a_file(cls, builder: dict[str, Any]) -> dict[str, Any]:
        if path_in(str(builder.get("uri"))) is None:
            raise ValueError("it needs the URI of a file")
        return builder

    @classmethod
    def of(
        cls,
        entry: Entry,
        fingerprint: str,
        output: str,
        uri: str,
        recipe: Recipe,
        verdict: Verdict,
        reasons: Sequence[str],
        stains: str | None,
    ) -> Self:
        digest = hashlib.sha256(f"{entry.key} {_text_of(recipe)}".encode()).hexdigest()[:24]
        metadata = {SOURCE: str(entry.id), PROJECT: str(entry.project_created), RESULT: digest}
        metadata |= {"stainsvc.method": recipe.method, RECIPE: _text_of(recipe), "stainsvc.verdict": str(verdict)}
        optional = {"stainsvc.reasons": " ".join(reasons), STAINS: stains}
        return cls(
            id=digest,
            source=entry.id,
            source_key=entry.key,
            fingerprint=fingerprint,
            name=f"{entry.name} ({recipe.method})",
            output=output,
            format=recipe.format,
            builder=builder_for(uri, recipe.format),
            metadata=metadata | {key: value for key, value in optional.items() if value},
        )

    def at(self, uri: str | None) -> Self:
        return self.model_copy(update={"builder": builder_for(uri, self.format)}) if uri else self

    def describes(self, output: Path) -> bool:
        """False if that is gone, or was overwritten from another slide or recipe."""
        with suppress(Exception):  # each library raises what it likes
            made = Provenance.model_validate_json(WRITERS[self.format].read_provenance(output))
            return (made.source, _text_of(made.recipe)) == (self.fingerprint, self.metadata[RECIPE])
        return False


def _text_of(recipe: Recipe) -> str:
    return json.dumps(recipe.model_dump(mode="json", exclude_none=True), sort_keys=True)


def with_their_entries(project: Project, copies: Iterable[Copy]) -> Iterator[tuple[Copy, Entry | None]]:
    """Each once, with any entry that has its id or shows its output. Those whose source is gone are left out."""
    sources = {entry.key for entry in project.entries}
    ours = [entry for entry in project.entries if entry.is_ours]
    by_id = {entry.metadata.get(RESULT): entry for entry in ours}
    by_place = {(entry.metadata[SOURCE], entry.shown.file): entry for entry in ours}
    for copy in {copy.id: copy for copy in copies if copy.source_key in sources}.values():
        yield copy, by_id.get(copy.id) or by_place.get((str(copy.source), path_in(copy.builder["uri"])))


def not_yet_in(project: Project, copies: Iterable[Copy]) -> list[Copy]:
    return [copy for copy, entry in with_their_entries(project, copies) if entry is None]


@lru_cache(maxsize=1)
def stain_vectors(look: TissueColors) -> str:
    """As QuPath's `setColorDeconvolutionStains` takes them."""
    stains = measure_staining(look, macenko_stains, look.textbook_stains).stains
    first, second, background = (" ".join(f"{value:.5g}" for value in row) for row in (*stains.round(5), look.glass))
    name = "DAB" if look.stain is Stain.DAB else "Eosin"
    vectors = {"Stain 1": "Hematoxylin", "Values 1": first, "Stain 2": name, "Values 2": second}
    return json.dumps({"Name": "stainsvc template", **vectors, "Background": background})
