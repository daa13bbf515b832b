"""Migrating a run and saving it again loses nothing that any earlier format held."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from geomoe.store.folder import open_run, write_run

FIXTURES = Path(__file__).parents[1] / "fixtures"
OLD_RUNS = [
    path.parent
    for path in sorted(FIXTURES.glob("format-[123]/*/run.json"))
    if json.loads(path.read_text("utf-8"))["task"] != "embed"
]
RENAMED = {
    "own_experts": "custom_experts",
    "label_came_apart": "label_is_external",
    "readout": "calibration",
    "encoding": "encoder",
    "share": "weight",
    "x_width": "matrix_width",
    "x_ranges": "matrix_ranges",
    "x_bins": "matrix_bins",
    "x_scaling": "matrix_scaling",
    "context": "dense",
    "accounts": "explanations",
    "unrouted": "without_routing",
    "doubtful": "suspicious",
    "suggested": "sample_suggestions",
    "likeliest": "likeliest_links",
    "subject": "class_name",
}
# Earlier formats wrote every task's calibration fields, at these values where they did not apply.
UNUSED_CALIBRATION = {"positive": 1, "point_estimate": "mean", "sign": 0, "chance_slope": 1.0}


def assert_holds(new, old, path="run"):
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key if key in new else RENAMED[key]], value, f"{path}.{key}")
    elif isinstance(old, list):
        for index, (new_item, old_item) in enumerate(zip(new, old, strict=True)):
            assert_holds(new_item, old_item, f"{path}.{index}")
    else:
        assert new == old, path


def take(fields, *names):
    return {name: fields.pop(name) for name in names if name in fields}


@pytest.fixture(params=OLD_RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def old_and_new(request, tmp_path):
    write_run(tmp_path, open_run(request.param))
    return request.param, tmp_path


def test_every_field_is_kept(old_and_new):
    old, new = (json.loads((folder / "run.json").read_text("utf-8")) for folder in old_and_new)
    first = take(old, "settings", "encoding", "share", "best_epoch", "history")
    others, shared = old.pop("members", []), ("id_column", "columns", "x_width", "x_ranges")
    assert_holds(new["preprocessor"], take(first["encoding"], *shared) | take(old, "column_uses"))
    for member in others:
        take(member["encoding"], *shared)
    assert_holds(new["members"], [first, *others] if old["scores"] else [*others, first])
    assert new["column_roles"].get("unlabelled", []) == old.pop("unlabelled", [])
    assert new["keeps_duplicates_together"] == (not old.pop("has_legacy_split", old["format"] < 3))
    for name, value in old.pop("readout", {}).items():
        assert_holds(new["calibration"].get(name, UNUSED_CALIBRATION.get(name)), value, name)
    take(old, "format", "checksums")
    assert_holds(new, old)


def test_every_tensor_is_kept(old_and_new):
    old, new = (
        [tensor for path in folder.glob("*.safetensors") for tensor in load_file(path).values()]
        for folder in old_and_new
    )
    assert old
    for tensor in old:
        [index, *_] = (i for i, other in enumerate(new) if is_same(tensor, other))
        del new[index]


def is_same(first, second):
    is_alike = (first.dtype, first.shape) == (second.dtype, second.shape)
    return is_alike and torch.equal(first.nan_to_num(), second.nan_to_num())
