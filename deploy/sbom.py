"""Write a CycloneDX bill of materials for an environment that holds stainsvc: `sbom.py ENVIRONMENT FILE`.

cyclonedx-py lists the Python packages. This adds what their metadata cannot tell it.
"""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

TOP = Path(__file__).parents[1]
NOTES = {
    "stainsvc:bundled-code": "Native libraries and scripts inside other projects' wheels are not listed separately. "
    "They include OpenSlide and FFmpeg, both under the LGPL.",
    "stainsvc:gpl-extras": "The optional extras spams and paquo are under the GPL. They are listed only if installed.",
}


def openseadragon() -> dict[str, object]:
    script = TOP / "stainsvc/service/pages/static/openseadragon/openseadragon.min.js"
    (version,) = re.findall(r"\A//! openseadragon (\S+)", script.read_text(encoding="utf-8"))
    return {
        "bom-ref": "openseadragon",
        "type": "library",
        "name": "openseadragon",
        "version": version,
        "purl": f"pkg:npm/openseadragon@{version}",
        "description": "The slide viewer of the web pages, bundled in the stainsvc wheel.",
        "licenses": [{"license": {"id": "BSD-3-Clause"}}],
    }


def write_bill(environment: str, file: Path) -> None:
    command = [sys.executable, "-m", "cyclonedx_py", "environment", environment, "--spec-version", "1.6"]
    command += ["--pyproject", str(TOP / "pyproject.toml"), "--output-reproducible"]
    bill = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    product = bill["metadata"]["component"]
    product["version"] = runpy.run_path(str(TOP / "stainsvc/base/version.py"))["VERSION"]
    bill["metadata"]["properties"] += [{"name": name, "value": note} for name, note in NOTES.items()]
    bill["components"].append(openseadragon())
    next(each for each in bill["dependencies"] if each["ref"] == product["bom-ref"])["dependsOn"].append(
        "openseadragon"
    )
    bill["compositions"] = [{"aggregate": "incomplete", "assemblies": [product["bom-ref"]]}]
    text = json.dumps(bill, indent=2)
    if problem := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text):
        sys.exit(f"{file}: would not be valid CycloneDX: {problem}")
    file.parent.mkdir(exist_ok=True)
    file.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_bill(sys.argv[1], Path(sys.argv[2]))
