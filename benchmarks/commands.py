"""Time every command but `normalize` and `submit`, which benchmarks.wide has, from its start to its end.

python -m benchmarks.commands [SUITE...] [--source SLIDE] [--repeats N]
"""

import os
import shutil
import time
from functools import partial

import numpy as np
import safetensors.numpy
from PIL import Image

from benchmarks.service import new_site, serving
from benchmarks.slides import crops, densest, make_slide, two_labs
from benchmarks.timing import OUT, Run, command, compare, ours, run_suites
from benchmarks.wide import COLOR_MODELS, NETWORKS
from stainsvc import train
from stainsvc.slides.synthetic import write_slide
from tests.qupath.projects import opened, write_project
from tests.service.servers import wait_for
from tests.service.site import kill_tree

AUGMENTERS = ("grayscale", "hed", "hsv", "labs", "macenko", "randstainna", "rgb", "vahadane")
LABS = "--source {source} --target {target}"


def rows(*lines, site=None, **values):
    """By each line as it is written. `{out}` is emptied before each."""
    home = ("--home", site.home) if site else ()
    return {line: command(*(word.format(out=OUT, **values) for word in line.split()), *home) for line in lines}


def lab_folders(picture, folder):
    return dict(zip(("source", "target"), two_labs(picture, folder), strict=True))


def new_sites(repeats, **settings):
    """For commands that change a catalog, and so cannot be run twice on one."""
    for _ in range(repeats):
        with serving(**settings) as (site, _):
            yield site


def basics(picture, folder, repeats):
    slide = make_slide(folder / "1gp.svs", picture, 1)
    project = write_project(folder / "project", {"slide": opened(slide)})
    ours(crops(picture, folder / "1000-patches", 1000, 256, ".png"), "--force")()
    shutil.rmtree(results := folder / "reported", ignore_errors=True)
    OUT.rename(results)
    contenders = rows(
        *("--help", "plugins", "demo -o {out}", "inspect {slide}", "fit {slide} -o {out}", "report {results}"),
        "template create {slide} -o {out}/look.template",
        "augment {slide} --count 1 -o {out}",
        *(f"train --method {name} {LABS} -o {{out}}/lab.model" for name in COLOR_MODELS),
        f"evaluate {LABS} -o {{out}}",
        slide=slide,
        results=results,
        **lab_folders(picture, folder),
    )
    with serving() as (site, _):
        lines = "qupath normalize {project} -o {out}", "jobs", "doctor", "db status", "token list"
        contenders |= rows(*lines, site=site, project=project)
        compare("On a gigapixel, 1,000 results, or two labs of 6 megapixels", 0, contenders, repeats)


def templates(picture, folder, repeats):
    values = {"slide": make_slide(folder / "1gp.svs", picture, 1)}
    values["slides"] = crops(picture, folder / "small-slides", 500, 1200, ".svs")
    contenders = rows(
        "template suggest {slides}",
        "template import --lab-mean 60,30,-15 --lab-deviation 15,10,8 -o {out}/look.template",
        **values,
    )
    for site in new_sites(repeats, workers=0):
        lines = "add look {slide}", "list", "show look", "preview look {slide} -o {out}/look.png"
        lines += "export look -o {out}/look.template", "retire look@1"
        in_catalog = rows(*(f"template {line}" for line in lines), site=site, **values)
        compare("Templates, of a gigapixel or 500 small slides", 0, contenders | in_catalog, 1)


def augmenters(picture, folder, repeats):
    slide = make_slide(folder / "250mp.svs", picture, 0.25)
    for site in new_sites(repeats):
        os.link(slide, linked := site.slides / slide.name)
        lines = [f"augment {{slide}} --count 1 --augmenter {name} -o {{out}}" for name in AUGMENTERS]
        contenders = rows(*lines, "augment {slide} --count 1 --queue --wait", site=site, slide=linked)
        compare("Augmenters, 250 megapixels", 250, contenders, 1)


