from stainsvc.base.arrays import Floats
from stainsvc.methods.restaining import Restaining


class Ruifrok(Restaining):
    """Matches the strength of each stain, taking their colours from the literature (Ruifrok 2001)."""

    def estimate_stains(self, density: Floats, textbook: Floats) -> Floats:
        return textbook
