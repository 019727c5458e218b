"""The page beside a model file: its gate, scores, pictures and loss curves."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from markupsafe import Markup, escape

from stainsvc.base.files import write_atomically
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model
from stainsvc.methods.trainer import Run
from stainsvc.qc.pages.document import asset, picture_url, render
from stainsvc.training.trials import TILE_SIDE, try_model

SCORES = {
    "distance_before": "Colour distance to the target, before (CIELAB)",
    "distance_after": "Colour distance to the target, after (CIELAB)",
    "structure_kept": "Structure kept (1 is all)",
    "held_back_slides": "Slides held back from training for these checks",
    "psnr_to_teacher": "PSNR against the model that it was distilled from (dB)",
    "teacher_psnr": "That model's PSNR against the target's scans (dB)",
    "psnr_lost": "PSNR lost by distilling (dB)",
}

_MARK = Markup('<meta name="stainsvc" content="model page">')
_EXAMPLES = 5
_WIDTH, _HEIGHT = 300, 130  # of a curve's plotting area, in SVG units


def write_page(path: Path, model: Model, source: Lab, target: Lab | None, warnings: Sequence[str], run: Run) -> None:
    trials = list(try_model(model, source, _EXAMPLES, _EXAMPLES, run))
    # One tile of each slide, before a second of any.
    rows = {
        "Source lab": np.stack([trial.before for trial in trials], axis=1),
        "Through the model": np.stack([trial.after for trial in trials], axis=1),
    }
    if target:
        rows["Target lab, other places"] = target.tiles(_EXAMPLES, TILE_SIDE, model.pixel_size or source.pixel_size, 0)
    page = render(
        Path(__file__).with_name("page.html"),
        asset(Path(__file__).with_name("page.css")),
        mark=_MARK,
        name=path.stem,
        model=model,
        warnings=warnings,
        scores={SCORES.get(name, name): f"{value:.4g}" for name, value in model.scores.items()},
        rows={
            label: [picture_url(tile) for tile in tiles.reshape(-1, TILE_SIDE, TILE_SIDE, 3)[:_EXAMPLES]]
            for label, tiles in rows.items()
        },
        curves={name: loss_curve(name, values) for name, values in model.losses.items() if len(values) > 1},
    )
    write_atomically(path, page.encode())


def is_model_page(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _MARK.encode() in file.read(1000)
    return False


def loss_curve(name: str, values: Sequence[float]) -> Markup:
    """On a scale that leaves out the highest few values, since a first loss can dwarf all the rest."""
    low = min(values)
    high = max(float(np.quantile(values, 0.98, method="higher")), low + 1e-9)
    heights = _HEIGHT * np.clip(np.subtract(high, values) / (high - low), 0, 1)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(np.linspace(0, _WIDTH, len(values)), heights, strict=True))
    return Markup(
        f'<svg class="plot" viewBox="-56 -6 {_WIDTH + 62} {_HEIGHT + 28}" role="img" aria-label="{escape(name)}">'
        f'<rect class="frame" width="{_WIDTH}" height="{_HEIGHT}"/><polyline class="curve" points="{points}"/>'
        f'<text class="end" x="-7" y="8">{high:.3g}</text><text class="end" x="-7" y="{_HEIGHT}">{low:.3g}</text>'
        f'<text x="{_WIDTH // 2}" y="{_HEIGHT + 17}">from the first step to the last</text></svg>'
    )
