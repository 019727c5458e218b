"""Timing whole processes, side by side."""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.slides import base_picture, make_slide

THREADS = "2"
WORK = Path(__file__).parent / "work"
OUT = WORK / "out"


@dataclass
class Run:
    seconds: float
    peak_bytes: int = 0
    output_bytes: int = 0
    stdout: str = ""


def run_process(*arguments):
    """`python -m` with these arguments, and an empty OUT."""
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    if hasattr(os, "sync"):
        os.sync()  # so that no run pays for the one before
    environment = os.environ | {"VIPS_CONCURRENCY": THREADS}
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started, peak, family, polls = time.perf_counter(), 0, [], 0
        process = psutil.Popen(
            [sys.executable, "-m", *map(str, arguments)], stdout=stdout, stderr=stderr, env=environment
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children()] if polls % 200 == 0 else family  # listing them is slow
                peak = max(peak, sum(each.memory_info().rss for each in family))
            polls += 1
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        stdout.seek(0), stderr.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(stderr.read()[-2000:])
        return Run(seconds, peak, sum(path.stat().st_size for path in OUT.rglob("*") if path.is_file()), stdout.read())


def inner(name, *arguments):
    """A function of benchmarks.inner, by the seconds that it reports itself."""

    def measure():
        run = run_process("benchmarks.inner", name, *arguments)
        return Run(float(run.stdout), run.peak_bytes, run.output_bytes)

    return measure


def command(*arguments):
    return lambda: run_process("stainsvc", *arguments)


def ours(source, *options):
    return command("normalize", source, "-o", OUT, "--threads", THREADS, *options)


def compare(title, megapixels, contenders, repeats):
    """Contenders take turns, so that a machine's drift hits all alike. Ratios are to the first."""
    runs = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, measure in contenders.items():
            runs[name].append(measure())
    print(f"\n{title}\n\n| | Seconds | Range | MP/s | Speed-up | Peak memory, MB | Output, MB |\n{'|---' * 7}|")
    reference = statistics.median(run.seconds for run in next(iter(runs.values())))
    for name, timed in runs.items():
        seconds = [run.seconds for run in timed]
        median, peak = statistics.median(seconds), max(run.peak_bytes for run in timed)
        print(
            f"| {name} | {median:.2f} | {min(seconds):.2f} to {max(seconds):.2f} | {megapixels / median:.0f} "
            f"| {reference / median:.2f} | {peak / 1e6:.0f} | {timed[-1].output_bytes / 1e6:.0f} |",
            flush=True,
        )


def run_suites(description, suites, repeats, only_if_named=()):
    """A benchmark's command line. Each suite is called with a picture of tissue, a folder and the repeats."""
    by_name = {suite.__name__: suite for suite in (*suites, *only_if_named)}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(by_name))
    parser.add_argument("--source", type=Path, help="a small real slide to build on, in place of generated tissue")
    parser.add_argument("--repeats", type=int, default=repeats)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(by_name):
        parser.error(f"no such suite: {', '.join(unknown)}")
    folder = WORK / (arguments.source.stem if arguments.source else "generated")
    folder.mkdir(parents=True, exist_ok=True)
    picture = base_picture(arguments.source)
    for package in ("stainsvc", "plugins", "worker"):  # as pip does when it installs a wheel
        compileall.compile_dir(WORK.parents[1] / package, quiet=1)
    ours(make_slide(folder / "warm-up.svs", picture, 0.01), "--force")()  # fills the cache of compiled code
    for suite in [by_name[name] for name in arguments.suites] or suites:
        suite(picture, folder, arguments.repeats)
    shutil.rmtree(OUT)
