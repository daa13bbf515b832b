"""Recipes: TOML files of settings, some of which apply only to some data, task or model.

In a shipped file, every ``[[case]]`` whose ``when`` holds is applied in turn; then a preset, on top
of its family; then every ``[[last]]``. All presets that suit are trained, unless one is named.
"""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from geomoe._util.errors import InputError
from geomoe._util.files import write_file
from geomoe.config.models import STACKED_ONLY
from geomoe.config.settings import Settings

RECIPES = ("auto", "paper", "tuned")
Recipe = str | os.PathLike[str]


class Facts(NamedTuple):
    """What a shipped recipe's cases and presets may ask about, beside the user's choices."""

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
    has_own_experts: bool = False


class Procedure(BaseModel):
    """The recipe, settings and time limit that the user gave to ``fit``.

    A saved run keeps them, so that fitting the loaded estimator again trains in the same way.

    Attributes:
        recipe: The shipped recipe beneath the settings, or ``none``.
        settings: The settings that the user gave, directly or in a recipe file.
    """

    recipe: str
    settings: dict[str, Any]
    minutes: float | None = None

    @classmethod
    def of(
        cls, recipe: Recipe, overrides: Mapping[str, Any], resolved: Settings, minutes: float | None
    ) -> Self:
        """Record the recipe, settings and time limit that the user gave to ``fit``.

        ``resolved`` is any candidate's settings, which hold the user's values as validated.
        """
        chosen = _read(recipe) | dict(overrides)
        if (base := chosen.pop("extends")) == "none" or _are_all_settings(chosen):
            return cls(recipe="none", settings=resolved.changes, minutes=minutes)
        values = resolved.model_dump(mode="json", include=set(chosen))
        if "preset" in chosen and _named_preset(chosen) is None:
            values["preset"] = None
        return cls(recipe=base, settings=values, minutes=minutes)

    def arguments(self) -> dict[str, Any]:
        """Return estimator constructor arguments that repeat this recipe, settings and limit."""
        if self.recipe == "none":
            return {
                "settings": Settings.checked(self.settings).model_dump(),
                "minutes": self.minutes,
            }
        settings = dict(self.settings)
        given = {"model": settings.pop("model", None), "settings": settings or None}
        return given | {"recipe": self.recipe, "minutes": self.minutes}


def resolve_settings(recipe: Recipe, overrides: Mapping[str, Any], facts: Facts) -> list[Settings]:
    """The settings of each preset that suits the facts, or the only settings if there is none.

    Later sources win: the defaults, a shipped recipe, its preset, a user's file, ``overrides``.
    """
    own = _read(recipe)
    base = own.pop("extends")
    implied: dict[str, Any] = {"edge_weights": True} if facts.weight_is_named else {}
    implied |= {"label_components": facts.label_components} if facts.label_components else {}
    chosen = implied | {**own, **overrides}
    if _are_all_settings(chosen):
        return [Settings.checked(chosen)]
    if base == "none":
        settings = Settings.checked(chosen)
        if settings.preset:
            raise InputError(
                f"{recipe} extends no recipe, so it has no preset {settings.preset!r}. "
                'Presets belong to `recipe="auto"`.'
            )
        return [settings]
    facts = facts._replace(dataset=None) if base == "auto" else facts
    known = facts._asdict() | {
        "model": chosen.get("model", "geomoe"),
        "stacked": _is_stacked(chosen, facts),
        "by_distance": chosen.get("link_decoder") == "distance",
    }

    def holds(condition: dict[str, list[Any]]) -> bool:
        return all(known[fact] in allowed for fact, allowed in condition.items())

    def applies(entry: dict[str, Any]) -> bool:
        when, unless = entry.pop("when", {}), entry.pop("unless", None)
        return holds(when) and not (unless and holds(unless))

    def merged(entries: list[dict[str, Any]]) -> dict[str, Any]:
        return {key: value for entry in filter(applies, entries) for key, value in entry.items()}

    shipped = _shipped(_file_for(base, chosen, facts))
    presets, families = shipped.pop("presets", {}), shipped.pop("families", {})
    last = merged(shipped.pop("last", []))
    shipped |= merged(shipped.pop("case", []))
    suited = [name for name, preset in presets.items() if applies(preset)]
    if (wanted := str(chosen.pop("preset", shipped.get("preset"))).lower()) != "none":
        if wanted not in presets:
            others = f"Choose from {', '.join(presets)}." if presets else "It has none."
            raise InputError(f"This model's recipe has no preset {wanted!r}. {others}")
        suited = [wanted]
    starts = [
        shipped
        | families.get(presets[name].pop("family", ""), {})
        | presets[name]
        | {"preset": name}
        for name in suited
    ]
    candidates = [Settings.checked(start | last | chosen) for start in starts or [shipped | last]]
    _refuse_settings_of_other_architectures(chosen, candidates)
    return candidates


