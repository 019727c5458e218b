"""The one training loop, which every network shares."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch
from torch import Tensor
from torch.amp.grad_scaler import GradScaler

from stainsvc.base.errors import UsageError
from stainsvc.base.tensor_files import digest_of
from stainsvc.learning.checkpoints import State
from stainsvc.learning.devices import find_device, torch_threads
from stainsvc.learning.feeding import TileFeed, derived_seed
from stainsvc.learning.learner import Learner
from stainsvc.learning.trainer import NetworkTrainer
from stainsvc.methods.lab import Lab
from stainsvc.methods.trainer import Learned, Run
from stainsvc.slides.geometry import ceil_div

CHECKPOINT_SECONDS = 30.0  # or 20 times as long as writing one takes

_SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda done: min(2 * (1 - done), 1),
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "constant": lambda done: 1,
}
_CURVE_POINTS = 200
_REPORT_SECONDS = 1.0
_SMALL_STEP = 1 << 16  # pixels. Up to here more cores gain little, and one gives the same result on any number.


def train(options: NetworkTrainer, source: Lab, target: Lab, run: Run) -> Learned:
    device = find_device(run.device)
    tiles = options.model_dump(include={"steps", "batch", "side", "glass_share", "seed"})
    threads = run.threads if options.batch * options.side**2 > _SMALL_STEP and device.type == "cpu" else 1
    try:
        with torch_threads(threads), _repeatable(device):
            torch.manual_seed(options.seed)
            learner = options.learner(source, target).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            loop = _Loop(options, learner, device, run)
            feed = TileFeed(source, target, device, run.threads, learner.source_colors, **tiles, waiting=loop.report)
            curves = loop.run(feed, _checkpoint_path(options, source, target, run))
            torch.manual_seed(options.seed)
            with torch.no_grad():
                weights = learner.weights(feed)
    except torch.OutOfMemoryError as error:
        raise UsageError(f"Training does not fit in the memory of {device}. Set a smaller batch or side.") from error
    return Learned(weights, feed.pixel_size if learner.acts_on_texture else None, curves, device.type)


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """Leaves the caller's random state and settings as they were."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def _checkpoint_path(options: NetworkTrainer, source: Lab, target: Lab, run: Run) -> Path | None:
    """Named by the recipe and the data, so that no other run takes it for its own."""
    slides = [source.identity, target.identity]
    digest = digest_of({"trainer": type(options).__qualname__, "options": options.model_dump(), "slides": slides})
    return run.folder / f"checkpoint-{digest[:16]}.safetensors" if run.folder else None


class _Loop:
    def __init__(self, options: NetworkTrainer, learner: Learner, device: torch.device, run: Run) -> None:
        self._options, self._learner, self._device, self._run = options, learner, device, run
        self._half = _mixed_precision(device) if learner.mixed_precision else None
        optimizers = learner.optimizers(options.learning_rate)
        self._rates = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers]
        self._state = State(learner, optimizers, GradScaler(enabled=self._half is torch.float16))
        self._steps_per_point = ceil_div(options.steps, _CURVE_POINTS)

    def run(self, feed: TileFeed, checkpoint: Path | None) -> dict[str, list[float]]:
        """Returns the loss curves."""
        state, steps = self._state, self._options.steps
        if checkpoint:
            state.resume(checkpoint, self._device, self._run.warn)
        next_report, next_save = 0.0, time.monotonic() + CHECKPOINT_SECONDS
        with closing(feed.batches(state.step)) as batches:
            for source, target in batches:
                losses = self._step(source, target)
                self._record(losses)
                now, is_last = time.monotonic(), state.step == steps
                if checkpoint and (now >= next_save or is_last):
                    state.save(checkpoint)
                    next_save = time.monotonic() + max(CHECKPOINT_SECONDS, 20 * (time.monotonic() - now))
                if now >= next_report or is_last:
                    self.report({name: loss.item() for name, loss in losses.items()})
                    next_report = now + _REPORT_SECONDS
        return state.curves

    def report(self, losses: dict[str, float] | None = None) -> None:
        self._run.report(self._state.step / self._options.steps, losses or {})

    def _step(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        learner, state, scaler = self._learner, self._state, self._state.scaler
        torch.manual_seed(derived_seed(self._options.seed, 0, state.step))
        share = _SCHEDULES[self._options.schedule](state.step / self._options.steps)
        turns = learner.losses(source, target)
        losses: dict[str, Tensor] = {}
        for optimizer, rates in zip(state.optimizers, self._rates, strict=True):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * share
            with torch.autocast(self._device.type, self._half, enabled=self._half is not None):
                terms = {name: term.float() for name, term in next(turns).items()}
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            optimizer.zero_grad()
            torch.autograd.backward(scaler.scale(torch.stack([*terms.values()]).sum()), inputs=parameters)
            if learner.max_gradient_norm:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(parameters, learner.max_gradient_norm)
            scaler.step(optimizer)
            losses |= {name: term.detach() for name, term in terms.items()}
        scaler.update()
        with torch.no_grad():
            learner.after_step(state.step)
        state.step += 1
        return losses

    def _record(self, losses: dict[str, Tensor]) -> None:
        state = self._state
        state.recent = {name: state.recent.get(name, 0) + loss for name, loss in losses.items()}
        count = (state.step - 1) % self._steps_per_point + 1
        if count < self._steps_per_point and state.step < self._options.steps:
            return
        for name, total in state.recent.items():
            if not math.isfinite(mean := total.item() / count):
                raise UsageError(f"Training diverged by step {state.step:,}. Set a lower learning_rate.")
            state.curves.setdefault(name, []).append(round(mean, 5))
        state.recent = {}


def _mixed_precision(device: torch.device) -> torch.dtype | None:
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
