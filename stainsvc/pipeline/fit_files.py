"""`<stem>.fit.npz`: a slide's verdict and its whole colour map, for programs that have only NumPy.

docs/on-the-fly.md describes the format.
"""

import io
import json
import os
import time
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stainsvc.base.arrays import Pixels
from stainsvc.base.choices import Verdict
from stainsvc.base.errors import InputError, OutputError
from stainsvc.base.files import write_atomically
from stainsvc.base.threads import ordered_map
from stainsvc.color.colormap import ColorMap
from stainsvc.color.lookup import evaluate
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.planning import OVERWRITE_REMEDY, Namesakes
from stainsvc.pipeline.preparing import check_unchanged, prepare
from stainsvc.pipeline.result import Result
from stainsvc.pipeline.steps import explain
from stainsvc.slides.sources import Source

SUFFIX = ".fit.npz"
FORMAT_VERSION = 1

_LARGEST_RECORD = 4_000_000  # bytes


def save_fits(job: Job, sources: Sequence[Source], out_dir: Path) -> Iterator[Result]:
    """In order. A held slide's file has its verdict but no table, and its result no output."""
    namesakes = Namesakes(sources)
    for source in sources:
        started, path = time.perf_counter(), out_dir / f"{source.name}{job.normalizer.output_suffix}{SUFFIX}"
        try:
            namesakes.check_alone(source, "fit")
            if source.path.resolve() in path.resolve().parents:
                raise OutputError(path, "would change a source slide", "Choose another output folder.")
            result = _save_fit(job, source, path)
        except Exception as error:  # noqa: BLE001 - one slide must not end a batch
            result = Result(source=source, error=explain(error, source.path, path))
        yield replace(result, seconds=time.perf_counter() - started)


def _save_fit(job: Job, source: Source, path: Path) -> Result:
    stamp = source.stamp()
    with job.open(source) as slide:
        prepared = prepare(job, source, slide, stamp, path.name, job.settings.threads)
    check_unchanged(source, stamp)
    report, transform = prepared.report, prepared.transform
    if transform is not None and not isinstance(transform, ColorMap):
        cause = f"the fit of method '{job.method}' needs each pixel's neighbours, so it is no table of colours"
        raise InputError(
            source.path, cause, "Choose another method, or distil the model with `stainsvc model distill`."
        )
    record = report.model_dump(
        mode="json", include={"software", "verdict", "reasons", "codes", "recipe", "source", "measures", "transform"}
    ) | {"digest": transform and transform.digest}
    is_done = not job.settings.overwrite and _is_saved(path, record)
    if not is_done:
        arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "verdict": str(report.verdict)}
        arrays |= {
            "reasons": np.array(report.reasons, str),
            "glass": report.measures.glass,
            "record": json.dumps(record),
        }
        if transform:
            arrays["steps"] = _steps(transform, job.settings.threads)
        write_atomically(path, _zipped(arrays))
    return Result(
        source=source,
        output=path if transform else None,
        verdict=report.verdict,
        reasons=report.reasons,
        offset=report.source.offset,
        skipped=is_done,
    )


def _is_saved(path: Path, record: dict[str, Any]) -> bool:
    """Raises OutputError if something else is in its place, other than the record of this slide being held."""
    if not os.path.lexists(path):
        return False
    try:
        with zipfile.ZipFile(path) as archive, archive.open("record.npy") as file:
            saved = json.loads(str(np.load(io.BytesIO(file.read(_LARGEST_RECORD)))))
        is_same_slide = saved["source"]["fingerprint"] == record["source"]["fingerprint"]
        if is_same_slide and saved["verdict"] == Verdict.HOLD and saved["digest"] is None:
            return False
        if is_same_slide and saved["digest"] == record["digest"]:
            return True
    except Exception as error:  # whatever the file is, it is not ours
        raise OutputError(path, "already exists and is not a saved fit", OVERWRITE_REMEDY) from error
    raise OutputError(path, "already exists, from another slide or recipe", OVERWRITE_REMEDY)


def _steps(color_map: ColorMap, threads: int) -> Pixels:
    """(3, red, green, blue): each result less that of the next lower blue, modulo 256, which compresses well."""
    without_red = np.indices((1, 256, 256), np.uint8).reshape(3, -1).T
    steps = np.empty((3, 256, 256, 256), np.uint8)

    def fill(red: int) -> None:
        mapped = evaluate(color_map.map_colors, without_red + np.array([red, 0, 0], np.uint8))
        steps[:, red] = np.diff(mapped.T.reshape(3, 256, 256), prepend=np.uint8(0))

    list(ordered_map(fill, range(256), threads))
    return steps


def _zipped(arrays: dict[str, Any]) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays)
    return content.getvalue()
