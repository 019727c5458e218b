"""Times `stainsvc qupath list` on a project of 5,000 entries, from the start of the process to its end."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stainsvc.qupath.builders import OPENSLIDE

METADATA = {
    "width": 100_000,
    "height": 60_000,
    "sizeZ": 1,
    "sizeT": 1,
    "channelType": "DEFAULT",
    "isRGB": True,
    "pixelType": "UINT8",
    "levels": [{"downsample": 4.0**n, "width": 100_000 // 4**n, "height": 60_000 // 4**n} for n in range(4)],
    "channels": [{"name": name, "color": -65536} for name in ("Red", "Green", "Blue")],
    "pixelCalibration": {name: {"value": 0.25, "unit": "µm"} for name in ("pixelWidth", "pixelHeight")},
    "magnification": 40.0,
}


def write_project(folder: Path, count: int) -> None:
    """As from a Windows desktop. Its slides are empty files, since a listing opens none."""
    images = []
    for number in range(1, count + 1):
        name = f"slide {number}.svs"
        (folder / name).touch()
        uri = f"file:/Z:/slides/{name.replace(' ', '%20')}"
        builder = {"builderType": "uri", "providerClassName": OPENSLIDE, "uri": uri, "args": [], "metadata": METADATA}
        images.append({"serverBuilder": builder, "entryID": number, "imageName": name, "metadata": {"stain": "HE"}})
    project = {"version": "0.6.0", "createTimestamp": 1, "uri": "file:/Z:/slides/project.qpproj", "images": images}
    (folder / "project.qpproj").write_text(json.dumps(project, indent=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=5)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), asked.entries)
        arguments = ["qupath", "list", folder, "--home", folder, "--map", rf"Z:\slides={folder}"]
        seconds = []
        for _ in range(asked.runs):
            started = time.perf_counter()
            ended = subprocess.run([sys.executable, "-m", "stainsvc", *arguments], capture_output=True, check=True)
            seconds.append(time.perf_counter() - started)
        if ended.stdout.count(b"  ready  ") != asked.entries:
            sys.exit("Some entries were not found.")
    print(f"{asked.entries:,} entries: {statistics.median(seconds):.2f} s, the median of {asked.runs} runs")


if __name__ == "__main__":
    main()
