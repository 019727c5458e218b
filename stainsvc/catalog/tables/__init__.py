"""The declared schema. The migrations must give exactly this, which a test checks on both databases."""

from stainsvc.catalog.tables.columns import metadata
from stainsvc.catalog.tables.drift import drift_alerts, drift_points, drift_series
from stainsvc.catalog.tables.installation import (
    identity,
    labs,
    notices,
    roots,
    scanners,
    sign_ins,
    tokens,
    watches,
    workers,
)
from stainsvc.catalog.tables.shelves import model_pieces, model_scores, models, promotions, templates
from stainsvc.catalog.tables.work import events, jobs, measures, output_names, parts, slides, stagings

__all__ = [
    "drift_alerts",
    "drift_points",
    "drift_series",
    "events",
    "identity",
    "jobs",
    "labs",
    "measures",
    "metadata",
    "model_pieces",
    "model_scores",
    "models",
    "notices",
    "output_names",
    "parts",
    "promotions",
    "roots",
    "scanners",
    "sign_ins",
    "slides",
    "stagings",
    "templates",
    "tokens",
    "watches",
    "workers",
]
