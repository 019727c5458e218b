from stainsvc.color.transport import TransportMap, learn_transport
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.trainer import Learned, Run, Trainer
from stainsvc.slides.sample import Sample


class TransportTrainer(Trainer):
    def train(self, source: Lab, target: Lab, run: Run) -> Learned:
        return Learned({"matrix": learn_transport(source.pooled, target.pooled, self.seed).matrix})


class Transport(ModelNormalizer):
    """Moves one lab's colours onto another's by optimal transport. Trained in seconds, on unpaired slides."""

    trainer = TransportTrainer

    def fit(self, sample: Sample, model: Model) -> TransportMap:
        return TransportMap(
            source_glass=model.source.glass_of(sample),
            target_glass=model.target.glass,
            matrix=model.weight("matrix", (3, 3)),
        )
