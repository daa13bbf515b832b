"""Which networks are stopped early or never started, on learning curves that are made up."""

import pytest

from geomoe.config.settings import Settings
from geomoe.training.predictor import Epoch
from geomoe.training.pruning import LearningCurve, after_epoch, before_start, rungs


def curve(loss, epochs, score=0.5, is_done=False, **settings):
    """Return a curve of `epochs` epochs. `loss` is a number, or a function of the epoch."""
    losses = [loss(epoch) if callable(loss) else loss for epoch in range(1, epochs + 1)]
    history = [Epoch(0, value, score) for value in losses]
    return LearningCurve(Settings(**{"max_epochs": 80} | settings), history, is_done)


LEADER = curve(0.5, 80, score=0.9, is_done=True)


def test_a_network_that_is_behind_and_flat_stops_at_a_rung_and_not_between():
    assert [after_epoch(curve(0.6, n), [LEADER]) for n in (19, 20, 21, 30)] == [
        "train",
        "stop",
        "train",
        "stop",
    ]
    assert after_epoch(curve(0.6, 20), []) == "train"
    assert after_epoch(curve(0.6, 20, stop_hopeless=False), [LEADER]) == "train"


@pytest.mark.parametrize(("gain", "decision"), [(0.04, "stop"), (0.06, "train")])
def test_a_slow_starter_goes_on_if_its_trend_would_catch_up(gain, decision):
    """After 20 of 80 epochs, two doublings are left to close a gap of 0.1."""
    slow = curve(lambda epoch: 0.6 if epoch > 10 else 0.6 + gain, 20)
    assert after_epoch(slow, [LEADER]) == decision


def test_an_underconfident_network_with_the_best_score_goes_on():
    assert after_epoch(curve(2.0, 20, score=0.95), [LEADER]) == "train"


def test_no_network_is_judged_during_its_warm_up():
    warm = {"consistency_weight": 1.0, "consistency_warmup": 45}
    assert rungs(curve(0, 0, **warm).settings) == [50, 60, 70]
    assert after_epoch(curve(2.0, 40, **warm), [LEADER]) == "train"
    assert after_epoch(curve(2.0, 50, **warm), [LEADER]) == "stop"


def test_a_rival_counts_only_up_to_the_same_share_of_its_epochs():
    def late_bloomer(epochs):
        return curve(lambda epoch: 1.0 if epoch <= 50 else 0.1, epochs, 0.9, max_epochs=200)

    decisions = [after_epoch(curve(0.6, 20), [late_bloomer(n)]) for n in (49, 50, 200)]
    assert decisions == ["wait", "train", "train"]


@pytest.mark.parametrize(
    ("loss", "is_done", "decision"),
    [
        (0.5, True, "train"),
        (0.5, False, "train"),
        (0.99, False, "wait"),
        (0.99, True, "stop"),
        (2.0, True, "stop"),
    ],
)
def test_more_depth_is_tried_only_where_depth_has_clearly_helped(loss, is_done, decision):
    rivals = [curve(1.0, 1, is_done=True, num_layers=1), curve(loss, 1, 0, is_done, num_layers=3)]
    assert before_start(Settings(num_layers=8), rivals) == decision
    assert before_start(Settings(num_layers=2), rivals) == "train"
