"""A result, described as the entry that it is to become. The command and the script both add these."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from stainsvc.base.choices import Format, Verdict
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.staining import measure_staining
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.outputs.provenance import Recipe
from stainsvc.qupath.builders import builder_for
from stainsvc.qupath.project import SOURCE, Entry, Project
from stainsvc.qupath.uris import path_in

RESULT = "stainsvc.result"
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
    name: str
    output: str
    """On the machine that made it."""
    format: Format
    builder: dict[str, Any]
    """QuPath's `serverBuilder`, with the desktop's URI."""
    metadata: dict[str, str]
    """Ours, which the source's are to be added to."""

    @classmethod
    def of(
        cls,
        entry: Entry,
        output: str,
        uri: str,
        recipe: Recipe,
        verdict: Verdict,
        reasons: Sequence[str],
        stains: str | None,
    ) -> Self:
        recipe_text = json.dumps(recipe.model_dump(mode="json", exclude_none=True), sort_keys=True)
        digest = hashlib.sha256(f"{entry.key} {recipe_text}".encode()).hexdigest()[:24]
        metadata = {SOURCE: str(entry.id), RESULT: digest, "stainsvc.method": recipe.method}
        metadata |= {"stainsvc.recipe": recipe_text, "stainsvc.verdict": str(verdict)}
        optional = {"stainsvc.reasons": " ".join(reasons), STAINS: stains}
        return cls(
            id=digest,
            source=entry.id,
            source_key=entry.key,
            name=f"{entry.name} ({recipe.method})",
            output=output,
            format=recipe.format,
            builder=builder_for(uri, recipe.format),
            metadata=metadata | {key: value for key, value in optional.items() if value},
        )

    def at(self, uri: str | None) -> Self:
        return self.model_copy(update={"builder": builder_for(uri, self.format)}) if uri else self


def not_yet_in(project: Project, copies: Iterable[Copy]) -> list[Copy]:
    """Each once, leaving out those whose source is gone. A result that was overwritten keeps its one entry."""
    sources = {entry.key for entry in project.entries}
    ours = [entry for entry in project.entries if entry.is_ours]
    ids = {entry.metadata.get(RESULT) for entry in ours}
    places = {(entry.metadata[SOURCE], entry.shown.file) for entry in ours}
    new = []
    for copy in copies:
        place = str(copy.source), path_in(copy.builder["uri"])
        if copy.source_key in sources and copy.id not in ids and place not in places:
            new.append(copy)
            ids.add(copy.id)
            places.add(place)
    return new


@lru_cache(maxsize=1)
def stain_vectors(look: TissueColors) -> str:
    """As QuPath's `setColorDeconvolutionStains` takes them."""
    stains = measure_staining(look, macenko_stains, look.textbook_stains).stains
    first, second, background = (" ".join(f"{value:.5g}" for value in row) for row in (*stains.round(5), look.glass))
    name = "DAB" if look.stain is Stain.DAB else "Eosin"
    vectors = {"Stain 1": "Hematoxylin", "Values 1": first, "Stain 2": name, "Values 2": second}
    return json.dumps({"Name": "stainsvc template", **vectors, "Background": background})
