"""The libraries that benchmarks/patches.py compares with. This runs in their own environment, without stainsvc.

It answers each line `JOB<tab>PEER` with the seconds that one pass over the patches took.
"""

import importlib.util
import sys
import time
import warnings

import numpy as np

PEERS = {
    "apply a fixed fit": ["macenko-pca", "tiatoolbox"],
    "macenko": ["macenko-pca", "torchstain", "tiatoolbox"],
    "reinhard": ["tiatoolbox", "staintools"],
    "vahadane": ["tiatoolbox"],
    "augment": ["slideflow", "torchstain"],
}
PACKAGES = "tiatoolbox==2.1.3 slideflow==3.0.2 staintools==2.1.2 torchstain==1.4.1 macenko-pca==1.0.4"
"""To be installed without their dependencies, which include torch and a notebook server."""
NEEDED = (
    "dask[array] filelock joblib matplotlib opencv-python-headless pandas psutil pyyaml requests scikit-image "
    "scikit-learn shapely tqdm zarr"
)


def without_start_up(*packages):
    """Make packages importable without running their __init__.py, which imports everything that they have."""
    for name in packages:
        sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, sys.modules[name])


def macenko_pca(job, target):
    import macenko_pca as peer

    def fit(rgb):
        stains = peer.rgb_separate_stains_macenko_pca(rgb)
        amounts = peer.rgb_color_deconvolution(rgb, stains)
        return stains, amounts, np.maximum(np.percentile(amounts.reshape(-1, 3)[:, :2], 99, axis=0), 1e-6)

    target_stains, _, target_strengths = fit(target.astype(np.float32))

    def restain(amounts, strengths):
        amounts[..., :2] *= target_strengths / strengths
        return np.clip(peer.reconstruct_rgb(amounts, target_stains), 0, 255).astype(np.uint8)

    if job == "macenko":
        return lambda rgb: restain(*fit(rgb.astype(np.float32))[1:])
    return lambda rgb: restain(peer.rgb_color_deconvolution(rgb.astype(np.float32), target_stains), target_strengths)


def tiatoolbox(job, target):
    from tiatoolbox.tools import stainnorm

    normalizer = stainnorm.get_normalizer("ruifrok" if job == "apply a fixed fit" else job)
    normalizer.fit(target.copy())
    return normalizer.transform


def torchstain(job, target):
    import torchstain as peer

    if job == "augment":
        augmenter = peer.augmentors.MacenkoAugmentor(backend="numpy")
        return lambda rgb: (augmenter.fit(rgb), augmenter.augment())[1]
    normalizer = peer.normalizers.MacenkoNormalizer(backend="numpy")
    normalizer.fit(target)
    return lambda rgb: normalizer.normalize(rgb, stains=False)[0]


def staintools(job, target):
    from staintools.reinhard_color_normalizer import ReinhardColorNormalizer

    normalizer = ReinhardColorNormalizer()
    normalizer.fit(target)
    return normalizer.transform


def slideflow(job, target):
    from slideflow.norm.macenko import MacenkoFastNormalizer

    return MacenkoFastNormalizer().augment


def main(patches_file):
    import cv2

    cv2.setNumThreads(1)
    warnings.simplefilter("ignore")
    without_start_up(
        "tiatoolbox.tools", "tiatoolbox.utils", "tiatoolbox.annotation", "slideflow", "slideflow.norm", "staintools"
    )
    target, *patches = np.load(patches_file)
    makers = {
        peer.__name__.replace("_", "-"): peer for peer in (macenko_pca, tiatoolbox, torchstain, staintools, slideflow)
    }
    steps = {}
    for line in sys.stdin:
        job, peer = line.rstrip("\n").split("\t")
        if line not in steps:
            steps[line] = makers[peer](job, target)
            steps[line](target.copy())
        copies = [patch.copy() for patch in patches]  # some change their input
        started = time.process_time()
        for patch in copies:
            steps[line](patch)
        print(time.process_time() - started, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
