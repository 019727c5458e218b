"""Time every kind of input, every method and every command, through the command line, Python and the queue.

python -m benchmarks.wide [SUITE...] [--source SLIDE] [--repeats N]
"""

import os
import shutil
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.service import serving
from benchmarks.slides import make_slide
from benchmarks.timing import OUT, THREADS, Run, command, compare, inner, ours, run_process, run_suites
from stainsvc import train
from stainsvc.slides.synthetic import write_slide
from tests.qupath.projects import opened, write_project

METHODS = ("vahadane", "macenko", "reinhard", "ruifrok", "khan", "histogram", "luminosity", "icc", "iche", "augment")
COLOR_MODELS = ("transport", "calibration")
NETWORKS = ("staincut", "staingan", "dcgmm", "resflow")
AS_TIFF = ("--format", "tiff", "--levels", "halve")


def queued(site, source, *options):
    """`submit --wait` to a running service. The source gets a new name each time, since a job is done only once."""

    def measure():
        linked = site.slides / f"{time.monotonic_ns()}-{source.name}"
        shutil.copytree(source, linked, copy_function=os.link) if source.is_dir() else os.link(source, linked)
        run = run_process("stainsvc", "submit", linked, "--wait", "--force", "--home", site.home, *options)
        for output in site.out.iterdir():
            shutil.rmtree(output) if output.is_dir() and not output.name.startswith(".") else None
        return Run(run.seconds)

    return measure


def interfaces(site, source, *choice):
    """`choice` is an option's name and its value."""
    options = (f"--{choice[0]}", choice[1]) if choice else ()
    return {
        "command": ours(source, "--force", *options),
        "Python": inner("normalize", source, OUT, THREADS, *choice),
        "queue": queued(site, source, *options),
    }


def densest(picture, side):
    """The square with the most tissue."""
    corners = [(y, x) for y in range(0, len(picture) - side, 64) for x in range(0, picture.shape[1] - side, 64)]
    y, x = min(corners, key=lambda at: picture[at[0] : at[0] + side : 8, at[1] : at[1] + side : 8, 1].mean())
    return picture[y : y + side, x : x + side]


def crops(picture, folder, count, side, suffix):
    """A folder of different squares of tissue."""
    if not folder.exists():
        folder.mkdir()
        tissue, random = densest(picture, 1501), np.random.default_rng(0)
        for number, (y, x) in enumerate(random.integers(0, len(tissue) - side, (count, 2))):
            crop, path = tissue[y : y + side, x : x + side], folder / f"{number}{suffix}"
            Image.fromarray(crop).save(path, compress_level=1) if suffix == ".png" else write_slide(path, crop)
    return folder


def whole_slides(site, title, slide, megapixels, repeats):
    contenders = {"libvips baseline": inner("libvips", slide, OUT / "vips.tif")}
    contenders |= {"command, TIFF": ours(slide, "--force", *AS_TIFF), **interfaces(site, slide)}
    compare(title, megapixels, contenders | {"decoding only": inner("decode_tiles", slide, THREADS)}, repeats)


def slides(picture, folder, repeats):
    glass = np.percentile(picture[::16, ::16], 90, axis=(0, 1))
    sparse = np.random.default_rng(0).normal(glass, 1.5, (4001, 4001, 3)).clip(0, 255).astype(np.uint8)
    sparse[1000:1500, 1000:1500] = densest(picture, 500)
    kinds = {
        "256-pixel tiles": (picture, {}),
        "All tissue": (densest(picture, 1001), {}),
        "Nearly all glass": (sparse, {}),
        "240-pixel tiles": (picture, {"tile": 240}),
        "1024-pixel tiles": (picture, {"tile": 1024}),
        "One level only": (picture, {"levels": (1,)}),
    }
    with serving() as (site, _):
        for title, (tissue, layout) in kinds.items():
            whole_slides(site, title, make_slide(folder / f"{title}.svs", tissue, 1, **layout), 1000, repeats)


