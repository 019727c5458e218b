"""Time the web pages with many jobs, trying recipes, and the viewer's tiles, idle and beside a running job.

python -m benchmarks.pages [SUITE...] [--source SLIDE] [--gigapixels N] [--jobs N]
"""

import argparse
import os
import random
import statistics
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import psutil

from benchmarks.service import add_jobs, milliseconds, run_job, seconds_of, serving
from benchmarks.slides import base_picture, make_slide
from benchmarks.timing import WORK
from stainsvc.pipeline.zooms import TILE
from stainsvc.slides.synthetic import write_slide
from tests.service.browsing import Visitor
from tests.service.servers import wait_for

REPEATS = 20


@contextmanager
def signed_in():
    with serving() as (site, client), closing(Visitor(site.url, (site.home / "token").read_text())) as visitor:
        yield site, client, visitor


def pages(picture, folder, arguments):
    with signed_in() as (site, client, visitor):
        write_slide(site.slides / "a.svs", picture[900:2100, 600:1800])
        job = run_job(site, client, site.slides / "a.svs", lab="north")
        add_jobs(site, job.id, arguments.jobs)
        filters = ("", "?show=failed", "?show=pending&lab=north", "?text=R-17", "?text=absent", "?before=1000")
        others = (f"/jobs/{job.id}", f"/jobs/{job.id + arguments.jobs - 19}", "/review", "/submit", "/labs")
        for path in (*(f"/{query}" for query in filters), *others, "/templates", "/models"):
            first, *later = (seconds_of(partial(visitor.get, path)) for _ in range(REPEATS + 1))
            print(f"{arguments.jobs:,} jobs, {path}: {milliseconds(later)}; the first time {1000 * first:.0f} ms")


def trying(picture, folder, arguments):
    slide = make_slide(folder / f"{arguments.gigapixels:g}gp.svs", picture, arguments.gigapixels)
    with signed_in() as (site, _, visitor):
        for name, when in [("a", "first after a start"), ("b", "another slide"), ("b", "the same again")]:
            if not (path := site.slides / f"{name}.svs").exists():
                os.link(slide, path)
            seconds = seconds_of(partial(visitor.get, "/try", params={"slide": str(path)}))
            print(f"Four methods on {arguments.gigapixels:g} gigapixels, {when}: {seconds:.2f} s")


def tiles(picture, folder, arguments):
    size = arguments.gigapixels
    layered = make_slide(folder / f"{size:g}gp.svs", picture, size)
    flat = make_slide(folder / f"{size:g}gp-flat.svs", picture, size, levels=(1,))
    cases = [
        ("four levels to OME-Zarr", layered, {}),
        ("one level to TIFF", flat, {"format": "tiff"}),
        ("four levels, previewed", layered, {"format": "tiff"}),
    ]
    with signed_in() as (site, client, visitor):
        for slide in (layered, flat):
            os.link(slide, site.slides / slide.name)
        for name, slide, order in cases:
            job = run_job(site, client, site.slides / slide.name, **order)
            assert job.output, job.error
            if "previewed" in name:
                site.path(job.output).unlink()  # which leaves what a held job has
            started, pictures = time.perf_counter(), f"/pictures/jobs/{job.id}"
            view = visitor.get(f"{pictures}/view").raise_for_status().json()
            opened = time.perf_counter() - started
            wait_for(lambda pictures=pictures: visitor.get(f"{pictures}/view").json()["progress"] == 1, 600)
            print(f"{name}: opens in {opened:.1f} s, sharp at every zoom after {time.perf_counter() - started:.1f} s")
            _time_tiles(visitor, pictures, view["size"], "  idle")
            with _busy(site, client, site.slides / layered.name):
                _time_tiles(visitor, pictures, view["size"], "  beside a job")
                print(
                    "  the queue beside a job:", milliseconds([seconds_of(lambda: visitor.get("/")) for _ in range(9)])
                )
        server = psutil.Process(site.workers()[0].pid).parent()
        print(f"The server then takes {server.memory_info().rss / 1e6:.0f} MB")


@contextmanager
def _busy(site, client, slide):
    ids = [site.submit(slide, method="reinhard") for _ in range(8)]
    wait_for(lambda: site.job(ids[0]).progress > 0)
    yield
    if site.job(ids[-1]).state.has_ended:
        print("  (the jobs ended before the timing did)")
    for job_id in reversed(ids):
        client.post(f"/jobs/{job_id}/cancel")
    wait_for(lambda: site.workers()[0].job_id is None)


def _time_tiles(visitor, pictures, size, label):
    """From random places, which is the worst for the readers' caches."""
    for side in ("original", "normalized"):
        medians = []
        for times in range(((max(size) - 1) // TILE).bit_length() + 1):
            places = [[random.randrange(length) // TILE >> times for length in size] for _ in range(REPEATS)]
            paths = [f"{pictures}/{side}/{times}/{column}/{row}.jpg" for column, row in places]
            medians.append(statistics.median(seconds_of(partial(visitor.get, path)) for path in paths))
        print(f"{label}, {side}, median ms from full resolution outwards:", *(f"{1000 * each:.0f}" for each in medians))


def main():
    suites = {suite.__name__: suite for suite in (pages, trying, tiles)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(suites)}; default: all")
    parser.add_argument("--source", type=Path, help="a small real slide to build on, in place of generated tissue")
    parser.add_argument("--gigapixels", type=float, default=1)
    parser.add_argument("--jobs", type=int, default=100_000, help="a multiple of 20,000")
    arguments = parser.parse_args()
    random.seed(0)
    folder = WORK / (arguments.source.stem if arguments.source else "generated")
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites or suites:
        suites[name](base_picture(arguments.source), folder, arguments)


if __name__ == "__main__":
    main()
