"""What the commands that make a model file share."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stainsvc.base.text import printable
from stainsvc.base.units import counted
from stainsvc.cli.recipe_options import Device, LocalThreads
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.methods.lab import Lab
    from stainsvc.methods.model import Model

SourceSlides = Annotated[
    list[Path], Option("--source", metavar="DIR", help="Slides or images of the lab to start from. May be repeated.")
]
TargetSlides = Annotated[
    list[Path], Option("--target", metavar="DIR", help="Slides or images of the lab to arrive at. May be repeated.")
]
SourceLabMpp = Annotated[
    float | None, Option(metavar="MICRONS", help="The pixel size of the --source slides, whatever they say.")
]
TargetLabMpp = Annotated[float | None, Option(metavar="MICRONS", help="Likewise, of the --target slides.")]

_SECONDS_BETWEEN_LINES = 30  # where there is no terminal to draw a bar on


@dataclass(frozen=True)
class TrainingOptions:
    """What to train, here or on a service."""

    method: Annotated[
        str, Option(metavar="M", help="Such as transport, calibration or staincut. See `stainsvc plugins`.")
    ]
    preset: Annotated[str | None, Option(metavar="P", help="Such as quick or paper.  [default: the first]")] = None
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="An option of the training.")
    ] = None


@dataclass(frozen=True)
class MakingOptions:
    out: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model to write. Its page is FILE.html.")]
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing model.")] = False
    source_mpp: SourceLabMpp = None
    target_lab_mpp: TargetLabMpp = None
    threads: LocalThreads = None
    device: Device = "auto"


class Making:
    """One such command. Creating it checks the options and the output, before any slow work."""

    def __init__(self, command: str, options: MakingOptions) -> None:
        from stainsvc.methods.trainer import Run
        from stainsvc.training.api import Settings
        from stainsvc.training.destination import Destination

        given = {name: value for name, value in asdict(options).items() if name in Settings.model_fields}
        self._settings = Settings.from_options(command, given)
        self._warnings: list[str] = []
        self.run = Run(device=self._settings.device, threads=self._settings.threads, warn=self._warn)
        self.destination = Destination(options.out, options.overwrite)
        self.destination.check()

    def source_lab(self, inputs: list[Path]) -> "Lab":
        return self._gather("Source", inputs, self._settings.source_mpp)

    def target_lab(self, inputs: list[Path]) -> "Lab":
        return self._gather("Target", inputs, self._settings.target_lab_mpp)

    def publish(self, model: "Model", source: "Lab", target: "Lab | None") -> None:
        from stainsvc.training.page import SCORES, write_page

        self.destination.save(model)
        verdict = "passes the gate" if model.passes_gate else "FAILS the gate, so do not rely on it"
        say(f"{self.destination.path}: {model.method} model {model.digest[:12]}, which {verdict}")
        for name, value in model.scores.items():
            say(f"  {SCORES.get(name, name)}: {value:.4g}")
        write_page(self.destination.page, model, source, target, self._warnings, self.run)
        say(f"Page: {self.destination.page}")

    def _gather(self, side: str, inputs: list[Path], pixel_size: float | None) -> "Lab":
        from stainsvc.methods.lab import Lab

        lab = Lab.gather(inputs, self.run.threads, pixel_size)
        size = f"{lab.pixel_size:.3g} µm a pixel" if lab.pixel_size else "pixel size unknown"
        say(f"{side}: {counted(len(lab.members), 'slide')}, {lab.pooled.stain}, {size}")
        return lab

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        say(f"warning: {message}")


@contextmanager
def loss_bar() -> Iterator[Callable[[float, Mapping[str, float]], None]]:
    """Yields a Run's `report`: a bar on a terminal, and elsewhere a line now and then."""

    def described(done: float, losses: Mapping[str, float]) -> str:
        return printable("  ".join(f"{name} {value:.3g}" for name, value in losses.items())) or "checking" * (done >= 1)

    if not sys.stderr.isatty():
        last = time.monotonic()

        def tell(done: float, losses: Mapping[str, float]) -> None:
            nonlocal last
            if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                say(f"{done:.0%}  {described(done, losses)}".rstrip())

        yield tell
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    text = TextColumn("left  {task.description}", markup=False)
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), text, console=console, transient=True
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, losses: bar.update(task, completed=done, description=described(done, losses))
