"""Recipes, which are TOML files that choose the settings for a dataset.

A user's recipe is a flat list of settings, on top of the shipped recipe that its `extends` names.
A shipped recipe has these parts, and later parts override earlier ones:

1. The settings at the top of the file, which always apply.
2. Each `[[case]]` that applies, in order.
3. One of the `[presets.NAME]`. Each preset that applies gives one candidate to train.
4. Each `[[after_presets]]` that applies, in order.

Any part may have these keys beside its settings:

- `when`: The part applies only if all of these conditions hold. A condition gives a value, or a
  list of allowed values, for a field of `DatasetProfile` or for one of the user's choices below.
- `unless`: The part does not apply if all of these conditions hold.
- `include`: The part starts from the settings of this table in `shared.toml`.

A condition may test these choices of the user:

- `model`, `link_decoder` and `trees`: The values of those settings.
- `stacked_experts`: Whether the user ruled out the layerwise mixture.
- `separate_gate`: Whether the model is `geomoe`, with neither `layerwise` nor `shared_hops`.
- `narrow`: Whether the user set a width of at most 32.

A condition of `[[after_presets]]` may also test the name of the `preset`.
"""

import json
import os
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from geomoe._util.errors import InputError
from geomoe._util.files import write_file
from geomoe.config.models.mixtures import STACKED_ONLY
from geomoe.config.settings import Settings

RECIPES = ("auto", "paper", "tuned")
Recipe = str | os.PathLike[str]
"""The name of a shipped recipe, or the path of a user's recipe file."""
Table = Mapping[str, Any]

_RESERVED_KEYS = {"when", "unless", "include", "case", "presets", "after_presets"}
_NARROW_WIDTH = 32


class DatasetProfile(NamedTuple):
    """The properties of a task and its data that a shipped recipe may depend on.

    Attributes:
        task: `link` for link prediction, or `node` or `graph` for any kind of label of those.
        dataset: The name of a built-in dataset. The recipe `auto` is never told it.
        bag_of_words: Whether the features are many and sparse, as counts of words are.
        few_labels: Whether under a quarter of the nodes are training nodes.
        large: Whether there are over a million nodes and edges together.
        small: Whether there are at most 30,000 nodes and edges together.
        must_stay_sparse: Whether the feature matrix is too large to be made dense.
        has_classes: Whether each node has one class, rather than a number or several labels.
        few_numbers: Whether there are at most 16 features, and one of them takes many values.
        label_components: The width to which observed labels must be reduced because there are
            very many classes, or 0 if they need no reduction.
        weighted: Whether the edges have weights.
        weight_is_named: Whether the user named the column of weights, which turns the setting
            `edge_weights` on under any recipe.
        has_custom_experts: Whether the user supplied custom experts.
        has_relations: Whether the edges have a direction, types or columns.
        is_flattened: Whether the graph has the rows of other tables than the labelled one.
        is_dated: Whether the rows have a time, and may see only their past.
        is_split_by_graph: Whether the held-out nodes are in other graphs than the training nodes.
    """

    task: str = "node"
    dataset: str | None = None
    bag_of_words: bool = False
    few_labels: bool = False
    large: bool = False
    small: bool = False
    must_stay_sparse: bool = False
    has_classes: bool = True
    few_numbers: bool = False
    label_components: int = 0
    weighted: bool = False
    weight_is_named: bool = False
    has_custom_experts: bool = False
    has_relations: bool = False
    is_flattened: bool = False
    is_dated: bool = False
    is_split_by_graph: bool = False


class Procedure(BaseModel):
    """The recipe, settings and time limit that the user gave to `fit`.

    A saved run keeps them, so that fitting the loaded estimator again trains in the same way.

    Attributes:
        recipe: The shipped recipe beneath the settings, or `none`.
        settings: The settings that the user gave, directly or in a recipe file.
        minutes: How long to keep trying variations of the presets, if at all.
    """

    recipe: str
    settings: dict[str, Any]
    minutes: float | None = None

    @classmethod
    def from_arguments(
        cls, recipe: Recipe, overrides: Table, resolved: Settings, minutes: float | None
    ) -> Self:
        """Record the recipe, settings and time limit that the user gave to `fit`.

        `resolved` is any result of `resolve_settings`. It holds the user's values as validated.
        """
        base, user_values = _read_user_choices(recipe, overrides)
        if base == "none" or _is_complete(user_values):
            return cls(recipe="none", settings=resolved.changes, minutes=minutes)
        values = resolved.model_dump(mode="json", include=set(user_values))
        if "preset" in user_values and _preset_name(user_values) is None:
            values["preset"] = None
        return cls(recipe=base, settings=values, minutes=minutes)

    def arguments(self) -> dict[str, Any]:
        """Return estimator constructor arguments that repeat this recipe, settings and limit."""
        if self.recipe == "none":
            all_settings = Settings.checked(self.settings).model_dump()
            return {"settings": all_settings, "minutes": self.minutes}
        settings = dict(self.settings)
        return {
            "model": settings.pop("model", None),
            "settings": settings or None,
            "recipe": self.recipe,
            "minutes": self.minutes,
        }


