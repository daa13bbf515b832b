"""Brings what earlier releases saved up to the current format. No other module knows old formats.

A run is migrated in memory when it is opened, and its folder is left as it is. The manifest passes
through one step for each format. Saved embeddings have not changed since they were introduced.

| Format | What it changed |
|---|---|
| 2 | It added ensembles and more tasks, but only as new fields whose defaults suit format 1. |
| 3 | It recorded what the user asked for, and changed how splits and regressions are made. |
| 4 | It lists all members alike, with one preprocessor and one file of weights. |
| 5 | It added boosted trees, and any number of an unfinished run's members may be in training. |
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from geomoe._util.arrays import pack_json
from geomoe._util.errors import InputError
from geomoe.config.models.mixtures import OpenChoices
from geomoe.config.recipes import DatasetProfile, Procedure, Recipe, base_recipe, resolve_settings
from geomoe.config.settings import Settings
from geomoe.config.space import search_space
from geomoe.store.disk import TensorFile
from geomoe.tasks.metrics import evaluation_mask, per_class_scores

Fields = dict[str, Any]
Files = dict[TensorFile, dict[str, Tensor]]

_IGNORED_COLUMN = "left out, as asked"
# Format 4 renamed these modules of `LayerwiseGeoMoE` and of the pair decoder, in its weights' keys.
_RENAMED_LAYERWISE = {
    r"^of_features\.": "feature_map.",
    r"^of_context\.": "dense_map.",
    r"^votes\.": "label_votes.",
    r"^(blocks\.\d+)\.own\.": r"\1.root.",
    r"^(blocks\.\d+)\.out\.": r"\1.feed_forward.",
}
_RENAMED_DECODER = {
    r"^pair_decoder\.of_structure\.": "pair_decoder.structure_map.",
    r"^pair_decoder\.of_nodes\.": "pair_decoder.node_map.",
}
# By model, the values that the recipes gave at the time of format 1.
_FORMAT_1_RECIPE_VALUES: dict[str, Fields] = {
    "geomoe": {"layerwise": False},
    "graphmore": {"pretrain_epochs": 0},
    "sgformer": {"input_dropout": None},
}
# By model, the values that the recipes gave at the time of format 2. Settings that a search varies
# are left out, since they do not identify it.
_FORMAT_2_RECIPE_VALUES: dict[str, Fields] = {
    "graphmore": {"freeze_experts": False},
    "hgnn": {"centroid_head": True},
    "dgmae": {"feature_scaling": "auto"},
    "rncgln": {"input_norm": True, "double_softmax": True},
}
# The recipe `paper` at the time of formats 1 and 2, and its changes for the graphs that it named.
_EARLIER_PAPER: Fields = {
    **{name: field.default for name, field in OpenChoices.model_fields.items()},
    **{"task_weight": 1.0, "negatives": 4, "negatives_from": "other-geometries"},
    **{"hyperbolic_curvature": -1.0, "spherical_curvature": 1.0, "pair_curvature": True},
    **{"feature_scaling": "auto", "calibrate": False, "max_epochs": 400, "patience": 60},
}
_EARLIER_PAPER_CASES: list[Fields] = [
    {},
    {"feature_scaling": "row"},
    {"max_epochs": 1000, "patience": 100},
]


def migrate_manifest(fields: Fields) -> Fields:
    """Return the fields of a trained model's `run.json` as the current format has them."""
    fields["saved_format"] = fields["format"]
    if fields["format"] < 3:
        _manifest_to_format_3(fields)
    if fields["format"] < 4:
        _manifest_to_format_4(fields)
    if fields["format"] < 5 and not fields.get("scores"):
        fields["members"][-1]["is_training"] = True
    return fields


