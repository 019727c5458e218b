"""What our pages share: each is one file that loads nothing else, and in which users' text stays text."""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import simplejpeg
from jinja2 import DictLoader, Environment, StrictUndefined
from markupsafe import Markup

from stainsvc.base.arrays import Pixels
from stainsvc.base.text import readable
from stainsvc.base.units import counted
from stainsvc.base.version import SOFTWARE
from stainsvc.qc.pages.images import data_url


def render(template: Path, style: str = "", **values: object) -> str:
    """`template` extends "document.html", and fills its blocks `title`, `subtitle` and `main`.

    `style` is added to base.css. The content policy allows no other style, so no style attributes either.
    """
    return "".join(render_in_pieces(template, style, "", values))


def render_in_pieces(template: Path, style: str, script: str, values: dict[str, object]) -> Iterator[str]:
    environment = Environment(
        loader=DictLoader({name: asset(Path(__file__).with_name(name)) for name in ("document.html", "grid.html")}),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.filters |= {"readable": readable, "counted": counted}
    style = asset(Path(__file__).with_name("base.css")) + style
    own = f"style-src {_digest(style)}; script-src {_digest(script)}"
    policy = f"default-src 'none'; img-src data:; {own}; base-uri 'none'; form-action 'none'"
    return environment.from_string(asset(template)).generate(
        values, policy=Markup(policy), style=Markup(style), script=Markup(script), software=SOFTWARE
    )


def asset(path: Path) -> str:
    """Indentation is for us; it would be a tenth of a long page."""
    return "".join(f"{line.lstrip()}\n" for line in path.read_text(encoding="utf-8").splitlines())


def picture_url(rgb: Pixels) -> str:
    """With colour at full resolution, for pictures that are there to be compared."""
    return data_url("jpeg", simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 85, "RGB", "444"))


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
