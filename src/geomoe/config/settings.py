"""`Settings`, the one flat object that holds every setting of a run, whatever its model."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError, field_validator, model_validator

from geomoe._util.errors import InputError
from geomoe.config.groups import Consistency
from geomoe.config.models import MODELS, inapplicable_settings, model_spec
from geomoe.config.models.baselines import BaselineLayers, Pretraining
from geomoe.config.models.mixtures import MixtureSettings
from geomoe.config.models.spec import UnusedSettings

if TYPE_CHECKING:
    # A type checker cannot follow computed bases. Only a model's own spec reads these settings.
    class _RegisteredSettings: ...
else:
    _classes = dict.fromkeys(spec.settings_class for spec in MODELS.values() if spec.settings_class)

    class _RegisteredSettings(*reversed(_classes)):
        """The settings that the models in the registry declare for themselves."""


class Settings(Pretraining, _RegisteredSettings, BaselineLayers, MixtureSettings):
    """Every setting of a training run, under the flat names that users type.

    Pydantic lists the fields from the last base class to the first. Existing fields must keep
    their relative order, because a saved tuning study is found by a hash that depends on it.
    """

    @field_validator("model")
    @classmethod
    def _check_registered(cls, name: str) -> str:
        if name not in MODELS:
            raise ValueError(f"It must be one of {', '.join(map(repr, MODELS))}")
        return name

    @model_validator(mode="after")
    def _check_for_model(self) -> Self:
        if validate := model_spec(self).validate:
            validate(self)
        return self

    @property
    def changes(self) -> dict[str, Any]:
        """The values that differ from the defaults, in their JSON form."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def name(self) -> str:
        """What a candidate with these settings is called: its preset, or else its model."""
        return self.preset or self.model

    @property
    def num_views(self) -> int:
        """The number of forward passes in each training step."""
        return self.consistency_views if self.consistency_weight else 1

    @property
    def takes_dense_x(self) -> bool:
        """Whether the network takes `Batch.dense_x` beside the feature matrix."""
        return model_spec(self).takes_dense_x

    @property
    def is_trees(self) -> bool:
        """Whether the model is boosted trees, and not a neural network."""
        return self.model == "trees"

    @property
    def takes_positions(self) -> bool:
        """Whether the network takes positional encodings."""
        return self.takes_dense_x and self.graph_positions and not self.is_trees

    @property
    def takes_relations(self) -> bool:
        """Whether the model takes the types and the columns of the edges, if they have any."""
        return self.takes_dense_x and self.relations

    @property
    def takes_labels(self) -> bool:
        """Whether the network takes the observed labels as input."""
        return self.takes_dense_x and self.label_inputs

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Return validated settings, or raise an `InputError` that explains the first mistake."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            mistake = error.errors()[0]
        cause = mistake["msg"].removeprefix("Value error, ")
        if not mistake["loc"]:
            raise InputError(f"Bad settings: {cause}.")
        name = str(mistake["loc"][0])
        if mistake["type"] == "extra_forbidden":
            similar = get_close_matches(name, cls.model_fields, n=3, cutoff=0.5)
            hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
            raise InputError(f"There is no setting {name!r}.{hint}")
        if name == "batch_size":  # Pydantic would describe only the first type of the union.
            cause = "It must be auto, full or a whole number above 0"
        raise InputError(f"Bad setting {name}={mistake['input']!r}. {cause}.")


def unused_settings(settings: Settings) -> dict[str, str]:
    """Return the settings that have no effect given the model and the others, with the reasons.

    A task adds the settings that have no effect on its data.
    """
    unused = [*_unused_by_any_model(settings), *model_spec(settings).unused_settings(settings)]
    reasons = {name: reason for names, reason in unused for name in names}
    for name in inapplicable_settings(settings.model):
        models = ", ".join(model for model, spec in MODELS.items() if name in spec.setting_names)
        reasons[name] = f"the model {settings.model} does not take it; it is for {models}"
    return {name: reason for name, reason in reasons.items() if name in Settings.model_fields}


def _unused_by_any_model(settings: Settings) -> UnusedSettings:
    if settings.curvature_method.endswith("forman"):
        yield ["idleness"], "Forman curvature has none"
    if not settings.consistency_weight:
        options = Consistency.model_fields.keys() - {"consistency_weight"}
        yield options, "it needs consistency_weight"
    if settings.link_decoder == "distance":
        yield ["pair_curvature"], "link_decoder is distance"
    if not settings.weight_decay:
        yield ["decoupled_weight_decay"], "weight_decay is 0"
    if settings.batch_size == "full":
        yield ["fanouts"], "it is for mini-batches, and batch_size is full"
