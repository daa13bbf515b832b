"""A step that works out only the nodes that it scores learns what a whole step does."""

import numpy as np
import pytest

from geomoe import NodeClassifier
from geomoe.data.inputs import Inputs
from geomoe.nn.layerwise import Block
from tests import samples


@pytest.mark.parametrize("preset", ["positional", "blocks", "plain"])
def test_training_is_as_with_all_nodes_and_with_separate_layers(preset, monkeypatch):
    def losses():
        model = NodeClassifier(settings={"preset": preset, "max_epochs": 7}).fit(samples.data())
        return [(epoch.train_loss, epoch.val_loss) for epoch in model.history_]

    focuses, at = [], Block.at
    monkeypatch.setattr(Block, "at", lambda *given: focuses.append(given[1]) or at(*given))
    focused = losses()
    assert len(focuses) == 7
    assert max(len(focus.nodes) for focus in focuses) < samples.data().num_nodes
    monkeypatch.setattr(Inputs, "focused", lambda self, nodes: self)
    np.testing.assert_allclose(losses(), focused, rtol=1e-4)
    monkeypatch.setattr(Block, "is_fused", lambda self, state: False)
    np.testing.assert_allclose(losses(), focused, rtol=1e-4)
