"""Checks that a fit can continue from a finished run, and carries that run's choices over."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError, examples
from geomoe.config.models import CustomExperts
from geomoe.config.recipes import Procedure, Recipe, base_recipe, user_settings
from geomoe.config.settings import Settings
from geomoe.data.dataset import NODES, Dataset
from geomoe.data.earlier_split import link_parts, node_parts, warn_of_unrecognised
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import FitPreprocessor
from geomoe.io.cells import normalise_name
from geomoe.store.manifest import Run
from geomoe.tasks import TASKS
from geomoe.tasks.base import Task
from geomoe.tasks.pair.task import PairTask
from geomoe.tasks.targets.regression import NumberCalibration
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import NetworkPredictor
from geomoe.training.runtime import Runtime
from geomoe.training.warm_start import WarmStart, WarmStartRecord

_AFRESH = "Leave `warm_start=` out to train afresh."
# A trained network needs no warm-up, and each member has already proved its worth.
_FINE_TUNING = {"consistency_warmup": 0, "stop_hopeless": False}


@dataclass(frozen=True)
class EarlierRun:
    """A finished run to continue from. Nothing here changes it."""

    run: Run
    pipeline: Pipeline

    @property
    def identity(self) -> str:
        """A hash by which a stopped warm start recognises this run."""
        text = self.run.model_dump_json(include={"data_fingerprint", "members"})
        return hashlib.sha256(text.encode()).hexdigest()

    def load_task(
        self,
        dataset: Dataset,
        options: TaskOptions,
        split_seed: int,
        fit_preprocessor: FitPreprocessor,
        runtime: Runtime,
        changed: Mapping[str, Any],
    ) -> tuple[Task, PreparedGraph, WarmStart]:
        """Split the newer data so that it inherits the run's split, and plan the warm start.

        `changed` is the result of `changed_settings`.
        """
        run, state, graph = self.run, self.pipeline.training_graph, dataset.graph
        level, target_type, _ = TASKS[run.task]
        self._check_same_label_and_tables(dataset, options)
        if level is PairTask:
            parts = link_parts(state, graph, graph.edges)
            warn_of_unknown_validation_edges(self.pipeline)
        else:
            for_earlier_model = self._prepare(dataset, runtime)
            parts = node_parts(state, for_earlier_model)
        warn_of_unrecognised(state, parts)
        task, prepared = level.from_dataset(
            run.task, target_type, dataset, options, split_seed, fit_preprocessor, parts
        )
        if isinstance(task, PairTask):
            for_earlier_model = self._prepare(
                dataset.with_graph(task.split.train, task.split.nodes), runtime
            )
        limits = {}
        for settings in (member.settings for member in run.members):
            full = run.warm_start.full_limits[settings.name] if run.warm_start else dict(settings)
            limits[settings.name] = {k: changed.get(k, full[k]) for k in ("max_epochs", "patience")}
        record = WarmStartRecord(origin=self.identity, full_limits=limits)
        return task, prepared, WarmStart.plan(self.pipeline, for_earlier_model, record, task)

    def changed_settings(self, recipe: Recipe, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the user's settings, validated, that differ from those that the run was given."""
        procedure, main = self.run.procedure, self.run.main_member.settings
        if base_recipe(recipe) not in ("auto", procedure.recipe):
            raise InputError(
                f"A warm start continues the run's networks, so `recipe=` cannot change. {_AFRESH}"
            )
        values = user_settings(recipe, overrides)
        if values.pop("model", main.model) != main.model:
            raise InputError(
                f"The earlier run's model is {main.model}, and cannot change. {_AFRESH}"
            )
        values = Settings.checked(dict(main) | values).model_dump(mode="json", include=set(values))
        given = procedure.settings
        if procedure.recipe == "none":
            given = Settings.checked(given).model_dump(mode="json")
        return {k: value for k, value in values.items() if k not in given or value != given[k]}

    def procedure(self, changed: Mapping[str, Any], minutes: float | None) -> Procedure:
        """Return what the new run records, by which a fresh fit of it would train."""
        earlier = self.run.procedure
        return Procedure(
            recipe=earlier.recipe, settings={**earlier.settings, **changed}, minutes=minutes
        )

    def presets(self, changed: Mapping[str, Any], custom_experts: CustomExperts) -> list[Settings]:
        """Return the settings with which the run's members go on, with the trees last."""
        if sorted(custom_experts) != self.run.custom_experts:
            raise InputError(
                f"The earlier run has these experts of your own: {self.run.custom_experts}. Pass "
                "the same ones in ``experts=``."
            )
        values, members = dict(changed), list(self.pipeline.ensemble.members)
        if preset := values.pop("preset", None):
            names = examples((member.settings.name for member in members), 20)
            if not (members := [m for m in members if m.settings.name == preset.lower()]):
                raise InputError(f"The earlier run has no preset {preset!r}. It has {names}.")
        if values.get("trees") is False:
            members = [member for member in members if not member.settings.is_trees] or members
        defaults: dict[str, Any] = dict(_FINE_TUNING)
        if isinstance(calibration := self.run.calibration, NumberCalibration):
            # The weights suit only the scale on which they were learned.
            defaults["label_transform"] = "log" if calibration.log_scale else "none"
        presets = []
        for member in members:
            assert isinstance(member, NetworkPredictor)
            presets.append(Settings.checked(dict(member.settings) | defaults | values))
            if values and not member.settings.is_trees:
                self._check_same_shape(member, values, custom_experts)
        # The scheduler may skip a network that is deeper than all those before it.
        return sorted(presets, key=lambda settings: (settings.is_trees, -settings.num_layers))

    def _check_same_shape(
        self, member: NetworkPredictor, values: Mapping[str, Any], custom_experts: CustomExperts
    ) -> None:
        pipeline, device = self.pipeline, torch.device("cpu")
        arguments = pipeline.level, pipeline.target, pipeline.preprocessor, member.encoder
        settings = Settings.checked(dict(member.settings) | dict(values))
        rebuilt = NetworkPredictor.untrained(*arguments, settings, custom_experts, device)
        shapes = [{k: t.shape for k, t in m.state_dict().items()} for m in (member, rebuilt)]
        if shapes[0] != shapes[1]:
            names = [k for k in values if getattr(settings, k) != getattr(member.settings, k)]
            raise InputError(
                f"The earlier run's weights do not fit a network with another "
                f"{' or '.join(names)}. {_AFRESH}"
            )

    def _check_same_label_and_tables(self, dataset: Dataset, options: TaskOptions) -> None:
        """Refuse another label, or tables that are linked or dated in another way."""
        run, plan = self.run, self.run.preprocessor.relational
        is_named = (
            run.label and options.label and not (run.label_is_external or options.is_external)
        )
        if is_named and normalise_name(run.label) != normalise_name(options.label):
            raise InputError(
                f"The earlier run predicts {run.label!r}, not {options.label!r}. {_AFRESH}"
            )
        layout = dataset.linked.layout if dataset.linked else None
        if plan:
            is_same = layout == plan.layout
        else:  # A direction or edge columns may be new, as they are to a run in an old format.
            is_same = layout is None or (
                layout.table == NODES
                and not (layout.is_database or layout.link_table or layout.time_columns)
            )
        if not is_same:
            raise InputError(
                "The earlier run had other tables, keys or edge columns, or another direction, "
                f"time or horizon. Give the same ones. {_AFRESH}"
            )

    def _prepare(self, dataset: Dataset, runtime: Runtime) -> PreparedGraph:
        """Return the newer data as the run's model takes it."""
        if self.run.preprocessor.relational is None:
            dataset = replace(dataset, linked=None)
        try:
            with quietly():
                return self.pipeline.prepare(dataset, runtime, checks_drift=False)
        except InputError as error:
            cause = str(error).partition(" Add what is missing")[0]
            raise InputError(f"The earlier run cannot take this data. {cause} {_AFRESH}") from None


def warn_of_unknown_validation_edges(pipeline: Pipeline) -> None:
    """Say so if a link run is too old to tell its validation edges from new edges."""
    if pipeline.training_graph.val_edges is None:
        log.warning(
            "The run is from a version that did not save its validation edges, so they count as "
            "new edges. The model did not train on them, but they chose its epoch."
        )
