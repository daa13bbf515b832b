"""Brings the ``run.json`` of a model in an older format up to the current one.

A field that a later format added needs no step here if its default is the old behaviour.
"""

from typing import Any

from geomoe._util.errors import InputError
from geomoe.config.recipes import Facts, Procedure, resolve_settings
from geomoe.config.settings import Settings
from geomoe.config.space import search_space

Fields = dict[str, Any]


def migrated(fields: Fields) -> Fields:
    """Return the fields of a manifest of any known format as the current format has them."""
    if fields["format"] >= 3:
        return fields
    networks = [fields, *fields.get("members", [])]
    saved = [network["settings"] for network in networks] + fields.get("untried", [])
    fields["procedure"] = _inferred_procedure(fields, saved).model_dump()
    fields["has_legacy_split"] = True
    if fields["task"] == "regression":  # Format 3 began to choose these from the labels.
        for settings in saved:
            settings |= {"label_transform": "none", "point_estimate": "mean"}
    return fields


def _inferred_procedure(fields: Fields, saved: list[Fields]) -> Procedure:
    """Work out what the user asked for, which formats 1 and 2 did not record.

    A run that tried several presets came from a shipped recipe. The user's own settings are then
    those in which all of its networks differ from their presets.
    """
    networks = [Settings.model_validate(settings) for settings in saved]
    candidates = (fields.get("scores") or {}).get("candidates", saved)
    if len(candidates) > 1 and all(network.preset for network in networks):
        for recipe in ("auto", "tuned"):
            try:
                changes = [_changes_to_preset(network, recipe, fields) for network in networks]
            except InputError:
                continue
            shared = set.intersection(*(set(change) for change in changes))
            return Procedure(recipe=recipe, settings={k: changes[0][k] for k in sorted(shared)})
    return Procedure(recipe="none", settings=networks[0].changes)


def _changes_to_preset(network: Settings, recipe: str, fields: Fields) -> Fields:
    name, _, variation = (network.preset or "").partition("+")
    facts = Facts(large=name.startswith("large"), weighted=fields.get("weighted", False))
    [preset] = resolve_settings(recipe, {"preset": name}, facts)
    drawn = search_space(network, as_the_paper=False) if variation else {}
    return {
        key: value
        for key, value in network.model_dump(mode="json").items()
        if getattr(network, key) != getattr(preset, key) and key != "preset" and key not in drawn
    }
