"""The values that tuning tries for any network. A model's spec may add to them or replace them."""

from collections.abc import Container

import numpy as np

from geomoe.config.models import inapplicable_settings, model_spec
from geomoe.config.models.spec import SearchSpace
from geomoe.config.settings import Settings

PAPER_GRID: SearchSpace = {
    "learning_rate": [0.001, 0.005, 0.01, 0.02],
    "dropout": [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
    "weight_decay": [0.0, 1e-4, 5e-4, 1e-3],
    "num_layers": [1, 2, 3],
}
_WIDTHS = [16, 32, 64]


def search_space(start: Settings, as_the_paper: bool) -> SearchSpace:
    """Return the settings that are worth varying, with the values to try.

    Args:
        start: The settings that the search starts from.
        as_the_paper: Whether to vary only what the paper searched or left unspecified.
    """
    general = dict(PAPER_GRID)
    if not as_the_paper:
        general["weight_decay"] = [*PAPER_GRID["weight_decay"], 5e-3]
        if all(width % start.heads == 0 for width in _WIDTHS):
            general["hidden_channels"] = _WIDTHS
    space = model_spec(start).search_space(start, general, as_the_paper)
    inapplicable = inapplicable_settings(start.model)
    return {name: values for name, values in space.items() if name not in inapplicable}


def mutate_settings(start: Settings, fixed: Container[str], rng: np.random.Generator) -> Settings:
    """Return a copy of `start` with random values for two settings that are not `fixed`."""
    space = search_space(start, as_the_paper=False)
    names = rng.permutation([name for name in space if name not in fixed])[:2].tolist()
    values = {name: space[name][rng.integers(len(space[name]))] for name in names}
    return start.model_copy(update=values)
