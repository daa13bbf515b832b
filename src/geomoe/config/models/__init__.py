"""The registry of models.

To add a model, write a module in this package that defines its `ModelSpec`, and add one line to
`MODELS`. If the model has settings of its own, declare them there in a `SettingsGroup` and pass
that as the spec's `settings_class`. They then become fields of `Settings` under their flat names.
"""

from typing import Any

from geomoe.config.models import baselines, mixtures, trees
from geomoe.config.models.spec import CustomExperts, ModelSpec
from geomoe.nn.network import Network

__all__ = [
    "MODELS",
    "CustomExperts",
    "ModelSpec",
    "build_network",
    "inapplicable_settings",
    "model_spec",
]

# The order of the entries fixes the order of their settings (see `Settings`), so add at the end.
MODELS: dict[str, ModelSpec[Any]] = {
    "geomoe": mixtures.GEOMOE,
    "layerwise-geomoe": mixtures.LAYERWISE_GEOMOE,
    "mlp": baselines.MLP,
    "gcn": baselines.GCN,
    "gat": baselines.GAT,
    "sgc": baselines.SGC,
    "sgformer": baselines.SGFORMER,
    "graphcon": baselines.GRAPHCON,
    "acmp": baselines.ACMP,
    "nodeformer": baselines.NODEFORMER,
    "rncgln": baselines.RNCGLN,
    "dgmae": baselines.DGMAE,
    "hgnn": baselines.HGNN,
    "hgcn": baselines.HGCN,
    "hgat": baselines.HGAT,
    "lgcn": baselines.LGCN,
    "hybonet": baselines.HYBONET,
    "lresnet": baselines.LRESNET,
    "gil": baselines.GIL,
    "kappa-gcn": baselines.KAPPA_GCN,
    "motifrgc": baselines.MOTIFRGC,
    "graphmore": baselines.GRAPHMORE,
    "trees": trees.TREES,
}


def model_spec(settings: mixtures.MixtureSettings) -> ModelSpec[Any]:
    """Return the spec of the model that the settings describe.

    Use this instead of `MODELS[settings.model]`, because `model=geomoe` with `layerwise=true` is
    another way to ask for `layerwise-geomoe`.
    """
    if settings.model == "geomoe" and settings.layerwise:
        return MODELS["layerwise-geomoe"]
    return MODELS[settings.model]


def inapplicable_settings(model: str) -> set[str]:
    """Return the names of the settings that other models take, but the named model does not."""
    model_specific = {name for spec in MODELS.values() for name in spec.setting_names}
    return model_specific - MODELS[model].setting_names


def build_network(
    settings: mixtures.MixtureSettings,
    in_channels: int,
    out_channels: int,
    custom_experts: CustomExperts,
    dense_channels: int = 0,
) -> Network:
    """Return a new, untrained network of the model that the settings describe.

    Args:
        settings: The settings of the run.
        in_channels: The number of input features.
        out_channels: The number of logits.
        custom_experts: The user's replacements for experts of `GeoMoE`, which may be empty.
        dense_channels: The width of `Batch.dense_x`, for a model that takes it.
    """
    network = model_spec(settings).build(
        settings, in_channels, out_channels, custom_experts, dense_channels
    )
    network.link_length = settings.link_length
    return network
