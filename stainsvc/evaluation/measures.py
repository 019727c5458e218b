"""The measures by name, and how each is read. docs/evaluating.md defines them."""

from typing import NamedTuple

PAIRED, COHORT, RESTAINED = "Against the target scans", "Across the images", "Restained copies"
GROUPS = (PAIRED, COHORT, RESTAINED)


class Measure(NamedTuple):
    title: str
    group: str | None
    """Its table; None if it is in none."""
    higher_is_better: bool | None
    """None if neither is."""
    digits: int


MEASURES = {
    "psnr": Measure("PSNR (dB)", PAIRED, True, 2),
    "ssim": Measure("SSIM", PAIRED, True, 3),
    "fsim": Measure("FSIM", PAIRED, True, 3),
    "lpips": Measure("LPIPS", PAIRED, False, 3),
    "color_spread": Measure("Colour spread", COHORT, False, 1),
    "nmi": Measure("NMI", None, None, 3),
    "nmi_distance": Measure("NMI's distance from the mean", None, False, 3),
    "nmi_sd": Measure("NMI SD", COHORT, False, 3),
    "nmi_cv": Measure("NMI CV", COHORT, False, 3),
    "structure": Measure("Structure kept", COHORT, True, 3),
    "seconds": Measure("Seconds", COHORT, None, 2),
    "restained_distance": Measure("Copies' distance", RESTAINED, False, 2),
    "restained_structure": Measure("Copies' structure kept", RESTAINED, True, 3),
    "restained_contrast": Measure("Copies' contrast", RESTAINED, None, 1),
}
