"""The content of a trained model's `run.json`."""

from pathlib import Path
from typing import Any, Self

from pydantic import (
    BaseModel,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from geomoe._util.errors import InputError
from geomoe.config.recipes import Procedure
from geomoe.config.settings import Settings
from geomoe.data.encoder import InputEncoder
from geomoe.data.preprocessor import Preprocessor
from geomoe.explain.drift import ColumnProfile
from geomoe.explain.findings import Diagnosis
from geomoe.io.options import ReadOptions
from geomoe.store.disk import EMBED, FORMAT, Checksums, read_fields, too_new, validated
from geomoe.store.migrations import migrate_manifest
from geomoe.tasks import TASKS
from geomoe.tasks.targets.base import Calibration, Target
from geomoe.training.predictor import Epoch, StopReason
from geomoe.training.warm_start import WarmStartRecord


class _HeldOutScores(BaseModel, strict=True):
    val: dict[str, float]
    test: dict[str, float] | None


class _BaselineScores(_HeldOutScores):
    name: str


class _RoutingScores(BaseModel, strict=True):
    agreement: float
    by_gate: dict[str, float]
    by_curvature: dict[str, float]


class _RequiredScores(_HeldOutScores):
    """The scores that every finished run has. A task may add others."""

    baseline: _BaselineScores
    routing: _RoutingScores | None
    epochs: int
    best_epoch: int


class MemberRecord(BaseModel):
    """One predictor of a run, and its `weight` in the ensemble. `Predictor` describes the rest.

    A member that `is_training` has its latest state in the run's checkpoint file.
    """

    settings: Settings
    encoder: InputEncoder
    weight: float = 1.0
    best_epoch: int = 0
    history: list[Epoch] = []
    stopped_by: StopReason | None = None
    is_training: bool = False
    ridge_penalty: float | None = None

    @model_validator(mode="after")
    def _check_best_epoch(self) -> Self:
        if not bool(self.history) <= self.best_epoch <= len(self.history):
            raise ValueError("best_epoch lies outside the history")
        return self


class Run(BaseModel):
    """Everything about a run but its tensors. A run without `scores` has not finished.

    Attributes:
        task: The task's key in `TASKS`.
        title: What reports call the training data.
        seed: The seed of training.
        split_seed: The seed of the split, if that is not `seed`.
        custom_experts: The geometries whose experts the user supplied as modules.
        procedure: The recipe and settings that the user asked for.
        label: The name of the label column.
        label_is_external: As `is_external` in `TaskOptions`.
        keeps_duplicates_together: As in `TaskOptions`.
        detects_sides: As in `TaskOptions`.
        classes: The classes or labels, in the order of the logits.
        reading: The options for reading edges, which hold at prediction too.
        linking: The arguments of `fit` about keys, direction and time.
        column_roles: The arguments of `fit` about node columns, such as `ignore`.
        weighted: Whether the model uses edge weights.
        data_fingerprint: A hash of the training data.
        checksums: The SHA-256 of each tensor file.
        scores: What an estimator's `scores_` holds.
        members: The ensemble's predictors. In an unfinished run, they are the candidates so far.
        untried: The presets that an unfinished run has yet to start.
        warnings: The warnings that training gave.
        diagnosis: What the report shows of the model's behaviour.
        column_profiles: The columns' distributions in training, unless the run is too old.
        warm_start: How the run continued from an earlier one, if it did.
        saved_format: The format in which the run was found on disk. It is not saved.
    """

    format: int = FORMAT
    task: str
    title: str
    seed: int = Field(ge=0, lt=2**32)
    split_seed: int | None = None
    custom_experts: list[str]
    procedure: Procedure
    label: str | None = None
    label_is_external: bool = False
    keeps_duplicates_together: bool = True
    detects_sides: bool = True
    classes: list[bool | int | float | str] = []
    reading: dict[str, Any] = {}
    linking: dict[str, Any] = {}
    column_roles: dict[str, str | list[str]] = {}
    weighted: bool = False
    data_fingerprint: str
    checksums: Checksums = {}
    scores: dict[str, Any] | None = None
    preprocessor: Preprocessor
    calibration: SerializeAsAny[Calibration]
    members: list[MemberRecord] = Field(min_length=1)
    untried: list[Settings] = []
    warnings: list[str] = []
    diagnosis: Diagnosis | None = None
    column_profiles: dict[str, ColumnProfile] | None = None
    warm_start: WarmStartRecord | None = None
    saved_format: int = Field(default=FORMAT, exclude=True)

    @property
    def target(self) -> Target[Any]:
        return TASKS[self.task].target(self.classes)

    @property
    def main_member(self) -> MemberRecord:
        """The record of a finished run's `Ensemble.main_network`, which the report describes."""
        return max(self.members, key=lambda member: (not member.settings.is_trees, member.weight))

    @property
    def validation_metric(self) -> str:
        """The name of the score that was measured after each epoch."""
        return self.calibration.metric_name(
            self.target.validation_metric(self.main_member.settings)
        )

    @field_validator("reading")
    @classmethod
    def _check_reading(cls, reading: dict[str, Any]) -> dict[str, Any]:
        ReadOptions(**reading)
        return reading

    @field_validator("scores")
    @classmethod
    def _check_scores(cls, scores: dict[str, Any] | None) -> dict[str, Any] | None:
        if scores is not None:
            _RequiredScores.model_validate(scores)
        return scores

    @field_validator("calibration", mode="before")
    @classmethod
    def _as_the_targets_calibration(cls, value: Any, info: ValidationInfo) -> Calibration:
        return TASKS[info.data["task"]].target.calibration_type.model_validate(value)

    @model_validator(mode="after")
    def _check_finished_members(self) -> Self:
        if not all(member.history or member.is_training for member in self.members):
            raise ValueError("best_epoch lies outside the history")
        return self


def read_run(folder: Path) -> Run:
    """Read the manifest of a trained model, in any format, as the current format has it."""
    fields = read_fields(folder)
    if fields["task"] == EMBED:
        raise InputError(f"{folder} holds an embedding, which only GraphEmbedder can open.")
    if fields["task"] not in TASKS:
        raise too_new(folder, f"the task {fields['task']!r}")
    return validated(folder, Run, fields, migrate_manifest)
