"""The fault campaign: run slides through PostgreSQL, Redis and several workers while everything breaks.

    python -m tests.service.campaign [--slides 200] [--seed 0]

Half of the slides arrive in a watched folder, and half by the API. Filling the output disk needs the right to mount
a small tmpfs, and is left out without it.
"""

import argparse
import itertools
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
from sqlalchemy import select

import stainsvc
from stainsvc.base.errors import UnavailableError
from stainsvc.catalog import events, jobs, tables
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.scans import LAB_A, LAB_B, all_bytes, scan
from tests.service.servers import Postgres, Redis, wait_for
from tests.service.site import Site, kill_tree

ENDINGS = ("done", "held", "failed", "cancelled")
FAULT_REASONS = ("No space left on device", "Given up after 3 tries")
DAMAGE_REASON = "cannot read the pixels"
FIRST_SPARE = 1_000_000


class Campaign:
    def __init__(self, folder, stack, seed, lease_seconds):
        self.random = random.Random(seed)
        self.faults, self.recoveries = Counter(), []
        self.spares = itertools.count(FIRST_SPARE)
        self.postgres, self.redis = Postgres(), Redis()
        stack.callback(self.postgres.remove)
        for server in (self.postgres, self.redis):
            server.start()
            stack.callback(server.stop)
        self.has_small_disk = _mount_small_disk(folder / "out", stack)
        urls = {"database_url": self.postgres.new_database(), "broker_url": self.redis.url}
        self.site = site = Site(folder, **urls, part_megapixels=1, lease_seconds=lease_seconds, workers=0, threads=1)
        stack.callback(site.close)
        (site.slides / "incoming").mkdir()
        site.configure(
            watch=[{"path": site.slides / "incoming", "format": "tiff"}], settle_seconds=0.5, scan_seconds=0.5
        )
        self.server = site.start("serve")
        self.machines = [site.start("worker") for _ in range(2)]
        self.originals = _make_originals(folder / "originals")

    def run(self, count):
        """Every fault strikes at least once, and they go on in random order until all slides have arrived."""
        faults = [self.kill_worker, self.kill_machine, self.freeze_worker, self.kill_server, self.restart_redis]
        faults += [self.restart_postgres, *([self.fill_disk] if self.has_small_disk else [])]
        rounds = max(1, count // 50)
        order = [fault for _ in range(rounds) for fault in self.random.sample(faults, len(faults))]
        slides = list(zip(range(count), itertools.cycle(self.originals)))
        for index, fault in enumerate(order):
            for number, original in slides[index :: len(order)]:
                self.deliver(number, original)
            fault()
            self.faults[fault.__name__] += 1
        total = count + next(self.spares) - FIRST_SPARE
        wait_for(lambda: len(found := self.jobs()) >= total and all(job.state.has_ended for job in found), 600)
        return self.check(dict(slides))

    def deliver(self, number, original):
        watched = number % 2 and number < FIRST_SPARE
        path = (self.site.slides / "incoming" if watched else self.site.slides) / f"{number}.svs"
        shutil.copy(original, path)

        def submit():
            with suppress(httpx.TransportError, FileNotFoundError):
                headers = {"Authorization": f"Bearer {(self.site.home / 'token').read_text().strip()}"}
                body = {"slide": str(path), "idempotency_key": str(number)}
                return httpx.post(
                    f"{self.site.url}/api/v1/jobs", json=body, headers=headers, trust_env=False
                ).is_success

        if not watched:
            wait_for(submit)

    def kill_worker(self):
        process, part = self.catch_worker()
        process.kill()
        self.time_recovery(part)

    def kill_machine(self):
        """With its supervisor gone too, only the lease can free the part."""
        process, part = self.catch_worker()
        index = self.machines.index(process.parent())
        kill_tree(self.machines[index])
        self.machines[index] = self.site.start("worker")
        self.time_recovery(part)

    def freeze_worker(self):
        process, _ = self.catch_worker()
        time.sleep(self.site.service.config.lease_seconds + 4)
        process.resume()

    def kill_server(self):
        kill_tree(self.server)
        self.server = self.site.start("serve")

    def restart_redis(self):
        self.redis.stop()
        time.sleep(1)
        self.redis.start()

    def restart_postgres(self):
        self.postgres.stop()
        time.sleep(1)
        self.postgres.start()

    def fill_disk(self):
        process, _ = self.catch_worker()
        ballast = self.site.out / ".ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        process.resume()
        time.sleep(1)
        ballast.unlink()

    def catch_worker(self):
        """A worker, suspended in the middle of a part, and that part. If all are idle, a spare slide is sent."""

        def caught():
            with suppress(UnavailableError, psutil.NoSuchProcess):
                for worker in self.site.workers():
                    if worker.job_id and (process := psutil.Process(worker.pid)).parent() in self.machines:
                        process.suspend()
                        if leased := [part for part in self.parts(worker=worker.name) if part.lease]:
                            return process, leased[0]
                        process.resume()
                if all(job.state.has_ended for job in self.jobs()):
                    self.deliver(next(self.spares), self.originals[0])
            return None

        return wait_for(caught)

    def time_recovery(self, lost):
        started = time.monotonic()
        wait_for(lambda: any(part.ended_at or part.lease not in (None, lost.lease) for part in self.parts(id=lost.id)))
        self.recoveries.append(time.monotonic() - started)

    def parts(self, **conditions):
        with suppress(UnavailableError), self.site.service.catalog.reading() as connection:
            return connection.execute(select(tables.parts).filter_by(**conditions)).all()
        return []

    def jobs(self):
        with suppress(UnavailableError), self.site.service.catalog.reading() as connection:
            return [jobs.to_record(row) for row in connection.execute(jobs.JOB_ROWS).mappings()]
        return []

    def check(self, originals):
        site, found = self.site, self.jobs()
        numbers = [int(Path(job.slide.path).stem) for job in found]
        assert len(set(numbers)) == len(numbers), "a slide has two jobs"
        assert set(numbers) >= set(originals), "a slide has no job"
        expected = set()
        for number, job in zip(numbers, found, strict=True):
            original = originals.get(number, self.originals[0])
            with site.service.catalog.reading() as connection:
                endings = [event.action for event in events.of_job(connection, job.id) if event.action in ENDINGS]
            assert endings == [job.state], job
            if job.state == "failed":
                assert any(reason in job.error for reason in FAULT_REASONS) or (
                    original.stem == "damaged" and DAMAGE_REASON in job.error
                ), job
            elif original.stem == "blank":
                assert job.state == "held", job
            else:
                format = "tiff" if job.watch else "zarr"
                reference = stainsvc.normalize(original, original.parent / format, format=format).output
                assert all_bytes(site.path(job.output)) == all_bytes(reference), job
            expected |= {site.path(place) for place in (job.output, job.report) if place}
        wait_for(lambda: set(site.out.iterdir()) == expected)
        return Counter(_outcome(job) for job in found)


def _outcome(job):
    return str(job.state) + "".join(
        f": {text}" for text in (*FAULT_REASONS, DAMAGE_REASON) if text in (job.error or "")
    )


def _make_originals(folder):
    """Slides of one part and of several, a blank one, and one with a corrupt tile."""
    folder.mkdir()
    section = generate_section((900, 700), tissue_share=0.3)
    a, b = scan(section, LAB_A), scan(section, LAB_B)
    pictures = {"a3": np.tile(a, (1, 3, 1)), "b": b, "b4": np.tile(b, (1, 4, 1)), "a": a, "a2": np.tile(a, (2, 1, 1))}
    for name, rgb in (pictures | {"blank": scan(section * 0, LAB_A), "damaged": a}).items():
        write_slide(folder / f"{name}.svs", rgb)
    with (folder / "damaged.svs").open("r+b") as file:
        file.seek(30_000)
        file.write(b"\xff\xd9" * 500)
    return [folder / f"{name}.svs" for name in (*pictures, "blank", "damaged")]


def _mount_small_disk(folder, stack):
    folder.mkdir()
    with suppress(OSError, subprocess.CalledProcessError):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g", "tmpfs", folder], check=True, capture_output=True)
        stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        return True
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--slides", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        campaign = Campaign(folder, stack, arguments.seed, lease_seconds=15)
        outcomes = campaign.run(arguments.slides)
    print(f"Faults: {dict(campaign.faults)}\nOutcomes: {dict(outcomes)}")
    print(f"Seconds until a killed worker's job moved again: {sorted(round(each, 1) for each in campaign.recoveries)}")


if __name__ == "__main__":
    main()
