"""Lets a resumed run be compared with the ensemble that an earlier release made of it."""

from geomoe.store.manifest import read_run
from geomoe.training import evaluation
from geomoe.training.ensemble import Ensemble


def weigh_as_in(folder, monkeypatch):
    """Make training combine its candidates with the weights of the finished run in `folder`.

    Resuming must train the same networks, but each release weighs them in its own way.
    """
    run = read_run(folder)

    def weigh(task, candidates, prepared):
        by_preset = {candidate.settings.preset: candidate for candidate in candidates}
        assert list(by_preset) == [row["preset"] for row in run.scores["candidates"]]
        calibration = task.initial_calibration(candidates[0].settings)
        calibration.scale = run.calibration.scale
        members = [by_preset[record.settings.preset] for record in run.members]
        return Ensemble(members, [record.weight for record in run.members], calibration), None

    monkeypatch.setattr(evaluation, "weigh_candidates", weigh)
