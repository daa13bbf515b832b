"""Brings the ``run.json`` of a model in an older format up to the current one.

A field that a later format added needs no step here if its default is the old behaviour.
"""

from typing import Any

from geomoe._util.errors import InputError
from geomoe.config.recipes import Facts, Procedure, resolve_settings
from geomoe.config.settings import Settings
from geomoe.config.space import search_space

Fields = dict[str, Any]

_IGNORED = "left out, as asked"


def migrated(fields: Fields) -> Fields:
    """Return the fields of a manifest of any known format as the current format has them."""
    if fields["format"] >= 3:
        return fields
    networks = [fields, *fields.get("members", [])]
    saved = [network["settings"] for network in networks] + fields.get("untried", [])
    fields["procedure"] = _inferred_procedure(fields, saved).model_dump()
    fields["has_legacy_split"] = True
    uses = fields.get("column_uses", [])
    ignored = [name for use in uses if use["description"] == _IGNORED for name in use["names"]]
    roles = {"ignore": ignored, "unlabelled": fields.get("unlabelled")}
    fields["column_roles"] = {role: names for role, names in roles.items() if names}
    if fields["task"] == "regression":  # Format 3 began to choose these from the labels.
        for settings in saved:
            settings |= {"label_transform": "none", "point_estimate": "mean"}
    if fields["task"] == "link" and fields.get("scores"):
        _mark_negatives_as_uniform(fields["scores"])
    return fields


def _mark_negatives_as_uniform(scores: Fields) -> None:
    """Copy a link run's scores to the ``_uniform`` keys, since it had no matched negatives."""
    scores["has_uniform_negatives"] = True
    for method in (scores, scores["baseline"], *scores.get("heuristics", {}).values()):
        for part in filter(None, (method["val"], method["test"])):
            part |= {f"{name}_uniform": part[name] for name in ("roc_auc", "average_precision")}


def _inferred_procedure(fields: Fields, saved: list[Fields]) -> Procedure:
    """Work out what the user asked for, which formats 1 and 2 did not record.

    A run that tried several presets came from a shipped recipe. The user's own settings are then
    those that its networks share, and that differ from the preset of any of them.
    """
    networks = [Settings.model_validate(settings) for settings in saved]
    candidates = (fields.get("scores") or {}).get("candidates", saved)
    if len(candidates) > 1 and all(network.preset for network in networks):
        for recipe in ("tuned", "auto"):  # In this order, since auto also knows tuned's presets.
            try:
                changed = {key for n in networks for key in _changes_to_preset(n, recipe, fields)}
            except InputError:
                continue
            first, *others = (network.model_dump(mode="json") for network in networks)
            shared = [key for key in changed if all(other[key] == first[key] for other in others)]
            return Procedure(recipe=recipe, settings={key: first[key] for key in sorted(shared)})
    return Procedure(recipe="none", settings=networks[0].changes)


def _changes_to_preset(network: Settings, recipe: str, fields: Fields) -> set[str]:
    """Name the settings that differ from the preset's, apart from any that a variation drew."""
    name, _, variation = (network.preset or "").partition("+")
    facts = Facts(large=name.startswith("large"), weighted=fields.get("weighted", False))
    [preset] = resolve_settings(recipe, {"preset": name}, facts)
    drawn = search_space(network, as_the_paper=False) if variation else {}
    return {key for key, value in network if value != getattr(preset, key)} - {"preset", *drawn}
