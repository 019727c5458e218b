"""The process that `through_paquo` starts.

paquo finds and starts QuPath, and the rest is done on QuPath's own classes. Its wrappers would pass over Zarr
entries when saving, raise on entries with combined channels, and save even after an error.
"""

import json
import sys
from pathlib import Path
from typing import Any

from paquo.java import JClass
from paquo.projects import QuPathProject

from stainsvc.qupath.copies import PENDING, PROJECT, STAINS
from stainsvc.qupath.project import SOURCE
from stainsvc.qupath.through_paquo import ANSWER


def main() -> None:
    request, answer = json.load(sys.stdin), 0
    if request["task"] != "check":
        JClass("qupath.lib.scripting.QP")  # loading it lets projects with colour transforms open
        is_export = request["task"] == "export"
        project = QuPathProject(request["project"], mode="r" if is_export else "r+").java_object
        entries = {str(entry.getID()): entry for entry in project.getImageList()}
        answer = _export(entries, request["files"]) if is_export else _complete_all(project, entries)
    print(f"\n{ANSWER}{answer}", flush=True)


def _export(entries: dict[str, Any], files: dict[str, str]) -> int:
    gson = JClass("qupath.lib.io.GsonTools").getInstance()
    for entry_id, file in files.items():
        annotations = entries[entry_id].readHierarchy().getAnnotationObjects()
        Path(file).write_text(str(gson.toJson(annotations)), encoding="utf-8")
    return len(files)


def _complete_all(project: Any, entries: dict[str, Any]) -> int:
    count, created = 0, str(project.getCreationTimestamp())
    for entry in entries.values():
        has_map = hasattr(entry, "getMetadata")  # from QuPath 0.6
        stored = entry.getMetadata() if has_map else entry.getMetadataMap()
        metadata = {str(key): str(value) for key, value in stored.items()}
        if PENDING in metadata and metadata[PROJECT] == created and metadata[SOURCE] in entries:
            _complete(entry, entries[metadata[SOURCE]], metadata)
            (stored.remove if has_map else entry.removeMetadataValue)(PENDING)
            project.syncChanges()
            count += 1
    return count


def _complete(entry: Any, source: Any, metadata: dict[str, str]) -> None:
    """As `complete` in groovy/open_project.groovy does."""
    data = entry.readImageData()
    if metadata[PENDING] == "objects":
        original, saved, hierarchy = source.readImageData(), source.readHierarchy(), data.getHierarchy()
        if len({(each.getServer().getWidth(), each.getServer().getHeight()) for each in (original, data)}) > 1:
            sys.exit(f"{entry.getImageName()} differs in size from its source, so annotations would not line up")
        carried = {str(each.getID()) for each in saved.getRootObject().getChildObjects()}
        drawn = [each for each in hierarchy.getRootObject().getChildObjects() if str(each.getID()) not in carried]
        hierarchy.setHierarchy(saved)
        hierarchy.addObjects(JClass("java.util.ArrayList")(drawn))
        if str(original.getImageType().name()) != "UNSET":
            data.setImageType(original.getImageType())
    if STAINS in metadata:
        if str(data.getImageType().name()) == "UNSET":
            kind = "BRIGHTFIELD_H_DAB" if '"DAB"' in metadata[STAINS] else "BRIGHTFIELD_H_E"
            data.setImageType(JClass("qupath.lib.images.ImageData$ImageType").valueOf(kind))
        if data.isBrightfield():
            stains = JClass("qupath.lib.color.ColorDeconvolutionStains")
            data.setColorDeconvolutionStains(stains.parseColorDeconvolutionStainsArg(metadata[STAINS]))
    entry.saveImageData(data)


if __name__ == "__main__":
    main()
