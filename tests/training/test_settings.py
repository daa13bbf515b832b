import inspect
from pathlib import Path
from typing import get_args

import pytest

from geomoe.datasets import DATASETS
from geomoe.errors import InputError
from geomoe.nn import GeometricLoss, GeoMoE
from geomoe.training.recipes import RECIPES, resolve_settings
from geomoe.training.settings import Model, Settings


@pytest.mark.parametrize("dataset", [None, *DATASETS])
def test_the_paper_recipe_stays_within_the_paper(dataset):
    settings = resolve_settings("paper", {}, dataset=dataset)
    additions = [n for n, f in Settings.model_fields.items() if "Beyond the paper" in f.description]
    assert additions
    assert not any(getattr(settings, name) for name in additions)
    assert (settings.hidden_channels, len(settings.experts)) == (16, 3)
    assert settings.learning_rate in (0.001, 0.005, 0.01, 0.02)
    assert settings.weight_decay in (0, 1e-4, 5e-4, 1e-3)
    assert settings.dropout <= 0.6
    assert settings.num_layers <= 3


def test_every_shipped_case_is_valid():
    for model in get_args(Model):
        for recipe in RECIPES:
            for dataset in DATASETS:
                for task in ("node", "link"):
                    assert resolve_settings(recipe, {"model": model}, task, dataset).model == model


def test_auto_shares_an_input_layer_for_bags_of_words_only():
    assert resolve_settings("auto", {}, bag_of_words=True).shared_hops
    assert resolve_settings("auto", {}).shared_hops is None


def test_modules_and_settings_have_the_same_defaults():
    for module in (GeoMoE, GeometricLoss):
        for name, parameter in inspect.signature(module).parameters.items():
            if parameter.default is not parameter.empty:
                assert getattr(Settings(), name) == parameter.default, name


def test_overrides_beat_a_file_which_beats_its_base(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffextends = "paper"\ndropout = 0.1\npatience = 7\n')
    overrides = {"patience": "9", "experts": "spherical, euclidean", "mining_pool": "none"}
    settings = resolve_settings(path, overrides, dataset="cora")
    assert (settings.feature_scaling, settings.dropout, settings.patience) == ("row", 0.1, 9)
    assert (settings.experts, settings.mining_pool) == (("spherical", "euclidean"), None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"max_epoch": 5}, "Did you mean max_epochs"),
        ({"dropout": "1.5"}, "dropout='1.5'"),
        ({"learning_rate": "nan"}, "finite"),
        ({"experts": "flat"}, "experts='flat'"),
        ({"model": "resnet"}, "'gcn'"),
        ({"spherical_layer": "hgat"}, "spherical_layer must be one of"),
    ],
)
def test_bad_settings_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        resolve_settings("auto", overrides)


def test_the_reference_lists_every_setting_and_no_other():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    listed = [line.split("`")[1] for line in page.splitlines() if line.startswith("| `")]
    assert [name for name in listed if name not in RECIPES] == list(Settings.model_fields)
