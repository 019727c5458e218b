from typing import Literal

from pydantic import Field

from stainsvc.base.arrays import Floats
from stainsvc.color.estimation import vahadane_stains
from stainsvc.methods.restaining import Restaining
from stainsvc_plugins.spams_solver import spams_stains


class Vahadane(Restaining):
    """Restains, finding the stains by sparse non-negative factorization (Vahadane 2016)."""

    sparsity: float = Field(
        0.02, ge=0, le=1, description="How strongly each pixel is pushed to hold one stain. The paper has 0.1."
    )
    pixels: int = Field(100_000, ge=100, le=100_000, description="How many tissue pixels are factorized.")
    solver: Literal["builtin", "spams"] = Field(
        "builtin", description="spams is the paper's solver, and needs stainsvc[spams], which is GPL."
    )

    def estimate_stains(self, density: Floats, textbook: Floats) -> Floats:
        solve = spams_stains if self.solver == "spams" else vahadane_stains
        return solve(density[: self.pixels], self.sparsity, textbook)
