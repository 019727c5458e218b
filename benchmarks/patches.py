"""Speed on 256-pixel patches on one core, beside other libraries. See docs/on-the-fly.md.

    python -m benchmarks.patches SLIDE_OR_FOLDER [--peers VENV] [--patches N] [--repeats N]

The peers are installed into VENV on first use. Ours and theirs take turns, and the best of each counts, in CPU time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import venv
from functools import partial
from pathlib import Path

for _library in ("OMP", "OPENBLAS", "MKL", "RAYON"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

import stainsvc  # noqa: E402
from benchmarks import patch_peers  # noqa: E402
from stainsvc.methods.lab import Lab  # noqa: E402

SIDE = 256


def peers_python(folder):
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
        for wanted in (patch_peers.NEEDED, f"--no-deps {patch_peers.PACKAGES}"):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted.split()], check=True)
    return python


def tissue_patches(source, count):
    tiles = Lab.gather([source]).tiles(4 * count, SIDE, pixel_size=None, seed=0)
    tiles = tiles[(tiles[..., 1] < 200).mean(axis=(1, 2)) > 0.5]
    if len(tiles) < count:
        sys.exit(f"{source} has too little tissue for {count} patches.")
    return tiles[:count]


def rows(target, seen):
    """Each row's name, the peers' job, and what makes our step. Making it is not timed, as a peer's fit is not."""
    template = stainsvc.Template.create([target], force=True)
    fit = stainsvc.fit(target, "macenko", force=True)

    def after_others():
        used = fit.model_copy()
        used(seen)
        return used

    def full_fit(rgb):
        return [full_fit(each) for each in rgb] if rgb.ndim > 3 else stainsvc.fit(rgb, "macenko", force=True)(rgb)

    yield "Fixed fit, its first patches", "apply a fixed fit", fit.model_copy
    yield f"Fixed fit, after {len(seen)} others", "apply a fixed fit", after_others
    for method in ("macenko", "reinhard", "vahadane"):
        yield f"PatchNormalizer, {method}", method, partial(stainsvc.PatchNormalizer, method, template)
    checked = partial(stainsvc.PatchNormalizer, "reinhard", template, {"check_darkening": True})
    yield "PatchNormalizer, reinhard, check_darkening", "reinhard", checked
    yield "stainsvc.fit with its QC, macenko", "macenko", lambda: full_fit
    for name in ("hed", "macenko", "vahadane", "randstainna", "labs"):
        yield f"Augmenter {name}", "augment", partial(stainsvc.augmenter, name, 0)


def seconds(make, calls):
    step, started = make(), time.process_time()
    for each in calls:
        step(each)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--peers", type=Path, default=Path(tempfile.gettempdir()) / "stainsvc-patch-peers")
    parser.add_argument("--patches", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    count, python = arguments.patches, peers_python(arguments.peers)
    tiles = tissue_patches(arguments.source, 2 * count + 1)
    target, patches, seen = tiles[0], tiles[1 : count + 1], tiles[count + 1 :]
    megapixels = count * SIDE**2 / 1e6

    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder) / "patches.npy", tiles[: count + 1])
        command = [python, patch_peers.__file__, file]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peers:

            def peer_seconds(job, peer):
                print(job, peer, sep="\t", file=peers.stdin, flush=True)
                return float(peers.stdout.readline())

            print("| MP/s | Singly | In a batch | Fastest peer | Ratio, singly | In a batch |\n" + "|---" * 6 + "|")
            for name, job, make in rows(target, seen):
                seconds(make, [patches[0], seen[:8]])  # compiles
                singly, batched, theirs = [], [], []
                for _ in range(arguments.repeats):
                    singly.append(seconds(make, patches))
                    batched.append(seconds(make, [patches]))
                    theirs += [(peer_seconds(job, peer), peer) for peer in patch_peers.PEERS[job]]
                ours, (best, peer) = (min(singly), min(batched)), min(theirs)
                rates = [f"{megapixels / each:.1f}" for each in ours]
                ratios = [f"{best / each:.1f}x" for each in ours]
                print("|", " | ".join([name, *rates, f"{megapixels / best:.1f} {peer}", *ratios]), "|", flush=True)


if __name__ == "__main__":
    main()
