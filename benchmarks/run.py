"""Time whole stainsvc processes beside the libvips baseline and the decode-only limit.

python -m benchmarks.run [SUITE...] [--source SLIDE] [--repeats N]
"""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.slides import make_slide
from benchmarks.timing import OUT, THREADS, WORK, compare, inner, ours, run_suites
from stainsvc.base.choices import DEFAULT_METHOD


def both_formats(slide, method=DEFAULT_METHOD):
    return {
        f"stainsvc {method}, {format}": ours(slide, "--method", method, "--format", format, "--levels", "halve")
        for format in ("zarr", "tiff")
    }


def gigapixel(picture, folder, repeats):
    slide = make_slide(folder / "1gp.svs", picture, 1)
    contenders = {"libvips baseline": inner("libvips", slide, OUT / "vips.tif")}
    for method in ("vahadane", "macenko", "reinhard"):
        contenders |= both_formats(slide, method)
    contenders["decoding only"] = inner("decode_tiles", slide, THREADS)
    compare(f"1 gigapixel, JPEG, {slide.stat().st_size / 1e6:.0f} MB", 1000, contenders, repeats)


def openslide(picture, folder, repeats):
    slide = make_slide(folder / "trestle.tif", picture, 1, vendor="trestle")
    contenders = {"decoding only": inner("decode_openslide", slide, THREADS), **both_formats(slide)}
    compare("1 gigapixel, JPEG, read only through OpenSlide", 1000, contenders, repeats)


def lock(picture, folder, repeats):
    """With one thread, nothing waits for the interpreter lock, so the share of samples that hold it is serial."""
    slide = make_slide(folder / "1gp.svs", picture, 1)
    for format in ("zarr", "tiff"):
        counts = []
        for flags in (["--gil"], ["--idle"]):
            stacks = [stack for _ in range(repeats) for stack in _sampled_stacks(slide, format, flags)]
            counts.append(sum(count for stack, count in stacks if "render_whole" in stack and not _starts_numba(stack)))
        whole = sum(count for stack, count in stacks if "stainsvc/cli/app.py" in stack)
        print(f"To {format}: {counts[0] / counts[1]:.1%} of rendering holds the lock", end="; ")
        print(f"{1 - counts[1] / whole:.1%} of the run is not rendering")


def _starts_numba(stack):
    return "compile" in stack.partition("compiled.py")[2]


def _sampled_stacks(slide, format, flags):
    shutil.rmtree(OUT, ignore_errors=True)
    spy = [Path(sys.executable).with_name("py-spy"), "record", "-f", "raw", "-r", "500", "-o", WORK / "stacks", *flags]
    run = [sys.executable, "-m", "stainsvc", "normalize", slide, "-o", OUT, "--threads", "1", "--format", format]
    subprocess.run([*spy, "--nonblocking", "--", *run, "--levels", "halve"], capture_output=True, check=False)
    lines = (line.rpartition(" ") for line in (WORK / "stacks").read_text(errors="replace").splitlines())
    return [(stack, int(count)) for stack, _, count in lines]


if __name__ == "__main__":
    run_suites(__doc__, (gigapixel, openslide), repeats=3, only_if_named=(lock,))
