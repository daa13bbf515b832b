"""`ModelSpec`, which tells the rest of the library how to build and train one model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from torch import nn

from geomoe._util.errors import InputError
from geomoe.config.groups import CommonSettings, SettingsGroup
from geomoe.graph import Graph
from geomoe.nn import GeometricLoss
from geomoe.nn.network import Network

SettingsT = TypeVar("SettingsT", bound=CommonSettings)
CustomExperts = Mapping[str, Callable[[int, int], nn.Module]]
"""For each geometry, a function that makes the user's expert from its input and output widths."""
SearchSpace = dict[str, list[Any]]
"""The values that tuning may try, by the name of the setting."""
UnusedSettings = Iterator[tuple[Iterable[str], str]]
"""The names of settings that have no effect, in groups that each come with the reason."""


@dataclass(frozen=True)
class ModelSpec(Generic[SettingsT]):
    """A model's settings, its limits and its constructor.

    Most models need only an instance. Subclass it to build the network in another way, to add
    losses, or to declare that one setting depends on another.

    Attributes:
        network: The network's class. It is called with `in_channels`, `out_channels`, and a
            keyword argument for each setting in `shared_settings` and `settings_class`.
        shared_settings: The names of the settings that the network takes and that are declared
            elsewhere, such as `hidden_channels`.
        settings_class: The group of settings that this model adds to `Settings`, if any.
        validate: A function that raises `ValueError` if the settings contradict each other.
        memory_factor: About how many times the memory of a GCN of the same depth and width a
            training step needs.
        tasks: The tasks that the model can learn, or `None` for all.
        full_batch_reason: Why the model cannot train in mini-batches, or `None` if it can.
        size_limit: For a model that needs quadratic memory, a function that returns a sentence
            naming the limit that a graph exceeds, or `None` if the graph fits.
        is_transductive: Whether the model has weights for each node, and so can predict only on
            the graph that it was trained on.
        takes_dense_x: Whether the network takes `Batch.dense_x` beside the feature matrix.
    """

    network: Callable[..., Network]
    shared_settings: tuple[str, ...] = ()
    settings_class: type[SettingsGroup] | None = None
    validate: Callable[[SettingsT], None] | None = None
    memory_factor: int = 1
    tasks: tuple[str, ...] | None = None
    full_batch_reason: str | None = None
    size_limit: Callable[[Graph], str | None] | None = None
    is_transductive: bool = False
    takes_dense_x: ClassVar[bool] = False

    @property
    def network_arguments(self) -> set[str]:
        """The names of the settings that are passed to the network's constructor."""
        declared = self.settings_class.model_fields if self.settings_class else ()
        return {*self.shared_settings, *declared}

    @property
    def setting_names(self) -> set[str]:
        """The names of the model's settings, without those of training and of the data."""
        return self.network_arguments

    def build(
        self,
        settings: SettingsT,
        in_channels: int,
        out_channels: int,
        custom_experts: CustomExperts,
        dense_channels: int,
    ) -> Network:
        """Return a new, untrained network."""
        check_custom_experts(custom_experts, geometries=())
        options = settings.model_dump(include=self.network_arguments)
        return self.network(in_channels=in_channels, out_channels=out_channels, **options)

    def geometric_loss(self, settings: SettingsT) -> GeometricLoss:
        """Return the loss that is added to the task's loss. It is zero except for GeoMoE."""
        return GeometricLoss(alignment_weight=0, contrastive_weight=0)

    def relative_memory(self, settings: SettingsT) -> int:
        """Return the `memory_factor` under these settings."""
        return self.memory_factor

    def unused_settings(self, settings: SettingsT) -> UnusedSettings:
        """Yield the model's settings that have no effect, given the values of the others."""
        yield from ()

    def search_space(
        self, settings: SettingsT, general: SearchSpace, as_the_paper: bool
    ) -> SearchSpace:
        """Return what tuning may try, given the `general` space that suits any network.

        With `as_the_paper`, only what the paper searched or left unspecified should vary.
        """
        return general

    def check(self, settings: SettingsT, task: str, graph: Graph) -> None:
        """Raise `InputError` if the model cannot train on this task, graph or batch size."""
        subject = f"The model {settings.model}"
        if self.tasks and task not in self.tasks:
            raise InputError(f"{subject} cannot do the task {task}, only: {', '.join(self.tasks)}.")
        self.check_size(settings.model, graph)
        if self.full_batch_reason and isinstance(settings.batch_size, int):
            raise InputError(
                f"{subject} cannot train in mini-batches: {self.full_batch_reason}. "
                "Set batch_size=full."
            )

    def check_size(self, name: str, graph: Graph) -> None:
        """Raise `InputError` if the graph is too large for the model, which is called `name`."""
        if self.size_limit and (limit := self.size_limit(graph)):
            raise InputError(f"The model {name} needs memory that grows quadratically. {limit}")


def check_custom_experts(custom_experts: CustomExperts, geometries: Iterable[str]) -> None:
    """Raise `InputError` if the user gave an expert for a geometry that the model lacks."""
    if missing := set(custom_experts) - set(geometries):
        raise InputError(f"The model has no {min(missing)!r} expert for yours to replace.")
