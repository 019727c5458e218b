"""Generated images with masks of their nuclei, by site."""

from PIL import Image

from stainsvc.slides.synthetic import generate_section
from tests.scans import LAB_A, LAB_B, TEXTBOOK, scan

LABS = {"a": LAB_A, "b": LAB_B, "c": TEXTBOOK}
TINY = {"augmenters": ["hed"], "seeds": 1, "steps": 60, "width": 8, "depth": 1, "side": 16, "batch": 8}


def write_sites(folder, sites="aabc"):
    """An image of odd size for each letter, as `images/SITE/lab-SITE-N.png`. Returns the two folders."""
    for index, site in enumerate(sites):
        section = generate_section((151, 133), index, tissue_share=0.9)
        for kind, pixels in (("images", scan(section, LABS[site])), ("masks", (section[..., 0] > 0.8).astype("u1"))):
            (folder / kind / site).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / kind / site / f"lab-{site}-{index}.png")
    return folder / "images", folder / "masks"
