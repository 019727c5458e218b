"""The outlines in a GeoJSON file, as QuPath exports them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stainsvc.base.arrays import Floats
from stainsvc.base.errors import InputError
from stainsvc.base.json_files import MISSHAPEN, describe_misshapen, parse_json, read_limited
from stainsvc.slides.limits import MAX_SIDE

MAX_FILE_BYTES = 100_000_000
MAX_NESTING = 8  # collections in collections
UNCLASSIFIED = "Unclassified"

_EXPORT = "Export only the annotations from QuPath, as GeoJSON without compression."
_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_MEMBERS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}
_DETECTIONS = ("detection", "cell", "tile", "pathdetectionobject", "pathcellobject", "pathtileobject")


class Outline(NamedTuple):
    """One polygon."""

    label: str
    """Its class, such as "Tumor" or "Tumor: Positive"."""
    is_detection: bool
    rings: list[Floats]
    """Each (N, 2) x and y: the outer one, then the holes."""


def read_outlines(path: Path) -> list[Outline]:
    """Points and lines have no area, and are left out. Raises InputError."""
    content = parse_json(read_limited(path, MAX_FILE_BYTES, _EXPORT), path, _EXPORT)
    try:
        return list(_outlines(content, UNCLASSIFIED, False, 0))
    except MISSHAPEN as error:
        raise InputError(path, f"is not GeoJSON of a slide ({describe_misshapen(error)})", _EXPORT) from error


def _outlines(item: Any, label: str, is_detection: bool, depth: int) -> Iterator[Outline]:
    if depth > MAX_NESTING:
        raise ValueError(f"it is nested more than {MAX_NESTING} deep")
    kind = None if isinstance(item, list) else item["type"]
    if kind in ("Polygon", "MultiPolygon"):
        polygons = [item["coordinates"]] if kind == "Polygon" else item["coordinates"]
        yield from (Outline(label, is_detection, list(map(_ring, rings))) for rings in polygons if any(rings))
        return
    if kind is None:
        members = item
    elif kind == "Feature":
        properties = item.get("properties") or {}
        object_type = properties.get("objectType") or properties.get("object_type") or item.get("id")
        label, is_detection = _label(properties.get("classification")), str(object_type).lower() in _DETECTIONS
        members = [item["geometry"]] if item.get("geometry") else []
    elif kind in _WITHOUT_AREA:
        members = []
    elif kind in _MEMBERS:
        members = item[_MEMBERS[kind]]
    else:
        raise ValueError(f"it has the unknown type '{kind!s:.40}'")
    for member in members:
        yield from _outlines(member, label, is_detection, depth + 1)


def _label(classification: Any) -> str:
    if isinstance(classification, dict):
        classification = classification.get("names") or classification.get("name")
    return ": ".join(classification) if isinstance(classification, list) else str(classification or UNCLASSIFIED)


def _ring(positions: Any) -> Floats:
    ring = np.array(positions, np.float64)
    if ring.ndim != 2 or ring.shape[1] not in (2, 3) or len(ring) < 3:
        raise ValueError("a ring needs three or more positions of x and y")
    if not (np.abs(ring) <= 2 * MAX_SIDE).all():
        raise ValueError(f"a coordinate is not a number of pixels up to {2 * MAX_SIDE:,}")
    return ring[:, :2]
