import inspect
import subprocess
import sys

import numpy as np
import pytest

from geomoe import InputError, NodeClassifier
from geomoe.config.models import MODELS, build_network, model_spec
from geomoe.config.recipes import DatasetProfile, resolve_settings
from geomoe.config.settings import Settings, unused_settings
from geomoe.nn import GeoMoE
from geomoe.nn.models.layerwise import LayerwiseGeoMoE
from tests import samples


@pytest.mark.parametrize("name", MODELS)
def test_a_spec_passes_every_setting_that_its_network_has_an_argument_for(name):
    arguments = inspect.signature(MODELS[name].network).parameters.keys()
    assert MODELS[name].network_arguments == arguments & Settings.model_fields.keys()


@pytest.mark.parametrize(
    ("values", "network"),
    [
        ({}, GeoMoE),
        ({"layerwise": True}, LayerwiseGeoMoE),
        ({"model": "layerwise-geomoe"}, LayerwiseGeoMoE),
    ],
)
def test_the_layerwise_mixture_is_reached_by_name_or_by_setting(values, network):
    settings = Settings(**values)
    assert type(build_network(settings, 5, 3, {})) is model_spec(settings).network is network
    assert settings.takes_dense_x == (network is LayerwiseGeoMoE)


def test_layerwise_geomoe_trains_the_layerwise_presets_of_the_default():
    profile = DatasetProfile(few_labels=True)
    default = resolve_settings("auto", {}, profile)
    named = resolve_settings("auto", {"model": "layerwise-geomoe"}, profile)
    assert [s.model_copy(update={"model": "geomoe"}) for s in named[:-1]] == default[:-2]
    assert not default[-2].layerwise
    assert named[-1] == default[-1]
    assert "layerwise" not in unused_settings(named[0])
    assert "layerwise" in unused_settings(named[0].model_copy(update={"layerwise": False}))


def test_both_names_of_the_layerwise_mixture_predict_the_same():
    data, settings = samples.data(), {"preset": "plain", "max_epochs": 3}
    by_setting, by_name = (
        NodeClassifier(model, settings=settings).fit(data).predict_proba(data)
        for model in ("geomoe", "layerwise-geomoe")
    )
    np.testing.assert_array_equal(by_name, by_setting)


def test_heads_must_divide_the_width_only_where_they_share_it():
    assert Settings.checked({"model": "acmp", "heads": 3}).heads == 3
    with pytest.raises(InputError, match="3 heads must divide"):
        Settings.checked({"model": "gat", "heads": 3})


NEW_MODEL = """
from geomoe.config.groups import SettingsGroup
from geomoe.config.models import MODELS, ModelSpec

class ForestSettings(SettingsGroup):
    stumps: int = 10

MODELS["forest"] = ModelSpec(dict, ("dropout",), ForestSettings)

from geomoe.config.settings import Settings, unused_settings

settings = Settings.checked({"model": "forest", "stumps": "3"})
print(MODELS["forest"].build(settings, 5, 2, {}, 0), unused_settings(Settings())["stumps"])
"""


def test_one_registry_entry_adds_a_model_and_its_settings():
    # `Settings` reads the registry when it is imported, so this needs a new process.
    printed = subprocess.check_output([sys.executable, "-c", NEW_MODEL], text=True)
    assert "{'in_channels': 5, 'out_channels': 2, 'dropout': 0.5, 'stumps': 3}" in printed
    assert "it is for forest" in printed
