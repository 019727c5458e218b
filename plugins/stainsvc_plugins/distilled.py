from stainsvc.color.lattice import NODES, LatticeMap
from stainsvc.methods.model import Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.slides.sample import Sample


class Distilled(ModelNormalizer):
    """A colour map that imitates another model, from `stainsvc model distill`. It cannot invent structure."""

    def fit(self, sample: Sample, model: Model) -> LatticeMap:
        return LatticeMap(
            source_glass=model.source.glass_of(sample),
            target_glass=model.target.glass,
            matrix=model.weight("matrix", (3, 3)),
            corrections=model.weight("corrections", (NODES, NODES, NODES, 3)),
        )
