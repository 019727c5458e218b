import numpy as np

import stainsvc
from tests.labs import section
from tests.scans import LAB_A, LAB_B, scan


def prepare(desk):
    desk.slides("slide.svs", "slides/slide.svs")
    template = stainsvc.Template.create([scan(section(2), LAB_B)])
    template.save("our-lab.template")
    desk.names |= {"rgb": scan(section(1), LAB_A), "template": template}
    desk.replace("num_workers=8", "num_workers=0")
    desk.skip("benchmarks.", "it is a benchmark")
    desk.before("PatchNormalizer(", lambda: patches(desk.names))


def patches(names):
    fitted = stainsvc.fit("slides/slide.svs", template="our-lab.template")
    np.testing.assert_array_equal(names["normalized"], fitted(names["rgb"]))
    names["batch"] = np.stack([names["rgb"]] * 2)


def check(desk):
    assert desk.names["images"].shape[1:] == (3, 256, 256)
    assert desk.names["region"].size == (256, 256)
    assert desk.names["normalized"].shape == desk.names["batch"].shape