def _refuse_settings_of_other_architectures(
    chosen: Mapping[str, Any], candidates: list[Settings]
) -> None:
    """Refuse a value that needs another architecture or decoder than the recipe picked."""
    changes = {name: value for name, value in candidates[0].changes.items() if name in chosen}
    are_layerwise = all(candidate.has_context for candidate in candidates)
    if are_layerwise and "layerwise" not in chosen and (names := changes.keys() & STACKED_ONLY):
        raise InputError(
            f"No network that this recipe trains here can use the setting {min(names)}, which is "
            'for experts that are whole stacks of layers. Ask for those with `recipe="tuned"`, or '
            "set layerwise=false too."
        )
    is_learned = candidates[0].link_decoder != "distance" and "link_decoder" not in chosen
    if is_learned and "link_length" in changes:
        raise InputError(
            "The setting link_length is for the distance decoder, and this recipe uses the learned "
            "one. Set link_decoder=distance too."
        )


def _are_all_settings(chosen: Mapping[str, Any]) -> bool:
    return chosen.keys() >= Settings.model_fields.keys()


def _named_preset(chosen: Mapping[str, Any]) -> str | None:
    name = str(chosen.get("preset")).lower()
    return None if name == "none" else name


def _file_for(base: str, chosen: Mapping[str, Any], facts: Facts) -> str:
    """Name the shipped file to read. ``auto`` takes its whole-stack presets from ``tuned``."""
    if chosen.get("model", "geomoe") != "geomoe":
        return "baselines"
    if base != "auto":
        return base
    if preset := _named_preset(chosen):
        return "tuned" if preset in _shipped("tuned")["presets"] else base
    return "tuned" if _is_stacked(chosen, facts) and facts.task == "node" else base


def _is_stacked(chosen: Mapping[str, Any], facts: Facts) -> bool:
    asked = Settings.checked({"layerwise": chosen.get("layerwise", True)})
    return facts.has_own_experts or not asked.layerwise


def _shipped(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


def chosen_names(recipe: Recipe, overrides: Mapping[str, Any]) -> list[str]:
    """The settings that the user gave. All of them at once are a run's record, and no choice."""
    names = [name for name in {**_read(recipe), **overrides} if name != "extends"]
    return [] if len(names) == len(Settings.model_fields) else names


def base_of(recipe: Recipe) -> str:
    """The shipped recipe beneath this one, or ``none``."""
    return str(_read(recipe)["extends"])


def write_recipe(path: Path, settings: Settings, comment: str) -> None:
    """A file that gives exactly these settings, whatever the shipped recipes become."""
    # JSON writes these strings, numbers, booleans and lists as TOML does.
    values = {"extends": "none"} | settings.changes
    if preset := values.pop("preset", None):
        comment += f" It began as the preset {preset}."
    lines = [f"{key} = {json.dumps('none' if v is None else v)}" for key, v in values.items()]
    write_file(path, "\n".join([f"# {comment}", *lines, ""]).encode())


def _read(recipe: Recipe) -> dict[str, Any]:
    if recipe in RECIPES:
        return {"extends": recipe}
    path = Path(recipe)
    if not path.is_file():
        raise InputError(f"The recipe {str(path)!r} is not auto or paper or tuned, nor a file.")
    try:
        own = {"extends": "auto"} | tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.") from None
    if own["extends"] not in (*RECIPES, "none"):
        raise InputError(f"{path}: extends must be a recipe or none, not {own['extends']!r}.")
    return own
