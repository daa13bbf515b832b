"""What the ``run.json`` of a trained model holds."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from geomoe._util.errors import InputError
from geomoe.config.recipes import Procedure
from geomoe.config.settings import Settings
from geomoe.data.encoding import Encoding
from geomoe.explain.findings import Diagnosis
from geomoe.features.columns import ColumnUse
from geomoe.io.options import ReadOptions
from geomoe.store.disk import EMBED, FORMAT, Checksums, read_fields, too_new, validated
from geomoe.store.migrations import migrated
from geomoe.tasks import TASKS
from geomoe.tasks.base import Readout
from geomoe.training.loop import Epoch


class _HeldOut(BaseModel, strict=True):
    val: dict[str, float]
    test: dict[str, float] | None


class _Baseline(_HeldOut):
    name: str


class _Routing(BaseModel, strict=True):
    agreement: float
    by_gate: dict[str, float]
    by_curvature: dict[str, float]


class _Scores(_HeldOut):
    baseline: _Baseline
    routing: _Routing | None
    epochs: int
    best_epoch: int


class MemberRecord(BaseModel):
    """One network of a run."""

    settings: Settings
    encoding: Encoding
    share: float = 1.0
    best_epoch: int = 0
    history: list[Epoch] = []


class Run(MemberRecord):
    """The content of ``run.json``, which describes its first network and lists the others.

    A run without ``scores`` has not finished. Its first network is the one in training, and
    ``untried`` has the settings that were to follow.
    """

    format: int = FORMAT
    task: str
    title: str
    seed: int = Field(ge=0, lt=2**32)
    split_seed: int | None = None  # Where it is not ``seed``.
    own_experts: list[str]
    procedure: Procedure
    label: str | None = None
    label_came_apart: bool = False  # Then a column of its name, or a y, holds something else.
    has_legacy_split: bool = False  # As in ``Targets``.
    classes: list[bool | int | float | str] = []
    reading: dict[str, Any] = {}
    column_roles: dict[str, str | list[str]] = {}  # Arguments of ``fit``, such as ``ignore``.
    unlabelled: list[str] = []
    weighted: bool = False  # Whether edge weights reached the messages.
    data_fingerprint: str
    checksums: Checksums = {}
    scores: dict[str, Any] | None = None
    readout: Readout = Readout()
    members: list[MemberRecord] = []
    untried: list[Settings] = []
    column_uses: list[ColumnUse] = []
    warnings: list[str] = []  # Those of training.
    diagnosis: Diagnosis | None = None

    @field_validator("reading")
    @classmethod
    def _check_reading(cls, reading: dict[str, Any]) -> dict[str, Any]:
        ReadOptions(**reading)
        return reading

    @field_validator("scores")
    @classmethod
    def _check_scores(cls, scores: dict[str, Any] | None) -> dict[str, Any] | None:
        if scores is not None:
            _Scores.model_validate(scores)
        return scores

    @model_validator(mode="after")
    def _check_history(self) -> Self:
        is_sound = all(0 < other.best_epoch <= len(other.history) for other in self.members)
        if not (
            is_sound and bool(self.scores or self.history) <= self.best_epoch <= len(self.history)
        ):
            raise ValueError("best_epoch lies outside the history")
        return self


def read_run(folder: Path) -> Run:
    fields = read_fields(folder)
    if fields["task"] == EMBED:
        raise InputError(f"{folder} holds an embedding, which only GraphEmbedder can open.")
    if fields["task"] not in TASKS:
        raise too_new(folder, f"the task {fields['task']!r}")
    return validated(folder, Run, fields, migrated)