def migrate_tensors(saved_format: int, files: Files, num_members: int, is_finished: bool) -> None:
    """Change a run's tensor files, in place, to those of the current format."""
    if saved_format < 4 and "weights" in files:
        _tensors_to_format_4(files, num_members, is_finished)
    if saved_format < 5 and "checkpoint" in files:  # It was that of the last member.
        files["checkpoint"] = {f"{num_members - 1}/{k}": t for k, t in files["checkpoint"].items()}


def _tensors_to_format_4(files: Files, num_members: int, is_finished: bool) -> None:
    # The first member had a file of its own. In an unfinished run it was the one in training.
    first, shift = (0, 1) if is_finished else (num_members - 1, 0)
    weights = {f"{first}/{name}": tensor for name, tensor in files["weights"].items()}
    for key, tensor in files.pop("members", {}).items():
        index, name = key.split("/", 1)
        weights[f"{int(index) + shift}/{name}"] = tensor
    files["weights"] = _with_renamed_modules(weights)
    if "checkpoint" in files:
        files["checkpoint"] = _with_renamed_modules(files["checkpoint"])
    if not is_finished:  # Format 1 stored nothing about the training graph until it finished.
        no_graph = {"ids": pack_json([]), "edges": np.empty((0, 2), np.int32)}
        files.setdefault("outcome", {k: torch.from_numpy(v) for k, v in no_graph.items()})
    _rename(files.get("outcome", {}), label="labels", part="split")
    for counter in ("counts/pretrained", "counts/steps") if "checkpoint" in files else ():
        files["checkpoint"].setdefault(counter, torch.tensor(0, device="cpu"))  # Not in format 1.


def migrate_scores(saved_format: int, scores: Fields, classes: list[Any], files: Files) -> None:
    """Add the per-class scores, which format 1 did not record, from the saved predictions."""
    if saved_format == 1 and classes:
        outcome = {name: tensor.numpy() for name, tensor in files["outcome"].items()}
        rows, codes = evaluation_mask(outcome["split"]), np.arange(len(classes))
        masks = (outcome[name][rows, None] == codes for name in ("labels", "prediction"))
        scores["per_class"] = per_class_scores(classes, *masks)


def earlier_recipes(recipe: Recipe, model: str) -> Iterator[tuple[Recipe, Fields]]:
    """Yield recipes and overrides that give the settings which `recipe` gave in earlier releases.

    A search is identified by its starting settings, so these find one from such a release.
    """
    format_2 = {"pair_curvature": True} | _FORMAT_2_RECIPE_VALUES.get(model, {})
    yield recipe, format_2
    if model == "geomoe" and base_recipe(recipe) == "paper":
        yield from ((recipe, _EARLIER_PAPER | case) for case in _EARLIER_PAPER_CASES)
    elif model in _FORMAT_1_RECIPE_VALUES:
        had_tuned_presets = recipe == "auto" and model == "geomoe"
        yield "tuned" if had_tuned_presets else recipe, format_2 | _FORMAT_1_RECIPE_VALUES[model]


def _manifest_to_format_3(fields: Fields) -> None:
    networks = [fields, *fields.get("members", [])]
    all_settings = [network["settings"] for network in networks] + fields.get("untried", [])
    fields["procedure"] = _infer_procedure(fields, all_settings).model_dump()
    fields["has_legacy_split"] = True
    uses = fields.get("column_uses", [])
    ignored = [
        name for use in uses if use["description"] == _IGNORED_COLUMN for name in use["names"]
    ]
    roles = {"ignore": ignored, "unlabelled": fields.get("unlabelled")}
    fields["column_roles"] = {role: names for role, names in roles.items() if names}
    if fields["task"] == "regression":  # Format 3 began to choose these from the labels.
        for settings in all_settings:
            settings |= {"label_transform": "none", "point_estimate": "mean"}
    if fields["task"] == "link" and fields.get("scores"):
        _mark_negatives_as_uniform(fields["scores"])


