"""Other libraries' results for a patch, faults included, for models that were trained on them."""

from functools import lru_cache
from typing import ClassVar, Literal

from pydantic import Field

from stainsvc.base.errors import UsageError
from stainsvc.color.colormap import ColorMap, GlassMap
from stainsvc.color.density import WHITE
from stainsvc.methods.normalizer import Normalizer
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample
from stainsvc.slides.survey import READ_WHOLE_BELOW
from stainsvc_plugins.replica.libraries import Library, Measured
from stainsvc_plugins.replica.macenko import MacenkoReplica
from stainsvc_plugins.replica.reinhard import ReinhardReplica

_ALGORITHMS: dict[str, type[MacenkoReplica | ReinhardReplica]] = {
    "macenko": MacenkoReplica,
    "reinhard": ReinhardReplica,
}
_PLAIN = f"one plain image of up to {READ_WHOLE_BELOW // 1_000_000} million pixels"


class Replica(Normalizer):
    """Gives a patch the pixels that another library would, to match a published model's preprocessing."""

    is_replica: ClassVar[bool] = True

    library: Library = Field(
        "torchstain", description="Whose result to reproduce. Plain torchstain is its NumPy backend."
    )
    algorithm: Literal["macenko", "reinhard"] = Field("macenko", description="Which of its normalizers.")

    def check_template(self, template: Template) -> None:
        _measure_reference(self, template)

    def fit(self, sample: Sample, template: Template) -> ColorMap:
        if sample.picture is None:
            raise UsageError(
                f"{self.library} fits each patch alone, so its replica needs {_PLAIN}, and no shared fit. "
                "Cut the slide into the patches that the model expects, or choose another method."
            )
        kind, target = _ALGORITHMS[self.algorithm], _measure_reference(self, template)
        source = kind.measure(sample.picture.reshape(-1, 3), self.library)
        if source is None:  # the library fails or divides by zero
            return GlassMap(source_glass=WHITE, target_glass=WHITE)
        return kind(library=self.library, source=source, target=target)


@lru_cache(maxsize=8)
def _measure_reference(method: Replica, template: Template) -> Measured:
    remedy = "Make the template from the model's reference image alone, with `stainsvc template create`."
    if template.picture_colors is None:
        raise UsageError(f"A replica needs a template that was made from {_PLAIN}. {remedy}")
    measured = _ALGORITHMS[method.algorithm].measure(template.picture_colors, method.library)
    if measured is None:
        raise UsageError(f"{method.library} finds nothing to match in this template's image. {remedy}")
    return measured
