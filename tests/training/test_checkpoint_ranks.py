"""Only rank 0 writes checkpoints."""

import pytest

from geomoe import NodeClassifier
from tests import samples
from tests.interrupts import interrupt_after


def test_another_rank_never_writes_the_checkpoint_that_it_resumed_from(tmp_path, monkeypatch):
    model = NodeClassifier(settings={"max_epochs": 8, "hidden_channels": 8}, threads=1)
    with monkeypatch.context() as patches:
        interrupt_after(4, patches)
        with pytest.raises(KeyboardInterrupt):
            model.fit(samples.data(), out=tmp_path)
    saves = []
    monkeypatch.setattr("geomoe.training.scheduler.is_main_process", lambda: False)
    monkeypatch.setattr(
        "geomoe.store.checkpoint_manager.CheckpointManager.save_checkpoint",
        lambda *arguments: saves.append(arguments),
    )
    model.fit(samples.data(), out=tmp_path, resume=True)
    assert not saves
