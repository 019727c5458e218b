"""How `--help` lists commands."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from typer import Typer
from typer.core import TyperGroup


class Listing(TyperGroup):
    """Under headings, and with whole summaries. Typer cuts them short, and has headings only with rich loaded."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None)
            summary = command.get_short_help_str(limit=200)
            sections[heading if isinstance(heading, str) else "Commands"].append((name, summary))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def add_commands(app: Typer, heading: str, *commands: Callable[..., None], **groups: Typer) -> None:
    for command in commands:
        app.command(rich_help_panel=heading)(command)
    for name, group in groups.items():
        app.add_typer(group, name=name, cls=Listing, rich_help_panel=heading)