def resolve_settings(recipe: Recipe, overrides: Table, profile: DatasetProfile) -> list[Settings]:
    """Return the settings of each candidate to train.

    Later sources override earlier ones: the defaults, the shipped recipe, its preset, the user's
    recipe file, and `overrides`.

    Args:
        recipe: The name of a shipped recipe, or the path of a recipe file.
        overrides: The settings that the user gave directly.
        profile: The properties of the task and its data.

    Returns:
        The settings of each preset that suits the profile. The list has one item if the user named
        a preset, or if no preset applies.

    Raises:
        InputError: If the recipe, the preset or a setting is invalid.
    """
    base, user_values = _read_user_choices(recipe, overrides)
    if profile.weight_is_named:
        user_values.setdefault("edge_weights", True)
    if profile.label_components:
        user_values.setdefault("label_components", profile.label_components)

    if base == "none" or _is_complete(user_values):
        settings = Settings.checked(user_values)
        if settings.preset and not _is_complete(user_values):
            raise InputError(
                f"{recipe} extends no recipe, so it has no preset {settings.preset!r}. "
                'Presets belong to `recipe="auto"`.'
            )
        return [settings]

    facts = _condition_facts(base, user_values, profile)
    shipped = _load_shipped(_shipped_file(base, _preset_name(user_values), facts))
    common = _part_settings(shipped) | _merge_applicable(shipped.get("case", []), facts)
    presets = _select_presets(shipped.get("presets", {}), _preset_name(common | user_values), facts)
    user_values.pop("preset", None)
    candidates = []
    for preset in presets:
        limits = shipped.get("after_presets", [])
        final = _merge_applicable(limits, {**facts, "preset": preset.get("preset")})
        # The user's `model` says which mixture the networks are, so the trees keep their own.
        own_model = {"model": preset["model"]} if "model" in preset else {}
        candidates.append(Settings.checked(common | preset | final | user_values | own_model))
    _check_settings_fit_architecture(user_values, [c for c in candidates if not c.is_trees])
    return candidates


def _condition_facts(base: str, user_values: Table, profile: DatasetProfile) -> Table:
    """Return the value of each name that a `when` or `unless` condition may test."""
    model = user_values.get("model", "geomoe")
    names = user_values.keys() & {
        "layerwise",
        "shared_hops",
        "hidden_channels",
        "trees",
        "label_components",
    }
    # Validation turns text such as "false" or "16" into a boolean or a number.
    chosen = Settings.checked({name: user_values[name] for name in names})
    is_stacked = model == "geomoe" and not chosen.layerwise
    return profile._asdict() | {
        "dataset": None if base == "auto" else profile.dataset,
        "model": model,
        "link_decoder": user_values.get("link_decoder"),
        "trees": chosen.trees,
        "label_components": chosen.label_components,
        "stacked_experts": (is_stacked and "layerwise" in names)
        or (model == "geomoe" and profile.has_custom_experts),
        "separate_gate": is_stacked and chosen.shared_hops is None,
        "narrow": "hidden_channels" in names and chosen.hidden_channels <= _NARROW_WIDTH,
    }


def _shipped_file(base: str, preset: str | None, facts: Table) -> str:
    """Return the name of the shipped file to read, which is not always that of the recipe.

    Baselines have one file for all recipes, and `auto` borrows from `tuned` the presets whose
    experts are whole stacks of layers.
    """
    if facts["model"] not in ("geomoe", "layerwise-geomoe"):
        return "baselines"
    if base != "auto":
        return base
    if preset:
        return "tuned" if preset in _load_shipped("tuned")["presets"] else "auto"
    return "tuned" if facts["stacked_experts"] and facts["task"] == "node" else "auto"


@cache
def _load_shipped(name: str) -> Table:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


def _select_presets(presets: Table, requested: str | None, facts: Table) -> list[dict[str, Any]]:
    """Return the settings of the requested preset, or else of each preset that applies.

    If there is no such preset, the list holds one empty table, so that one network is trained.
    """
    if requested is None:
        names = [name for name, preset in presets.items() if _applies(preset, facts)]
    elif requested in presets:
        names = [requested]
    else:
        hint = f"Choose from {', '.join(presets)}." if presets else "It has none."
        raise InputError(f"This model's recipe has no preset {requested!r}. {hint}")
    return [_part_settings(presets[name]) | {"preset": name} for name in names] or [{}]


