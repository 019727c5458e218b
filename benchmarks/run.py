"""Time whole stainsvc processes beside the libvips baseline and the decode-only limit.

python -m benchmarks.run [SUITE...] [--source SLIDE] [--repeats N]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.slides import base_picture, make_slide
from stainsvc import train
from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.slides.synthetic import write_slide

THREADS = "2"
OTHER_METHODS = ("ruifrok", "khan", "histogram", "luminosity", "iche")
WORK = Path(__file__).parent / "work"
OUT = WORK / "out"


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    stdout: str


def run_process(*arguments):
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    if hasattr(os, "sync"):
        os.sync()  # so that no run pays for the one before
    environment = os.environ | {"VIPS_CONCURRENCY": THREADS}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, "-m", *map(str, arguments)], stdout=stdout, stderr=stderr, env=environment
        )
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        stdout.seek(0), stderr.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(stderr.read())
        return Run(seconds, peak, stdout.read())


def peer(name, *arguments):
    def measure():
        run = run_process("benchmarks.peers", name, *arguments)
        return Run(float(run.stdout), run.peak_bytes, "")

    return measure


def ours(source, *options):
    return lambda: run_process("stainsvc", "normalize", source, "-o", OUT, "--threads", THREADS, *options)


def compare(title, megapixels, contenders, repeats):
    """Contenders take turns, so that a machine's drift hits all alike. Ratios are to the first."""
    runs, sizes, checks = {name: [] for name in contenders}, {}, {}
    for _ in range(repeats):
        for name, measure in contenders.items():
            runs[name].append(measure())
            sizes[name] = sum(path.stat().st_size for path in OUT.rglob("*") if path.is_file())
            checks[name] = _checking_seconds()
    print(f"\n{title}\n\n| | Seconds | Range | MP/s | Speed-up | Peak memory, MB | Output, MB | Sample, fit, QC, s |")
    print("|---|---|---|---|---|---|---|---|")
    reference = statistics.median(run.seconds for run in next(iter(runs.values())))
    for name, timed in runs.items():
        seconds = [run.seconds for run in timed]
        median, peak = statistics.median(seconds), max(run.peak_bytes for run in timed)
        print(
            f"| {name} | {median:.2f} | {min(seconds):.2f} to {max(seconds):.2f} | {megapixels / median:.0f} "
            f"| {reference / median:.2f} | {peak / 1e6:.0f} | {sizes[name] / 1e6:.0f} | {checks[name]} |",
            flush=True,
        )


def _checking_seconds():
    reports = list(OUT.glob("*.qc.json"))
    if len(reports) != 1:
        return ""
    timings = json.loads(reports[0].read_bytes())["timings"]
    return f"{timings['sample'] + timings['fit_and_check'] + timings['pictures']:.2f}"


def both_formats(slide, method=DEFAULT_METHOD):
    return {
        f"stainsvc {method}, {format}": ours(slide, "--method", method, "--format", format, "--levels", "halve")
        for format in ("zarr", "tiff")
    }


def gigapixel(picture, folder, repeats):
    slide = make_slide(folder / "1gp.svs", picture, 1)
    contenders = {"libvips baseline": peer("libvips", slide, OUT / "vips.tif")}
    for method in ("macenko", "vahadane", "reinhard"):
        contenders |= both_formats(slide, method)
    contenders["decoding only"] = peer("decode_tiles", slide, THREADS)
    compare(f"1 gigapixel, JPEG, {slide.stat().st_size / 1e6:.0f} MB", 1000, contenders, repeats)


def methods(picture, folder, repeats):
    """The models are from the picture to a darker, bluer copy of it."""
    slide, labs = make_slide(folder / "1gp.svs", picture, 1), (folder / "lab-a", folder / "lab-b")
    for lab, powers in zip(labs, (1, np.array([1.3, 1.1, 0.9])), strict=True):
        lab.mkdir(exist_ok=True)
        write_slide(lab / "slide.svs", (255 * (picture / 255) ** powers).astype(np.uint8))
    choices = {name: ("--method", name) for name in (DEFAULT_METHOD, *OTHER_METHODS)}
    for name in ("transport", "calibration"):
        train(name, *labs).save(folder / f"{name}.model")
        choices[name] = "--model", folder / f"{name}.model"
    as_tiff = "--format", "tiff", "--levels", "halve"
    compare("1 gigapixel to TIFF", 1000, {name: ours(slide, *how, *as_tiff) for name, how in choices.items()}, repeats)


def decoders(picture, folder, repeats):
    slide = make_slide(folder / "j2k.svs", picture, 0.25, codec="jpeg2000")
    contenders = {"decoding only": peer("decode_tiles", slide, THREADS), **both_formats(slide)}
    compare("0.25 gigapixels, JPEG 2000", 250, contenders, repeats)
    slide = make_slide(folder / "trestle.tif", picture, 1, vendor="trestle")
    contenders = {"decoding only": peer("decode_openslide", slide, THREADS), **both_formats(slide)}
    compare("1 gigapixel, JPEG, read only through OpenSlide", 1000, contenders, repeats)


def small(picture, folder, repeats):
    height, width = picture.shape[:2]
    write_slide(folder / "small.svs", picture)
    compare("A small slide", width * height / 1e6, both_formats(folder / "small.svs"), repeats)
    compare("Help", 0, {"stainsvc --help": lambda: run_process("stainsvc", "--help")}, repeats)
    patches = folder / "patches"
    patches.mkdir(exist_ok=True)
    for index in range(1000):
        x, y = width // 3 + index % 25 * 16, height // 4 + index // 25 * 32
        Image.fromarray(picture[y : y + 256, x : x + 256]).save(patches / f"{index}.png", compress_level=1)
    contenders = {"a fit each": ours(patches, "--force"), "--shared-fit": ours(patches, "--force", "--shared-fit")}
    compare("1,000 PNG patches of 256 pixels", 1000 * 256**2 / 1e6, contenders, repeats)


def huge(picture, folder, repeats):
    compare("10 gigapixels, JPEG", 10_000, both_formats(make_slide(folder / "10gp.svs", picture, 10)), 1)


def main():
    suites = {suite.__name__: suite for suite in (gigapixel, methods, decoders, small, huge)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(suites)}; default: all but huge")
    parser.add_argument("--source", type=Path, help="a small real slide to build on, in place of generated tissue")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"no such suite: {', '.join(unknown)}")
    folder = WORK / (arguments.source.stem if arguments.source else "generated")
    folder.mkdir(parents=True, exist_ok=True)
    picture = base_picture(arguments.source)
    ours(make_slide(folder / "warm-up.svs", picture, 0.01), "--force")()  # fills the cache of compiled code
    for name in arguments.suites or list(suites)[:-1]:
        suites[name](picture, folder, arguments.repeats)
    shutil.rmtree(OUT)


if __name__ == "__main__":
    main()
