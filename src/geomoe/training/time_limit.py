"""The user's limit on the time of a fit, and the variations that use any time to spare."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

import numpy as np

from geomoe._util.ranks import on_main_process
from geomoe.config.settings import Settings
from geomoe.config.space import mutate_settings
from geomoe.training.candidate import Candidate

_MIN_RESERVE, _MAX_RESERVE = 0.05, 0.5  # The shares of the time that are kept for after training.
_MEMBERS_IN_RESERVE = 3  # An ensemble is assumed to have this many of the slowest candidates.
# Scoring, and the diagnosis of a saved run, take about as long as this many epochs of each member.
_EPOCHS_TO_SCORE, _EPOCHS_TO_DIAGNOSE = 15, 100


@dataclass(frozen=True)
class TimeLimit:
    """The time within which a fit must end.

    Attributes:
        began: When the fit began, on the clock of `time.monotonic`.
        seconds: The time for the whole fit, from reading the data to saving the run.
        includes_diagnosis: Whether the fit ends with the diagnosis for the report.
        fixed: The names of the settings that the user chose, which variations keep.
        tries_variations: Whether spare time goes to variations, which a warm start has none of.
    """

    began: float
    seconds: float
    includes_diagnosis: bool = False
    fixed: Sequence[str] = ()
    tries_variations: bool = True

    def allows(self, seconds: float, candidates: Sequence[Candidate]) -> bool:
        """Return whether training for `seconds` more would leave time for the rest of the fit."""
        epochs = sorted((candidate.epoch_seconds for candidate in candidates), reverse=True)
        count = _EPOCHS_TO_SCORE + _EPOCHS_TO_DIAGNOSE * self.includes_diagnosis
        # Every candidate is run once more, to be weighed.
        reserve = _MIN_RESERVE * self.seconds + 2 * sum(epochs)
        reserve += count * sum(epochs[:_MEMBERS_IN_RESERVE])
        deadline = self.began + self.seconds - min(reserve, _MAX_RESERVE * self.seconds)
        return on_main_process(lambda: monotonic() + seconds < deadline)  # Ranks' clocks differ.

    def variation(self, candidates: Sequence[Candidate], seed: int) -> Settings | None:
        """Return random changes to a finished network's settings, most often to the best one's.

        The result's preset is called `PARENT+NUMBER`. It is `None` if the time is too short.
        """
        losses = {
            candidate: candidate.predictor.best.val_loss
            for candidate in candidates
            if candidate.state == "finished" and candidate.predictor
            if not candidate.settings.is_trees
        }
        if not self.tries_variations or not (ranked := sorted(losses, key=losses.__getitem__)):
            return None
        # A resumed run lacks the skipped candidates, so their count alone could repeat a number.
        number = max(len(candidates), 1 + max(variation_number(c.settings) for c in candidates))
        rng = np.random.default_rng([seed, number])
        parent = ranked[min(int(rng.geometric(0.4)), len(ranked)) - 1]
        if not self.allows(parent.seconds, candidates):
            return None
        name = f"{parent.name.partition('+')[0]}+{number}"
        return mutate_settings(parent.settings, self.fixed, rng).model_copy(update={"preset": name})


def variation_number(settings: Settings) -> int:
    """Return the number in a variation's name, or 0 for a preset of the recipe."""
    number = (settings.preset or "").partition("+")[2]
    return int(number) if number.isdecimal() else 0
