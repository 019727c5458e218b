"""Everything that needs a CUDA GPU: its tests, the speed of training, and whole slides from file to pyramid.

python -m benchmarks.cuda [tests] [slides] [--gigapixels N] [--steps N] [--threads N] [--work FOLDER]
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import torch

import stainsvc
from benchmarks.slides import base_picture, make_slide
from stainsvc.base.threads import available_cores
from stainsvc.learning.devices import find_device
from stainsvc.methods.contract.scans import SOURCE, TARGET
from stainsvc.methods.lab import Lab
from stainsvc.methods.trainer import Run
from stainsvc.slides.synthetic import generate_section, write_slide
from stainsvc.training.train import Training

ROOT = Path(__file__).parents[1]
TESTS = [path for path in sorted(ROOT.glob("tests/*/test_*.py")) if "mark.cuda" in path.read_text(encoding="utf-8")]
MODELS = {"quick": ("quick", {})} | {name: ("paper", {"generator": name}) for name in ("4B", "6B", "8B")}


def make_lab(scanner, folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        write_slide(folder / f"{seed}.svs", scanner.scan(generate_section((1500, 1500), seed, tissue_share=0.8)))
    return Lab.gather([folder])


def train(name, labs, arguments):
    """The model's file, and steps a second from the first report after the start to the last."""
    preset, options = MODELS[name]
    reports = []

    def report(done, losses):
        if losses:  # the gate reports none
            reports.append((done * arguments.steps, time.perf_counter()))

    run = Run(device=arguments.device, threads=available_cores(), report=report)
    model = Training.create("staincut", preset, options | {"steps": arguments.steps}).run(*labs, run)
    model.save(path := arguments.work / f"{name}.safetensors")
    (first, started), (last, ended) = reports[0], reports[-1]
    return path, (last - first) / (ended - started)


def seconds_for(action, out, repeats):
    times = []
    for _ in range(repeats):
        shutil.rmtree(out, ignore_errors=True)
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def time_slide(slide, model, arguments):
    """MP/s to Zarr and to TIFF in a process that has started, as a worker's has, and of a whole command."""
    out, settings = arguments.work / "out", {"model": model, "device": arguments.device, "threads": arguments.threads}
    options = [f"--{name}={value}" for name, value in settings.items()]
    command = [sys.executable, "-m", "stainsvc", "normalize", slide, "-o", out, "--force", *options]
    # Forced, since so short a training may be held. Every check still runs.
    normalize = partial(stainsvc.normalize, slide, out, force=True, **settings)
    seconds = [seconds_for(partial(normalize, format=each), out, arguments.repeats) for each in ("zarr", "tiff")]
    seconds.append(seconds_for(partial(subprocess.run, command, check=True, capture_output=True), out, 1))
    return [1000 * arguments.gigapixels / each for each in seconds]


def time_slides(arguments):
    work, size = arguments.work, arguments.gigapixels
    labs = make_lab(SOURCE, work / "source", (1, 2)), make_lab(TARGET, work / "target", (3, 4))
    third = make_slide(work / f"third-{size}.svs", base_picture(None), size)
    whole = make_slide(work / f"whole-{size}.svs", SOURCE.scan(generate_section((2221, 2967), tissue_share=1)), size)
    print("| Model | Training steps a second | Tissue | Zarr, MP/s | TIFF, MP/s | Whole command, Zarr, MP/s |")
    print("|---|---|---|---|---|---|")
    for name in arguments.models:
        model, rate = train(name, labs, arguments)
        for tissue, slide in {"a third": third, **({"all": whole} if name == "4B" else {})}.items():
            rates = " | ".join(f"{each:.0f}" for each in time_slide(slide, model, arguments))
            print(f"| {name} | {rate:.0f} | {tissue} | {rates} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["tests", "slides"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--gigapixels", type=float, default=1)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=min(available_cores(), 8), help="for rendering")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--work", type=Path, default=ROOT / "benchmarks" / "work" / "cuda")
    arguments = parser.parse_args()
    device = find_device(arguments.device)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"{name}, {available_cores()} cores, torch {torch.__version__}\n", flush=True)
    failed = "tests" in arguments.suites and subprocess.call([sys.executable, "-m", "pytest", "-q", *TESTS], cwd=ROOT)
    if "slides" in arguments.suites:
        time_slides(arguments)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
