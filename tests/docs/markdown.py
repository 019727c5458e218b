"""The pages of the manual, and the examples, links and headings in them."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", TOP / "CONTRIBUTING.md", *sorted((TOP / "docs").glob("*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int
    is_exempt: bool
    """It follows `<!-- not run: THE REASON -->`."""


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [
        Block(token.info, token.content, token.map[0] + 1, bool(re.match(r"\s*<!-- not run: \w", previous.content)))
        for previous, token in pairwise(_tokens(page))
        if token.type == "fence"
    ]


def commands(text):
    """Those of a console block. If any line starts with a prompt, the others are output."""
    lines = [line.strip() for line in re.sub(r"\\\n\s*", "", text).splitlines()]
    prompted = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return prompted or [line for line in lines if line and not line.startswith("#")]


def links(page):
    inline = [child for token in _tokens(page) for child in token.children or ()]
    return [each.attrs.get("href") or each.attrs["src"] for each in inline if each.type in ("link_open", "image")]


def anchors(page):
    """As GitHub makes them."""
    headings = [token.content for previous, token in pairwise(_tokens(page)) if previous.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
