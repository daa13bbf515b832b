import inspect
import json
from itertools import product
from pathlib import Path

import pytest

from geomoe._util.errors import InputError
from geomoe.config.models import MODELS
from geomoe.config.recipes import RECIPES, DatasetProfile, resolve_settings, write_recipe
from geomoe.config.settings import Settings
from geomoe.datasets import DATASETS
from geomoe.nn import GeometricLoss, GeoMoE


@pytest.mark.parametrize("facts", [[], ["few_numbers"], ["few_labels", "bag_of_words"]])
def test_the_paper_recipe_departs_from_the_paper_only_by_the_gates_warm_up(facts):
    [settings] = resolve_settings("paper", {}, DatasetProfile(**dict.fromkeys(facts, True)))
    additions = [n for n, f in Settings.model_fields.items() if "Beyond the paper" in f.description]
    assert [name for name in additions if getattr(settings, name)] == ["gate_warmup"]
    assert (settings.hidden_channels, len(settings.experts)) == (16, 3)
    assert settings.learning_rate in (0.001, 0.005, 0.01, 0.02)
    assert settings.weight_decay in (0, 1e-4, 5e-4, 1e-3)
    assert settings.dropout <= 0.6
    assert settings.num_layers <= 3


def test_every_shipped_case_is_valid():
    for model, recipe in product(MODELS, RECIPES):
        for profile in product(["node", "link"], ["cora", "airport", None], [False], [False]):
            presets = resolve_settings(recipe, {"model": model}, DatasetProfile(*profile))
            assert {settings.model for settings in presets if settings.preset != "trees"} == {model}


@pytest.mark.parametrize("dataset", [None, *DATASETS])
def test_auto_keeps_three_experts_routed_by_curvature_whatever_the_name(dataset):
    for profile in product([False, True], repeat=4):
        presets = resolve_settings("auto", {}, DatasetProfile("node", dataset, *profile))
        assert presets == resolve_settings("auto", {}, DatasetProfile("node", None, *profile))
        assert len(presets) > 1
        for settings in presets:
            assert settings.experts == Settings().experts
            assert settings.alignment_weight > 0
            assert settings.gate_sees_curvature


def offered(overrides=(), recipe="auto", **profile):
    return [s.preset for s in resolve_settings(recipe, dict(overrides), DatasetProfile(**profile))]


def test_presets_follow_the_profile_unless_one_is_named():
    assert offered() == ["positional", "blocks", "plain", "deep-blocks", "trees"]
    assert offered({"trees": "false"}) == offered(label_components=64) == offered()[:-1]
    assert offered(few_labels=True) == ["positional", "blocks", "plain", "spread", "trees"]
    assert offered(few_labels=True, has_classes=False) == ["positional", "blocks", "plain", "trees"]
    assert offered(bag_of_words=True, few_labels=True) == ["positional", "spread-brief", "trees"]
    assert offered(large=True) == ["large-positional", "large-blocks", "trees"]
    assert offered({"preset": "Blocks"}) == ["blocks"]
    assert offered(task="link") == [None]
    assert offered(recipe="tuned", dataset="cora") == ["words-far"]


@pytest.mark.parametrize("task", ["node", "link"])
def test_a_setting_at_the_value_that_it_has_anyway_changes_nothing(task):
    usual = resolve_settings("auto", {}, DatasetProfile(task))
    for name, value in usual[0]:
        if name != "preset" and all(getattr(other, name) == value for other in usual):
            assert resolve_settings("auto", {name: value}, DatasetProfile(task)) == usual, name


def test_a_setting_changes_that_setting_alone():
    profile = DatasetProfile(few_labels=True)  # Then one preset is made of whole stacks.
    expected = [
        s.model_copy(update={"residual": True}) for s in resolve_settings("auto", {}, profile)
    ]
    assert resolve_settings("auto", {"residual": "true"}, profile) == expected


