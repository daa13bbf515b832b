"""The spec of the boosted trees, which the default trains beside its networks."""

from geomoe.config.groups import Consistency, Optimisation, SettingsGroup
from geomoe.config.models.mixtures import MixtureSettings
from geomoe.config.models.spec import (
    CustomExperts,
    ModelSpec,
    SearchSpace,
    UnusedSettings,
    check_custom_experts,
)
from geomoe.nn.models.trees import BoostedTrees
from geomoe.nn.network import Network

_EARLY_STOPPING = {"max_epochs", "patience", "validation_interval", "monitor"}
_FOR_NETWORKS = {*Optimisation.model_fields, *Consistency.model_fields} - _EARLY_STOPPING
_FOR_NETWORKS |= {"feature_bins", "stop_hopeless"}


class TreeSettings(SettingsGroup):
    """The settings that only the trees have."""

    aggregates: bool = True
    """Whether the features of `trees` include aggregates of the neighbours' features."""
    forest: bool = False
    """Whether `trees` is a random forest of `max_epochs` deep trees, in place of boosted ones."""


class TreesSpec(ModelSpec[MixtureSettings]):
    """The spec of `BoostedTrees`. Each of their epochs is one round of boosting."""

    takes_dense_x = True

    @property
    def setting_names(self) -> set[str]:
        return super().setting_names | {"relations"}

    def build(
        self,
        settings: MixtureSettings,
        in_channels: int,
        out_channels: int,
        custom_experts: CustomExperts,
        dense_channels: int,
    ) -> Network:
        check_custom_experts(custom_experts, geometries=())
        options = settings.model_dump(include=self.network_arguments)
        return self.network(in_channels, out_channels, dense_channels, **options)

    def unused_settings(self, settings: MixtureSettings) -> UnusedSettings:
        yield _FOR_NETWORKS, "it is for networks, and not for trees"
        if not settings.label_inputs:
            yield ["label_components"], "it needs label_inputs"

    def search_space(
        self, settings: MixtureSettings, general: SearchSpace, as_the_paper: bool
    ) -> SearchSpace:
        return {}


TREES = TreesSpec(
    BoostedTrees,
    ("label_inputs", "label_components"),
    TreeSettings,
    tasks=("node", "regression", "multilabel", "graph", "graph-regression", "graph-multilabel"),
)
