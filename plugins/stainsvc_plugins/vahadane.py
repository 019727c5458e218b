from pydantic import Field

from stainsvc.base.arrays import Floats
from stainsvc.color.estimation import vahadane_stains
from stainsvc.methods.restaining import Restaining


class Vahadane(Restaining):
    """Restains, finding the stains by sparse non-negative factorization (Vahadane 2016)."""

    sparsity: float = Field(0.1, ge=0, le=1, description="How strongly each pixel is pushed to hold one stain.")
    pixels: int = Field(20_000, ge=100, le=100_000, description="How many tissue pixels are factorized.")

    def estimate_stains(self, density: Floats, textbook: Floats) -> Floats:
        return vahadane_stains(density[: self.pixels], self.sparsity, start=textbook)