@pytest.mark.parametrize(
    ("task", "overrides", "advice"),
    [
        ("node", {"residual": True}, {"layerwise": False}),
        ("node", {"shared_hops": 2, "preset": "blocks"}, {"layerwise": False}),
        ("link", {"layer_norm": True}, {"layerwise": False}),
        ("link", {"link_length": 1}, {"link_decoder": "distance"}),
    ],
)
def test_a_value_that_no_candidate_can_use_names_what_to_ask_for(task, overrides, advice):
    [(name, value)] = advice.items()
    with pytest.raises(InputError, match=f"{next(iter(overrides))}.*{name}={str(value).lower()}"):
        resolve_settings("auto", overrides, DatasetProfile(task))
    assert resolve_settings("auto", overrides | advice, DatasetProfile(task))


def test_asking_for_whole_stacks_gets_their_presets():
    stacks = ["residual", "deep", "smooth"]
    assert offered({"layerwise": "false"}) == stacks
    assert offered(has_custom_experts=True) == stacks
    assert offered({"preset": "airport"}) == ["airport"]


def test_a_written_recipe_gives_back_its_settings_on_any_graph(tmp_path):
    changed = {"mining_pool": None, "experts": "spherical,euclidean", "weight_decay": 1e-5}
    [settings] = resolve_settings("tuned", changed, DatasetProfile(dataset="pubmed"))
    write_recipe(tmp_path / "r.toml", settings, "A comment.")
    [read] = resolve_settings(tmp_path / "r.toml", {}, DatasetProfile(dataset="airport"))
    assert read == settings.model_copy(update={"preset": None})
    with pytest.raises(InputError, match="has no preset 'deep'"):
        resolve_settings(tmp_path / "r.toml", {"preset": "deep"}, DatasetProfile())


def test_modules_and_settings_have_the_same_defaults():
    for module in (GeoMoE, GeometricLoss):
        for name, parameter in inspect.signature(module).parameters.items():
            if parameter.default is not parameter.empty:
                assert getattr(Settings(), name) == parameter.default, name


def test_overrides_beat_a_file_which_beats_its_base(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffextends = "paper"\ndropout = 0.1\npatience = 7\n')
    overrides = {"patience": "9", "experts": "spherical, euclidean", "mining_pool": "none"}
    [settings] = resolve_settings(
        path, overrides, DatasetProfile(bag_of_words=True, few_labels=True)
    )
    assert (settings.feature_scaling, settings.dropout, settings.patience) == ("row", 0.1, 9)
    assert (settings.experts, settings.mining_pool) == (("spherical", "euclidean"), None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"max_epoch": 5}, "Did you mean max_epochs"),
        ({"dropout": "1.5"}, "dropout='1.5'"),
        ({"learning_rate": "nan"}, "finite"),
        ({"experts": "flat"}, "experts='flat'"),
        ({"preset": "wide"}, "no preset 'wide'. Choose from positional"),
        ({"model": "resnet"}, "'gcn'"),
        ({"spherical_layer": "hgat"}, "spherical_layer must be one of"),
    ],
)
def test_bad_settings_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        resolve_settings("auto", overrides, DatasetProfile())


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("model", ["geomoe", "gcn"])
@pytest.mark.parametrize("decoder", ["learned", "pairs"])
def test_recipes_turn_pair_curvature_off_unless_it_is_asked_for(recipe, model, decoder):
    chosen, profile = {"model": model, "link_decoder": decoder}, DatasetProfile("link")
    assert not resolve_settings(recipe, chosen, profile)[0].pair_curvature
    assert resolve_settings(recipe, chosen | {"pair_curvature": True}, profile)[0].pair_curvature


def test_fields_keep_the_order_that_saved_searches_hash():
    run = Path(__file__).parents[1] / "fixtures" / "format-3" / "link" / "run.json"
    saved = list(json.loads(run.read_text())["settings"])
    assert [name for name in Settings.model_fields if name in saved] == saved
