"""Time every kind of input and every method, through the command line, Python and the queue.

python -m benchmarks.wide [SUITE...] [--source SLIDE] [--repeats N]
"""

import os
import shutil
import time
from itertools import product

import numpy as np

from benchmarks.service import serving
from benchmarks.slides import crops, densest, make_slide, two_labs
from benchmarks.timing import OUT, THREADS, Run, command, compare, inner, ours, run_process, run_suites
from stainsvc import Template, train

METHODS = ("vahadane", "macenko", "reinhard", "ruifrok", "khan", "histogram", "luminosity", "icc", "iche", "augment")
COLOR_MODELS = ("transport", "calibration")
NETWORKS = ("staincut", "staingan", "dcgmm", "resflow")
LIBRARIES = ("torchstain", "torchstain-torch", "staintools", "tiatoolbox")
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


def interfaces(site, source, **chosen):
    options = [f"--{name}={value}" for name, value in chosen.items()]
    return {
        "command": ours(source, "--force", *options),
        "Python": inner("normalize", source, OUT, THREADS, *options),
        "queue": queued(site, source, *options),
    }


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


def methods(picture, folder, repeats):
    slide = make_slide(folder / "250mp.svs", picture, 0.25)
    with serving() as (site, _):
        for name in METHODS:
            compare(f"{name}, 250 megapixels", 250, interfaces(site, slide, method=name), repeats)


def replicas(picture, folder, repeats):
    patches = crops(picture, folder / "1000-patches", 1000, 256, ".png")
    with serving() as (site, _):
        Template.create([patches / "0.png"], force=True).save(template := site.slides / "reference.template")
        contenders = interfaces(site, patches, method="replica", template=template)
        for library, algorithm in product(LIBRARIES, ("macenko", "reinhard")):
            choice = f"--template={template}", f"--set=library={library}", f"--set=algorithm={algorithm}"
            contenders[f"command, {library}, {algorithm}"] = ours(patches, "--force", "--method", "replica", *choice)
        compare("replica, 1,000 patches", 256**2 / 1000, contenders, repeats)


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
            compare(f"{name}, {megapixels} megapixels", megapixels, interfaces(site, slide, model=model), repeats)


def huge(picture, folder, repeats):
    with serving() as (site, _):
        whole_slides(site, "10 gigapixels", make_slide(folder / "10gp.svs", picture, 10), 10_000, repeats)


if __name__ == "__main__":
    run_suites(__doc__, (slides, jpeg2000, small, methods, replicas, models), repeats=1, only_if_named=(huge,))
