"""The one settings object: every group's settings, under their flat names."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import ValidationError, model_validator

from geomoe._util.errors import InputError
from geomoe.config import groups
from geomoe.config.models import MODELS
from geomoe.nn.conv import LAYERS


# Fields are listed from the last base to the first. A search's name is a hash over that order.
class Settings(
    groups.Baselines,
    groups.Links,
    groups.Controls,
    groups.Consistency,
    groups.Decisions,
    groups.Layerwise,
    groups.MixtureAdditions,
    groups.Losses,
    groups.Experts,
    groups.Curvature,
    groups.Features,
    groups.Optimisation,
    groups.Architecture,
):
    """What recipes and an estimator's ``settings`` fill."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for geometry, layer in self.layers.items():
            if layer not in LAYERS[geometry]:
                raise ValueError(f"{geometry}_layer must be one of {', '.join(LAYERS[geometry])}")
        model = MODELS[self.model]
        if self.hidden_channels % self.heads and "heads" in model.takes and model.splits_width:
            raise ValueError(f"{self.heads} heads must divide hidden_channels evenly")
        return self

    @property
    def changes(self) -> dict[str, Any]:
        """The values that differ from the defaults, as JSON holds them."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def views(self) -> int:
        """Passes through the network in each step."""
        return self.consistency_views if self.consistency_weight else 1

    @property
    def has_context(self) -> bool:
        """Whether the network takes a :class:`geomoe.nn.context.Context`."""
        return self.layerwise and "layerwise" in MODELS[self.model].takes

    @property
    def takes_labels(self) -> bool:
        return self.has_context and self.label_inputs

    @property
    def layers(self) -> dict[str, str]:
        """The layer of each expert in use."""
        return {geometry: getattr(self, f"{geometry}_layer") for geometry in self.experts}

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Validates, and reports the first fault in plain words."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
        key = str(fault["loc"][0]) if fault["loc"] else None
        cause = fault["msg"].removeprefix("Value error, ")
        if key is None:
            raise InputError(f"Bad settings: {cause}.")
        if fault["type"] == "extra_forbidden":
            close = get_close_matches(key, cls.model_fields, 3, 0.5)
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise InputError(f"There is no setting {key!r}.{hint}")
        if key == "batch_size":
            cause = "It must be auto, full or a whole number above 0"
        raise InputError(f"Bad setting {key}={fault['input']!r}. {cause}.")