def models(picture, folder, repeats):
    for site in new_sites(repeats):
        labs = lab_folders(picture, site.slides)
        train("calibration", *labs.values()).save(model := site.folder / "lab.model")
        learned = train("stainnet", *labs.values()).weights
        published = {f"rgb_trans.{name}": np.ascontiguousarray(tensor) for name, tensor in learned.items()}
        safetensors.numpy.save_file(published, weights := site.folder / "weights")
        pair = "--source-lab a --target-lab b"
        lines = f"add lab {{model}} {pair}", "promote lab@1", f"train lab --method transport {LABS} {pair} --wait"
        lines += "promote lab@2", f"rollback {pair}", "history", "list", "show lab", "export lab -o {out}/lab.model"
        lines += "distill lab@1 --source {source} -o {out}/lab.model", "retire lab@2"
        contenders = rows(*(f"model {line}" for line in lines), site=site, model=model, **labs)
        line = f"model import {{weights}} --method stainnet {LABS} -o {{out}}/lab.model"
        compare("Models, for two labs of 6 megapixels", 0, contenders | rows(line, weights=weights, **labs), 1)


def networks(picture, folder, repeats):
    """Few steps, so mostly what comes before and after training. benchmarks.cuda times the steps."""
    patches = crops(picture, folder / "1000-patches", 1000, 256, ".png")
    images, masks = folder / "labelled" / "images", folder / "labelled" / "masks"
    for number in range(24):
        with Image.open(patches / f"{number}.png") as image:
            for root, content in ((images, image), (masks, image.getchannel("R").point(lambda red: red < 140))):
                (place := root / f"site-{number % 6}").mkdir(parents=True, exist_ok=True)
                content.save(place / f"{number}.png")
    contenders = rows(
        *(f"train --method {name} --set steps=20 {LABS} -o {{out}}/lab.model" for name in ("stainnet", *NETWORKS)),
        "evaluate segmentation --images {images} --masks {masks} --folds 2 --seeds 1 --steps 20 -o {out}",
        images=images,
        masks=masks,
        **lab_folders(picture, folder),
    )
    compare("Networks, on two labs of 6 megapixels or 24 patches", 0, contenders, repeats)


def qupath(picture, folder, repeats):
    small_slides = crops(picture, folder / "small-slides", 500, 1200, ".svs")
    for site in new_sites(repeats):
        slides = shutil.copytree(small_slides, site.slides / "study", copy_function=os.link)
        project = write_project(site.folder / "project", {path.name: opened(path) for path in slides.iterdir()})
        lines = "qupath list {project}", "qupath submit {project} --force --wait", "qupath sync {project}"
        contenders = rows(*lines, site=site, project=project) | rows("qupath install-script --to {out}")
        compare("A project of 500 small slides", 0, contenders, 1)


def jobs(picture, folder, repeats):
    """The worker is gone by the time of the commands, so that what they queue stays queued."""
    tissue = densest(picture, 1200)
    for site in new_sites(repeats, workers=0):
        worker = site.start_workers()
        write_slide(slide := site.slides / "slide.svs", tissue)
        write_slide(site.slides / "blank.svs", np.full_like(tissue, 240))
        done, held = (site.ended(site.submit(site.slides / name)) for name in ("slide.svs", "blank.svs"))
        ids = {"held": held.id}
        for name in ("accept", "reject", "rerun"):
            write_slide(site.slides / f"{name}.svs", tissue, mpp=5000)  # which gets a review
            ids[name] = site.ended(site.submit(site.slides / f"{name}.svs")).id
        kill_tree(worker)
        ids["queued"] = site.submit(site.slides / "accept.svs", method="reinhard")
        lines = "show {held}", "release {held}", "accept {accept}", "reject {reject}", "rerun {rerun} --method macenko"
        lines += "priority {queued} 5", "cancel {queued}", "retry {queued}", "measures"
        others = "trace {output}", "purge {slide} --yes", "token create robot", "token revoke robot"
        others += "db upgrade", "db backup {out}/catalog.db"
        values = ids | {"slide": slide, "output": site.path(done.output)}
        compare("Jobs and the catalog", 0, rows(*(f"jobs {line}" for line in lines), *others, site=site, **values), 1)


def starting(picture, folder, repeats):
    def until_a_worker_is_ready(name):
        with new_site() as site:
            started = time.perf_counter()
            site.start(name)
            wait_for(site.workers)
            return Run(time.perf_counter() - started)

    contenders = {name: partial(until_a_worker_is_ready, name) for name in ("serve", "worker")}
    compare("Until a worker is ready", 0, contenders, repeats)


if __name__ == "__main__":
    run_suites(__doc__, (basics, templates, augmenters, models, networks, qupath, jobs, starting), repeats=1)
