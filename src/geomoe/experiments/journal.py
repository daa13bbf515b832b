"""Journals: files with one JSON record per line, which let interrupted experiments resume."""

import math
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from geomoe._util.errors import InputError
from geomoe._util.files import reporting_write_errors

Record = TypeVar("Record", bound=BaseModel)


class Trial(BaseModel):
    """The record of one training in a hyperparameter search.

    Attributes:
        search: The hash that identifies the search. One journal may hold several searches.
        settings: The settings that differ from the defaults.
        val_score: The task's main validation metric, or `None` if training diverged.
        val_loss: The validation loss, or `None` if training diverged.
        epochs: The number of epochs that were completed.
    """

    search: str
    settings: dict[str, Any]
    val_score: float | None = None
    val_loss: float | None = None
    epochs: int


class Result(BaseModel):
    """The record of one run in a benchmark.

    Attributes:
        case: The `key` of the benchmark case.
        seed: The seed of the split and of training.
        data_fingerprint: A hash of the data, by which an outdated run is recognised.
        settings: The settings of the ensemble's first member that differ from the defaults.
        scores: The run's scores, or `None` if training diverged.
        cpu_seconds: The CPU time of training and scoring.
        commit: The commit of the code that made the run, if it is known.
    """

    case: str
    seed: int
    data_fingerprint: str
    settings: dict[str, Any]
    scores: dict[str, Any] | None = None
    cpu_seconds: float
    commit: str | None = None


def best_trial(trials: list[Trial]) -> Trial:
    """Return the trial with the highest validation score. The lower loss breaks a tie."""

    def rank(trial: Trial) -> tuple[float, float]:
        if trial.val_score is None or trial.val_loss is None:
            return -math.inf, -math.inf
        return trial.val_score, -trial.val_loss

    return max(trials, key=rank)


def read_journal(path: Path, record_type: type[Record]) -> list[Record]:
    """Return the records in a journal, or an empty list if the file does not exist."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    records = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                records.append(record_type.model_validate_json(line))
        except ValidationError:
            raise InputError(
                f"Line {number} of {path} is not a {record_type.__name__.lower()} that geomoe "
                "wrote. Delete that line, or choose another `out=`."
            ) from None
    return records


def append_record(path: Path, record: BaseModel) -> None:
    """Add a record to a journal, in one write so that parallel processes do not interleave."""
    line = record.model_dump_json(exclude_defaults=True).encode() + b"\n"
    with reporting_write_errors(path), path.open("ab") as file:
        file.write(line)
