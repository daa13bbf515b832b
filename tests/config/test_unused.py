import pytest

from geomoe import LinkPredictor, NodeClassifier
from geomoe.config.models import MODELS
from geomoe.config.settings import Settings, unused_settings
from tests import samples

BRIEF = {"max_epochs": 2}
OTHER_VALUES = {
    **{"hidden_channels": 8, "num_layers": 3, "dropout": 0.2, "input_dropout": 0.1, "heads": 2},
    **{"activation": "elu", "margin": 3, "exchange_dropout": 0.5, "edge_dropout": 0.5},
    **{"hyperbolic_curvature": -2, "learn_curvature": True, "distortion_weight": 1},
    "pretrain_epochs": 1,
    **{
        "residual": True,
        "label_inputs": True,
        "expert_share": 0.5,
        "alignment_weight": 1,
        "consistency_warmup": 5,
    },
}


@pytest.mark.parametrize(
    ("model", "setting", "value", "reason"),
    [
        ("gcn", "feature_bins", 8, "without layerwise, it is for a matrix"),
        ("geomoe", "feature_scaling", "row", "it is for a matrix"),
        (
            "geomoe",
            "heads",
            3,
            "the model geomoe does not take it; it is for "
            "gat, graphcon, acmp, nodeformer, rncgln, dgmae, hgat, gil",
        ),
        ("geomoe", "link_length", 1, "it is for predicting links"),
        ("sgc", "dropout", 0.5, "the model sgc does not take it"),
    ],
)
def test_a_setting_with_no_effect_gets_one_warning_that_says_why(
    model, setting, value, reason, caplog
):
    NodeClassifier(model, settings=BRIEF | {setting: value}).fit(*samples.tables(), label="kind")
    assert caplog.text.count("has no effect") == 1
    assert f"The setting {setting} has no effect: {reason}" in caplog.text


def test_a_recipe_file_is_warned_of_too(tmp_path, caplog):
    (tmp_path / "mine.toml").write_text('extends = "paper"\nexpert_share = 0.5\nmax_epochs = 1')
    NodeClassifier(recipe=tmp_path / "mine.toml").fit(samples.data())
    assert "expert_share has no effect: it needs shared_hops" in caplog.text


def test_settings_that_apply_and_a_loaded_runs_own_get_no_warning(tmp_path, caplog):
    settings = BRIEF | {
        "layerwise": False,
        "shared_hops": 1,
        "expert_share": 0.5,
        "feature_bins": 2,
    }
    NodeClassifier(settings=settings).fit(samples.data(), out=tmp_path)
    NodeClassifier.load(tmp_path).fit(samples.data())
    LinkPredictor("sgc", settings=BRIEF | {"hidden_channels": 4}).fit(samples.data())
    assert "no effect" not in caplog.text


@pytest.mark.parametrize("model", MODELS)
def test_the_settings_called_unused_are_those_that_change_nothing(model):
    data = samples.data()
    if MODELS[model].takes_dense_x:  # Its `input_dropout` applies only to wide features.
        data.x = data.x.repeat(1, 65)

    def history(**settings):
        values = Settings(model=model, max_epochs=3, **settings).model_dump()
        return NodeClassifier(settings=values).fit(data).history_

    usual, unused = history(), unused_settings(Settings(model=model))
    inert = {name for name, value in OTHER_VALUES.items() if history(**{name: value}) == usual}
    assert inert == OTHER_VALUES.keys() & unused.keys()
