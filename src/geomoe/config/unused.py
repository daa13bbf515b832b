"""Which settings have no effect, given the model and the other settings."""

from collections.abc import Iterator

from geomoe.config import groups
from geomoe.config.models import MODELS, STACKED_ONLY, own_settings
from geomoe.config.settings import Settings
from geomoe.nn.regions import GEOMETRIES

_OF_CONTRAST = (
    "contrastive_temperature",
    "negatives",
    "negatives_from",
    "mining_interval",
    "mining_pool",
)
_OF_THE_GATE = (
    "gate_temperature",
    "gate_sees_curvature",
    "curvature_smoothing",
    "alignment_weight",
    "contrastive_weight",
    *_OF_CONTRAST,
)


def unused_settings(settings: Settings) -> dict[str, str]:
    """Each with the reason."""
    reasons = {name: why for names, why in _unmet_conditions(settings) for name in names}
    for name in (own_settings() - MODELS[settings.model].takes) & Settings.model_fields.keys():
        takers = ", ".join(key for key, model in MODELS.items() if name in model.takes)
        reasons[name] = f"the model {settings.model} does not take it; it is for {takers}"
    return reasons


def _unmet_conditions(settings: Settings) -> Iterator[tuple[tuple[str, ...], str]]:
    if settings.shared_hops is None:
        yield ("expert_share", "node_dropout"), "it needs shared_hops"
    if settings.layerwise:
        yield tuple(STACKED_ONLY), "it is for layerwise=false"
    else:
        yield tuple(groups.Layerwise.model_fields.keys() - {"layerwise"}), "it needs layerwise"
    if settings.layerwise and not settings.label_inputs:
        yield ("label_components",), "it needs label_inputs"
    if settings.curvature_method.endswith("forman"):
        yield ("idleness",), "Forman curvature has none"
    if not settings.consistency_weight:
        others = groups.Consistency.model_fields.keys() - {"consistency_weight"}
        yield tuple(others), "it needs consistency_weight"
    if settings.link_decoder == "distance":
        yield ("pair_curvature",), "link_decoder is distance"
    if not settings.contrastive_weight:
        yield _OF_CONTRAST, "contrastive_weight is 0"
    if not settings.alignment_weight:
        yield ("curvature_smoothing",), "alignment_weight is 0"
    if not settings.weight_decay:
        yield ("decoupled_weight_decay",), "weight_decay is 0"
    if settings.num_layers == 1:
        yield ("layer_norm",), "it acts between layers, and num_layers is 1"
    if settings.batch_size == "full":
        yield ("fanouts",), "it is for mini-batches, and batch_size is full"
    if "experts" in MODELS[settings.model].takes:
        for absent in set(GEOMETRIES) - set(settings.experts):
            yield (f"{absent}_layer", f"{absent}_curvature"), f"there is no {absent} expert"
        if len(settings.layers) == 1:
            yield _OF_THE_GATE, "a single expert has no gate"