def _merge_applicable(parts: list[Table], facts: Table) -> dict[str, Any]:
    """Return the settings of all the parts that apply. Later parts override earlier ones."""
    merged: dict[str, Any] = {}
    for part in parts:
        if _applies(part, facts):
            merged |= _part_settings(part)
    return merged


def _part_settings(part: Table) -> dict[str, Any]:
    """Return the settings in one part of a shipped recipe, on top of those that it includes."""
    included = _part_settings(_load_shipped("shared")[part["include"]]) if "include" in part else {}
    return included | {name: value for name, value in part.items() if name not in _RESERVED_KEYS}


def _applies(part: Table, facts: Table) -> bool:
    """Return whether the `facts` satisfy a part's `when`, and do not satisfy its `unless`."""

    def all_hold(conditions: Table) -> bool:
        return all(
            facts[name] in (allowed if isinstance(allowed, list) else [allowed])
            for name, allowed in conditions.items()
        )

    return all_hold(part.get("when", {})) and not ("unless" in part and all_hold(part["unless"]))


def _check_settings_fit_architecture(user_values: Table, candidates: list[Settings]) -> None:
    """Refuse a user's value that needs another architecture or decoder than the recipe picked."""
    if not candidates:
        return
    changed = candidates[0].changes.keys() & user_values.keys()
    recipe_chose_layerwise = "layerwise" not in user_values and all(
        candidate.model == "geomoe" and candidate.layerwise for candidate in candidates
    )
    if recipe_chose_layerwise and (names := changed & STACKED_ONLY):
        raise InputError(
            f"No network that this recipe trains here can use the setting {min(names)}, which is "
            'for experts that are whole stacks of layers. Ask for those with `recipe="tuned"`, or '
            "set layerwise=false too."
        )
    recipe_chose_decoder = "link_decoder" not in user_values
    if (
        recipe_chose_decoder
        and candidates[0].link_decoder != "distance"
        and "link_length" in changed
    ):
        raise InputError(
            "The setting link_length is for the distance decoder, and this recipe uses the learned "
            "one. Set link_decoder=distance too."
        )


def _is_complete(values: Table) -> bool:
    """Return whether every setting has a value, as in the record of an earlier run."""
    return values.keys() >= Settings.model_fields.keys()


def _preset_name(values: Table) -> str | None:
    """Return the preset that the settings name, in lower case, or `None` if they name none."""
    name = str(values.get("preset")).lower()
    return None if name == "none" else name


def _read_user_choices(recipe: Recipe, overrides: Table) -> tuple[str, dict[str, Any]]:
    """Return the shipped recipe to start from, or `none`, and the settings that the user gave."""
    if recipe in RECIPES:
        return str(recipe), dict(overrides)
    path = Path(recipe)
    if not path.is_file():
        raise InputError(f"The recipe {str(path)!r} is not auto or paper or tuned, nor a file.")
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.") from None
    base = values.pop("extends", "auto")
    if base not in (*RECIPES, "none"):
        raise InputError(f"{path}: extends must be a recipe or none, not {base!r}.")
    return base, values | dict(overrides)


def user_setting_names(recipe: Recipe, overrides: Table) -> list[str]:
    """Return the names of the settings that the user gave, directly or in a recipe file.

    A value for every setting is the record of an earlier run and not a choice, so it gives no
    names.
    """
    _, user_values = _read_user_choices(recipe, overrides)
    return [] if _is_complete(user_values) else list(user_values)


def user_settings(recipe: Recipe, overrides: Table) -> dict[str, Any]:
    """Return the settings that the user gave, directly or in a recipe file."""
    return _read_user_choices(recipe, overrides)[1]


def base_recipe(recipe: Recipe) -> str:
    """Return the name of the shipped recipe that `recipe` is or extends, or `none`."""
    return _read_user_choices(recipe, {})[0]


def write_recipe(path: Path, settings: Settings, comment: str) -> None:
    """Write a recipe file that gives exactly these settings, however the shipped recipes change."""
    values = {"extends": "none"} | settings.changes
    if preset := values.pop("preset", None):
        comment += f" It began as the preset {preset}."
    lines = [f"# {comment}\n"]
    for name, value in values.items():
        # JSON writes strings, numbers, booleans and lists as TOML does, but TOML has no null.
        lines.append(f"{name} = {json.dumps('none' if value is None else value)}\n")
    write_file(path, "".join(lines).encode())
