from pydantic import Field

from stainsvc.base.arrays import Floats
from stainsvc.color.estimation import macenko_stains
from stainsvc.methods.restaining import Restaining


class Macenko(Restaining):
    """Restains, taking the two most extreme hues of the tissue as its stains (Macenko 2009)."""

    angle_percentile: float = Field(
        1.0, ge=0, le=25, description="The percent of pixels at either end whose hue is too extreme to trust."
    )

    def estimate_stains(self, density: Floats, textbook: Floats) -> Floats:
        return macenko_stains(density, self.angle_percentile)
