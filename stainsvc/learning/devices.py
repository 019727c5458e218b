"""Where torch computes. This module can be imported without torch, and says so clearly when it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from stainsvc.base.errors import PluginError, UsageError

if TYPE_CHECKING:
    import torch


def require_torch() -> None:
    """Call before importing a module that imports torch."""
    if find_spec("torch") is None:
        raise PluginError('Networks need PyTorch, which is not installed. Run: pip install "stainsvc[torch]"')


def find_device(name: str) -> "torch.device":
    """`auto` is CUDA, else MPS, else the CPU. Raises UsageError for a device that this machine lacks."""
    require_torch()
    import torch

    if name == "cpu":  # without asking about CUDA, after which a forked process could not use it
        return torch.device("cpu")
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        hint = " This build of PyTorch has no CUDA." if name.startswith("cuda") and not torch.version.cuda else ""
        raise UsageError(f"There is no device '{name}' here.{hint} Choose from: auto, {', '.join(present)}.")
    return torch.device(wanted)


def half_precision(device: "torch.device") -> "torch.dtype | None":
    """The 16-bit type in which a device runs a frozen network faster, if it has one."""
    import torch

    if device.type != "cpu":
        return torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """How many cores the calling thread's torch operations use, which decides the order in which they add."""
    import torch

    before = torch.get_num_threads()
    if before != count:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if before != count:
            torch.set_num_threads(before)