def jpeg2000(picture, folder, repeats):
    slide = make_slide(folder / "j2k.svs", picture, 1, codec="jpeg2000")
    with serving() as (site, _):
        contenders = {"decoding only": inner("decode_tiles", slide, THREADS), "command, TIFF": ours(slide, *AS_TIFF)}
        compare("JPEG 2000", 1000, contenders | interfaces(site, slide), repeats)


def small(picture, folder, repeats):
    patches = crops(picture, folder / "patches", 10_000, 256, ".png")
    with serving() as (site, _):
        compare("One patch", 256**2 / 1e6, interfaces(site, patches / "0.png"), 5 * repeats)
        small_slides = crops(picture, folder / "small-slides", 500, 1200, ".svs")
        compare("500 slides of 1.4 megapixels", 500 * 1.44, interfaces(site, small_slides), repeats)
        compare("10,000 patches", 256**2 / 100, interfaces(site, patches), repeats)


def two_labs(picture, folder):
    """The picture, and a darker, bluer copy of it."""
    labs = folder / "lab-a", folder / "lab-b"
    for lab, powers in zip(labs, (1, np.array([1.3, 1.1, 0.9])), strict=True):
        lab.mkdir(exist_ok=True)
        write_slide(lab / "slide.svs", (255 * (picture[:2400, :2400] / 255) ** powers).astype(np.uint8))
    return labs


def methods(picture, folder, repeats):
    slide = make_slide(folder / "250mp.svs", picture, 0.25)
    with serving() as (site, _):
        for name in METHODS:
            compare(f"{name}, 250 megapixels", 250, interfaces(site, slide, "method", name), repeats)


def models(picture, folder, repeats):
    """Networks are trained for one step, since their speed does not depend on what they learned."""
    labs = two_labs(picture, folder)
    with serving() as (site, _):
        for name in (*COLOR_MODELS, "stainnet", "distilled", *NETWORKS):
            model, megapixels = site.slides / f"{name}.model", 16 if name in NETWORKS else 250
            if name == "distilled":
                command("model", "distill", model.with_stem("transport"), "--source", labs[0], "-o", model)()
            else:
                train(name, *labs, options=None if name in COLOR_MODELS else {"steps": 1}).save(model)
            slide = make_slide(folder / f"{megapixels}mp.svs", picture, megapixels / 1000)
            compare(f"{name}, {megapixels} megapixels", megapixels, interfaces(site, slide, "model", model), repeats)


def commands(picture, folder, repeats):
    slide, (source, target) = make_slide(folder / "1gp.svs", picture, 1), two_labs(picture, folder)
    project = write_project(folder / "project", {"slide": opened(slide)})
    ours(crops(picture, folder / "1000-patches", 1000, 256, ".png"), "--force")()
    shutil.rmtree(reported := folder / "reported", ignore_errors=True)
    OUT.rename(reported)
    labs = "--source", source, "--target", target
    with serving() as (site, _):
        lines = [
            ("--help",),
            ("plugins",),
            ("demo", "-o", OUT),
            ("inspect", slide),
            ("template", "create", slide, "-o", OUT / "look.template"),
            ("fit", slide, "-o", OUT),
            ("augment", slide, "--count", "1", "-o", OUT),
            ("qupath", "normalize", project, "-o", OUT, "--home", site.home),
            ("report", reported),
            *(("train", "--method", name, *labs, "-o", OUT / "lab.model") for name in COLOR_MODELS),
            ("evaluate", *labs, "-o", OUT),
            *((*words, "--home", site.home) for words in [("jobs",), ("doctor",), ("db", "status"), ("token", "list")]),
        ]
        titles = (" ".join(word.name if isinstance(word, Path) else word for word in line) for line in lines)
        compare("Commands", 0, {title: command(*line) for title, line in zip(titles, lines, strict=True)}, repeats)


def huge(picture, folder, repeats):
    with serving() as (site, _):
        whole_slides(site, "10 gigapixels", make_slide(folder / "10gp.svs", picture, 10), 10_000, repeats)


if __name__ == "__main__":
    run_suites(__doc__, (slides, jpeg2000, small, methods, models, commands), repeats=1, only_if_named=(huge,))