def _manifest_to_format_4(fields: Fields) -> None:
    # The first member was described at the top level, and its encoding held the shared columns.
    member_fields = fields.keys() & {"settings", "encoding", "share", "best_epoch", "history"}
    first, others = {name: fields.pop(name) for name in member_fields}, fields.get("members", [])
    shared_fields = first["encoding"].keys() & {"id_column", "columns", "x_width", "x_ranges"}
    preprocessor = {name: first["encoding"][name] for name in shared_fields}
    _rename(preprocessor, x_width="matrix_width", x_ranges="matrix_ranges")
    uses = fields.pop("column_uses", [])
    if not uses and (names := [column["name"] for column in preprocessor.get("columns", [])]):
        uses = [{"description": "used", "names": names[:40], "count": len(names)}]  # For format 1.
    fields["preprocessor"] = preprocessor | {"column_uses": uses}
    fields["members"] = [first, *others] if fields.get("scores") else [*others, first]
    for member in fields["members"]:
        _rename(member, encoding="encoder", share="weight")
        _rename(
            member["encoder"], x_bins="matrix_bins", x_scaling="matrix_scaling", context="dense"
        )
    fields["calibration"] = fields.pop("readout", {})
    fields["keeps_duplicates_together"] = fields["detects_sides"] = not fields.pop(
        "has_legacy_split", False
    )
    _rename(fields, own_experts="custom_experts", label_came_apart="label_is_external")
    if diagnosis := fields.get("diagnosis"):
        _rename(
            diagnosis,
            accounts="explanations",
            unrouted="without_routing",
            doubtful="suspicious",
            suggested="sample_suggestions",
            likeliest="likeliest_links",
        )
        for explanation in diagnosis["explanations"]:
            _rename(explanation, subject="class_name")


def _with_renamed_modules(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return tensors, whose keys have the form `network/name`, under their present names."""
    renamed = {}
    for key, tensor in tensors.items():
        network, name = key.split("/", 1)
        is_layerwise = f"{network}/of_context.bias" in tensors  # A baseline has `of_features` too.
        for old, new in (_RENAMED_DECODER | (_RENAMED_LAYERWISE if is_layerwise else {})).items():
            name = re.sub(old, new, name)
        renamed[f"{network}/{name}"] = tensor
    return renamed


def _rename(mapping: dict[str, Any], **new_names: str) -> None:
    """Rename those keys of `mapping`, in place, that it has."""
    for old, new in new_names.items():
        if old in mapping:
            mapping[new] = mapping.pop(old)


def _mark_negatives_as_uniform(scores: Fields) -> None:
    """Copy a link run's scores to the `_uniform` keys, since it had no matched negatives."""
    scores["has_uniform_negatives"] = True
    for method in (scores, scores["baseline"], *scores.get("heuristics", {}).values()):
        for part in filter(None, (method["val"], method["test"])):
            part |= {f"{name}_uniform": part[name] for name in ("roc_auc", "average_precision")}


def _infer_procedure(fields: Fields, all_settings: list[Fields]) -> Procedure:
    """Work out what the user asked for, which formats 1 and 2 did not record.

    A run that tried several presets came from a shipped recipe. The user's own settings are then
    those that its networks share, and that differ from the preset of any of them.
    """
    networks = [Settings.model_validate(settings) for settings in all_settings]
    candidates = (fields.get("scores") or {}).get("candidates", all_settings)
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
    """Return the settings that differ from the preset's, apart from any that a variation drew."""
    name, _, variation = (network.preset or "").partition("+")
    profile = DatasetProfile(large=name.startswith("large"), weighted=fields.get("weighted", False))
    [preset] = resolve_settings(recipe, {"preset": name}, profile)
    drawn = search_space(network, as_the_paper=False) if variation else {}
    # The recipes of that time left `pair_curvature` on, so its value was not the user's choice.
    by_recipe = {"pair_curvature"} if network.pair_curvature else set()
    changed = {key for key, value in network if value != getattr(preset, key)}
    return changed - {"preset", *drawn, *by_recipe}
