"""Rules that spare the time of networks which are unlikely to help the ensemble.

A network is compared only with those before it in the recipe, and only up to a fixed share of their
epochs. It waits until they have got that far. So no decision depends on which thread was quicker.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from geomoe.config.settings import Settings
from geomoe.training.predictor import Epoch

Decision = Literal["train", "wait", "stop"]

_RUNG_SHARES = (2 / 8, 3 / 8, 4 / 8, 5 / 8, 6 / 8, 7 / 8)  # Of `max_epochs`.
_MIN_VALIDATIONS = 4  # Fewer say too little about the trend.
_HOPELESS_MARGIN = 0.01  # The share by which the forecast loss must exceed the leader's.
_CLEAR_GAIN = 0.03  # The share by which a deeper network must lower the validation loss.


class LearningCurve(NamedTuple):
    """A network's settings, its epochs so far, and whether it will have no more."""

    settings: Settings
    history: Sequence[Epoch]
    is_done: bool


def rungs(settings: Settings) -> list[int]:
    """Return the epochs after which a network may be stopped. They come after its warm-up."""
    if settings.is_trees or not settings.stop_hopeless:
        return []
    warm_ups = settings.gate_warmup, settings.consistency_warmup * bool(settings.consistency_weight)
    first = max(*warm_ups, _MIN_VALIDATIONS * settings.validation_interval)
    epochs = (math.ceil(share * settings.max_epochs) for share in _RUNG_SHARES)
    return [epoch for epoch in epochs if epoch >= first]


def after_epoch(curve: LearningCurve, rivals: Sequence[LearningCurve]) -> Decision:
    """Decide whether a network goes on. As in successive halving, it may be stopped at a rung.

    It is hopeless if, after the same share of their epochs, a rival has a better score, and a rival
    has a lower loss than this network is forecast to end with. The forecast is optimistic: each
    doubling of the epochs gains as much as the last one did. The score protects a network that is
    accurate but underconfident.
    """
    settings, history, _ = curve
    if len(history) not in rungs(settings):
        return "train"
    share, rival_epochs = len(history) / settings.max_epochs, list[Epoch]()
    for rival in rivals:
        count = math.ceil(share * rival.settings.max_epochs)
        if not rival.is_done and len(rival.history) < count:
            return "wait"
        rival_epochs += rival.history[:count]
    loss = _lowest_loss(history)
    forecast = loss - (_lowest_loss(history[: len(history) // 2]) - loss) * -math.log2(share)
    is_hopeless = forecast > (1 + _HOPELESS_MARGIN) * _lowest_loss(rival_epochs)
    return "stop" if is_hopeless and _top_score(history) < _top_score(rival_epochs) else "train"


def before_start(settings: Settings, rivals: Sequence[LearningCurve]) -> Decision:
    """Decide whether to train a network at all.

    Depth is slow, so it grows beyond all the rivals' only if the deepest is clearly the best.
    """
    depths = {rival.settings.num_layers for rival in rivals}
    if settings.is_trees or len(depths) < 2 or settings.num_layers <= max(depths):
        return "train"
    deepest = [rival for rival in rivals if rival.settings.num_layers == max(depths)]
    shallower = [rival for rival in rivals if rival.settings.num_layers < max(depths)]
    if not all(rival.is_done for rival in shallower):
        return "wait"
    # The lowest loss can only fall, so a gain that is clear now will stay so.
    deep_loss, shallow_loss = (
        min(_lowest_loss(rival.history) for rival in group) for group in (deepest, shallower)
    )
    if deep_loss <= (1 - _CLEAR_GAIN) * shallow_loss:
        return "train"
    return "stop" if all(rival.is_done for rival in deepest) else "wait"


def _lowest_loss(history: Sequence[Epoch]) -> float:
    return min((epoch.val_loss for epoch in history), default=math.inf)


def _top_score(history: Sequence[Epoch]) -> float:
    return max((epoch.val_score for epoch in history), default=-math.inf)
