"""OME-Zarr images, written through zarr-python."""

import numpy as np
import zarr

_TYPES = {"t": "time", "c": "channel"}


def write_zarr(path, *planes, axes="cyx", version=2, unit="micrometer", channels_apart=False, **options):
    """Two levels, at 0.25 by 0.26 units a pixel, in chunks of 64 pixels. Of focal planes, `axes` needs a z."""
    group = zarr.open_group(path, mode="w", zarr_format=version)
    tzyxc = np.array(planes)[np.newaxis]
    absent = [name for name in "tzyxc" if name not in axes]
    data = tzyxc.transpose(["tzyxc".index(name) for name in (*absent, *axes)])[(0,) * len(absent)]
    chunks = [{"y": 64, "x": 64, "c": 1 if channels_apart else tzyxc.shape[-1]}.get(name, 1) for name in axes]
    datasets = []
    for level, step in enumerate((1, 2)):
        reduced = data[tuple(slice(None, None, step if name in "yx" else 1) for name in axes)]
        array = group.create_array(str(level), shape=reduced.shape, dtype=data.dtype, chunks=chunks, **options)
        array[:] = reduced
        scale = [{"x": 0.25 * step, "y": 0.26 * step}.get(name, 1) for name in axes]
        datasets.append({"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    described = [
        {"name": name, "type": _TYPES.get(name, "space")} | ({"unit": unit} if unit and name in "yx" else {})
        for name in axes
    ]
    multiscale = {"axes": described, "datasets": datasets}
    if version == 2:
        group.attrs["multiscales"] = [multiscale | {"version": "0.4"}]
    else:
        group.attrs["ome"] = {"version": "0.5", "multiscales": [multiscale]}
    return path
