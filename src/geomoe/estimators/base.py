"""What the estimators share: fitting, applying, explaining, saving and loading."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar, Unpack, get_args

import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from geomoe._util.console import log, quietly, record_warnings
from geomoe._util.errors import InputError
from geomoe._util.files import PathLike
from geomoe._util.notebook import NotebookSummaryMixin, TableRows
from geomoe._util.ranks import is_main_process, single_process
from geomoe.config.models import CustomExperts
from geomoe.config.settings import Settings
from geomoe.data.dataset import Dataset
from geomoe.data.external_labels import are_label_values, attach_labels
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.data.reading import ReadArguments
from geomoe.estimators.contradictions import refuse_contradicting_labels
from geomoe.estimators.evaluating import evaluate_labels
from geomoe.estimators.fitting import TrainingRequest, fit_model
from geomoe.estimators.refitting import for_warm_start, with_earlier_arguments
from geomoe.estimators.sklearn_mixin import SklearnMixin
from geomoe.estimators.warm_starting import EarlierRun
from geomoe.explain.diagnosis import diagnose
from geomoe.explain.findings import Explanation
from geomoe.explain.held_out import HeldOutSamples
from geomoe.explain.queries import explain_predictions, explanation_table, importance_table
from geomoe.explain.summary import notebook_summary
from geomoe.io.graph_reader import with_training_options
from geomoe.live.model import LiveModel
from geomoe.nn.network import Network
from geomoe.store.checkpoint_manager import CheckpointManager
from geomoe.store.folder import SavedRun, open_run
from geomoe.store.manifest import Run, read_run
from geomoe.store.pipelines import load_members, load_pipeline
from geomoe.tasks import TASKS
from geomoe.tasks.base import Task
from geomoe.tasks.inspection import data_fingerprint
from geomoe.tasks.label_inputs import KnownLabels
from geomoe.tasks.metrics import Scores
from geomoe.tasks.prediction import Prediction, node_rows
from geomoe.training.callbacks import Callback, open_callbacks
from geomoe.training.evaluation import OutOfFold
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import Epoch, NetworkPredictor
from geomoe.training.runtime import Runtime

Live = TypeVar("Live", bound=LiveModel)


class PredictArguments(ReadArguments, total=False):
    """The keyword arguments of the methods that predict.

    `known_labels` chooses the labels that the model sees as input: those of training (`"trained"`),
    those in the data (`"given"`), or `"none"`. The default is those of training, with an error if
    the data contradicts them.
    """

    known_labels: KnownLabels | None


class NodeArguments(PredictArguments, total=False):
    """The keyword arguments of the methods that give a row for each node, or `only` for some."""

    only: Any


class GraphEstimator(NotebookSummaryMixin, SklearnMixin):
    """The base class of the estimators. `NodeClassifier` describes the constructor's arguments.

    Attributes:
        pipeline_: The fitted model.
    """

    task: ClassVar[str]
    """The estimator's key in `TASKS`."""
    other_tasks: ClassVar[tuple[str, ...]] = ()
    """The other keys that `_task_for` may choose."""
    pipeline_: Pipeline
    _saved: SavedRun
    _was_loaded = False
    # This is kept until the diagnosis is made.
    _training_data: tuple[Task, PreparedGraph, OutOfFold | None] | None = None

    def __init__(
        self,
        model: str | None = None,
        *,
        recipe: PathLike = "auto",
        settings: Mapping[str, Any] | None = None,
        experts: CustomExperts | None = None,
        seed: int | None = 0,
        split_seed: int | None = None,
        device: str = "auto",
        threads: int | None = None,
        minutes: float | None = None,
        progress: bool = True,
        store: PathLike | None = None,
    ) -> None:
        self.model, self.recipe, self.settings, self.experts = model, recipe, settings, experts
        self.seed, self.split_seed, self.minutes = seed, split_seed, minutes
        self.device, self.threads, self.progress, self.store = device, threads, progress, store

    @property
    def run_(self) -> Run:
        """The manifest that `save` writes."""
        check_is_fitted(self, "pipeline_")
        return self._saved.run

    @property
    def scores_(self) -> Scores | None:
        """The scores on held-out data, or `None` for a run that was interrupted."""
        return self.run_.scores

    @property
    def settings_(self) -> Settings:
        """The resolved settings of the network with the largest weight in the ensemble."""
        return self._main_network.settings

    @property
    def network_(self) -> Network:
        """The network with the largest weight in the ensemble."""
        return self._main_network.network

    @property
    def history_(self) -> list[Epoch]:
        """The `train_loss`, `val_loss` and `val_score` of each epoch of `network_`."""
        return self._main_network.history

    @property
    def histories_(self) -> dict[str, list[Epoch]]:
        """The history of every member of the ensemble, by its name, in the form of `history_`."""
        return {member.settings.name: member.history for member in self.run_.members}

    @property
    def _main_network(self) -> NetworkPredictor:
        check_is_fitted(self, "pipeline_")
        return self.pipeline_.ensemble.main_network

    def embed(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[NodeArguments],
    ) -> NDArray[Any]:
        """Return each node's embedding, from the network with the largest weight.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s options for reading the
                data, such as `source` and `weight`.

        Returns:
            An array with a row for each node. A row is an ordinary Euclidean vector: a tangent
            vector at the origin of the curved spaces.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> len(model.embed(graph))
            34
        """
        prediction, rows = self._predict_rows(data, nodes, id, reading)
        return prediction.embedding[rows]

    def importance(
        self,
        data: Any,
        nodes: Any = None,
        *,
        top: int = 30,
        repeats: int = 5,
        id: str | None = None,
        known_labels: Literal["trained"] | None = None,
        **reading: Unpack[ReadArguments],
    ) -> pd.DataFrame:
        """Measure how far the held-out score falls when each input is shuffled among the nodes.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            top: The number of columns to measure singly. The others are measured together.
            repeats: The number of shuffles of each input.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            known_labels: The model is always shown its training labels. Pass `"trained"` to
                confirm that if the labels in the data contradict them.
            **reading: `fit`'s options for reading the data, such as `source` and `weight`.

        Returns:
            A table with the columns `kind`, `name`, `importance` and `spread`, where `importance`
                ± `spread` is a 95% interval. The kind is `column`, with the most important first;
                `rest`, for the other columns together; or `source`, for the node's own features,
                its neighbours' features and labels, and the structure. The table's `attrs` hold
                the `metric` and its unshuffled `score`.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club", ignore="weight")
            >>> model.importance(graph)["name"][0]
            'structure'
        """
        if known_labels not in (None, "trained"):
            raise InputError('The overall importance is measured with `known_labels="trained"`.')
        with self._predicting() as runtime:
            dataset = self._read(data, nodes, id, reading)
            prepared, held_out = self._held_out(dataset, known_labels)
            return importance_table(self.pipeline_, prepared, held_out, runtime, top, repeats)

    def why(
        self,
        data: Any,
        nodes: Any = None,
        *,
        node: Any = None,
        pairs: Any = None,
        top: int = 5,
        for_class: Any = None,
        id: str | None = None,
        **reading: Unpack[PredictArguments],
    ) -> pd.DataFrame:
        """Find the columns, words and neighbours that moved some predictions most.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            node: The id of the node to explain, or a list of ids. A link model explains each
                one's best suggestion.
            pairs: For a link model, the pairs to explain instead.
            top: The number of columns, of words and of neighbours to list for each prediction.
            for_class: The class or label to explain. By default, the likeliest one.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `known_labels`, and `fit`'s options for reading the data.

        Returns:
            A table with a row for each reason. Its `effect` is what that input adds to the log
                odds, or to the predicted number, and `without` is the prediction without it.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club", ignore="weight")
            >>> model.why(graph, node=11)[["kind", "name"]].to_numpy().tolist()
            [['neighbour', '0'], ['source', 'structure']]
        """
        question = {"node": node, "pairs": pairs, "top": top, "for_class": for_class}
        return explanation_table(self._explanations(data, nodes, id, reading, **question))

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the run to a folder, as JSON and safetensors.

        Args:
            folder: The folder, which is created if need be.
            overwrite: Whether the folder may hold other files, or a run that is then replaced.

        Raises:
            InputError: If the folder is not empty and `overwrite` is false.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> model.save("run")
        """
        check_is_fitted(self, "pipeline_")
        with single_process(), CheckpointManager.claim(folder, False, overwrite) as manager:
            self._diagnose()
            manager.save(self._saved)

    @classmethod
    def load(
        cls, folder: PathLike, device: str = "auto", experts: CustomExperts | None = None
    ) -> Self:
        """Open a run that this or any earlier release saved.

        Args:
            folder: The run's folder.
            device: The device to predict on.
            experts: The experts of your own that the run was trained with, if any.

        Returns:
            The fitted estimator. It has the original's recipe, settings and seeds, so `fit` trains
                as before. `fit` also reuses arguments such as `ignore` unless they are given anew.

        Raises:
            InputError: If the folder holds no run, a damaged one, or one of another task.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club", out="run")
            >>> NodeClassifier.load("run").scores_ == model.scores_
            True
        """
        run, _ = saved = open_run(folder := Path(folder))
        if run.task not in (cls.task, *cls.other_tasks):
            raise InputError(f"{folder} holds a {run.task} run, which {cls.__name__} cannot open.")
        if sorted(experts or {}) != run.custom_experts:
            raise InputError(
                f"{folder} was trained with these experts of your own: {run.custom_experts}. Open "
                f"it in Python, passing the same ones to {cls.__name__}.load."
            )
        seeds: dict[str, Any] = {"seed": run.seed, "split_seed": run.split_seed}
        loaded = cls(**run.procedure.arguments(), **seeds, experts=experts, device=device)
        with loaded._runtime().in_use(gradients=False):
            members = load_members(folder, saved, loaded._runtime().device, experts or {})
        loaded.pipeline_, loaded._saved, loaded._was_loaded = (
            load_pipeline(saved, members),
            saved,
            True,
        )
        if run.scores is None:
            log.warning("%s did not finish training; this is its best model so far.", folder)
        return loaded

    def __getstate__(self) -> dict[str, Any]:
        """Leave the training data out of a pickle."""
        return dict(super().__getstate__()) | {"_training_data": None}

    def _fit(
        self,
        data: Any,
        nodes: Any,
        options: TaskOptions,
        reading: Mapping[str, Any],
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        *,
        warm_start: "PathLike | GraphEstimator | None" = None,
        callbacks: Sequence[Callback] = (),
        log_dir: PathLike | None = None,
    ) -> Self:
        """Do what `fit` does, with the same arguments for every task. `reading` includes `id`."""
        if not isinstance(self.settings, Mapping | None):
            raise InputError(f"The settings must be a dict, not {self.settings!r}.")
        if not isinstance(self.model, str | None):
            raise InputError(
                f'`model=` takes a name such as "gcn", not a {type(self.model).__name__}. '
                "To train a module of your own, pass it in ``experts=``."
            )
        overrides = {
            **(self.settings or {}),
            **({"model": self.model.lower()} if self.model else {}),
        }
        paths = [Path(p).resolve() for p in (self.store, out) if isinstance(p, str | os.PathLike)]
        if paths[1:] and paths[0].is_relative_to(paths[1]):
            raise InputError("`store=` must be outside the run's folder (`out=`).")
        earlier = None if warm_start is None else self._earlier_run(warm_start)
        request = TrainingRequest(
            earlier.run.task if earlier else self._task_for(data, options),
            self.recipe,
            overrides,
            self.experts or {},
            self.seed,
            self.split_seed,
            self.minutes,
            self._runtime(),
            earlier,
        )
        if resume and out is None:
            raise InputError("Resuming needs the run's folder (`out=`).")
        with (
            open_callbacks(callbacks, log_dir) as all_callbacks,
            request.runtime.in_use(gradients=True),
            nullcontext()
            if out is None
            else CheckpointManager.claim(out, resume, overwrite) as manager,
            record_warnings() as warnings,
        ):
            if earlier:
                options, reading = for_warm_start(earlier.run, data, nodes, options, reading)
            elif self._was_loaded:
                options, reading = with_earlier_arguments(self.run_, data, nodes, options, reading)
            task, evaluation, self._saved = fit_model(
                request, data, nodes, options, reading, manager, all_callbacks
            )
            self.pipeline_, self.run_.warnings = evaluation.pipeline, warnings
            # The copy has no cached curvature or labels, which would take memory for nothing.
            prepared = replace(evaluation.prediction.prepared)
            self._training_data = task, prepared, evaluation.out_of_fold
            if manager:
                manager.save(
                    self._saved
                )  # Before the diagnosis, so that stopping loses no training.
                if is_main_process():
                    self._diagnose(evaluation.prediction)
                manager.save(self._saved)
        return self

    def _earlier_run(self, source: "PathLike | GraphEstimator") -> EarlierRun:
        """Return the finished run that `warm_start` names, which must have this task."""
        if isinstance(source, str | os.PathLike):
            if read_run(Path(source)).scores is None:
                raise InputError(
                    f"The run in {source} has not finished. Resume its training first."
                )
            source = self.load(source, self.device, self.experts)
        if not isinstance(source, GraphEstimator) or not hasattr(source, "pipeline_"):
            raise InputError("`warm_start=` takes the folder of a run, or a fitted estimator.")
        if source.scores_ is None:
            raise InputError(
                "The run in `warm_start=` has not finished. Resume its training first."
            )
        if (task := source.run_.task) not in (self.task, *self.other_tasks):
            raise InputError(f"`warm_start=` is a {task} run, and this is a {self.task} task.")
        return EarlierRun(source.run_, source.pipeline_)

    def _evaluate(self, data: Any, nodes: Any, label: Any, reading: Mapping[str, Any]) -> Scores:
        """Do what `evaluate` does, with the same arguments for every task. `reading` has `id`."""
        arguments = dict(reading)
        with self._predicting() as runtime:
            if self.scores_ is None:
                raise InputError("The run has not finished. Resume its training first.")
            dataset = self._read(data, nodes, arguments.pop("id", None), arguments)
            return self._evaluate_on(dataset, nodes, label, runtime)

    def _evaluate_on(self, dataset: Dataset, nodes: Any, label: Any, runtime: Runtime) -> Scores:
        """Return the result of `evaluate` for data that has been read."""
        if are_label_values(label):
            with quietly():
                dataset, options = attach_labels(dataset, TaskOptions(values=label), nodes)
            column = options.label
        elif label is not None:
            linked = dataset.linked
            column = str(label).removeprefix(f"{linked.layout.table}." if linked else "")
        elif self.run_.label_is_external and "y" not in (dataset.nodes.attributes or {}):
            raise InputError("This model's labels were passed apart from its data. Give `label=`.")
        else:
            column = None if self.run_.label_is_external else self.run_.label
        return evaluate_labels(self.run_, self.pipeline_, dataset, column, runtime)

    def _task_for(self, data: Any, options: TaskOptions) -> str:
        """Return the key in `TASKS` of the task to train on this data."""
        return self.task

    def _diagnose(self, prediction: Prediction | None = None) -> None:
        """Compute what the report shows: baseline scores, importances and example explanations.

        The result is stored in `run_.diagnosis`. This is slow, so it is done only once, and a `fit`
        without `out` leaves it until the run is saved or shown.
        """
        if self._training_data is None:
            return
        task, prepared, out_of_fold = self._training_data
        # `fit` does not copy the user's feature matrix, which may have changed since.
        if prediction is None and data_fingerprint(task, prepared) != self.run_.data_fingerprint:
            log.warning("The data has changed since `fit`, so the run gets no diagnosis.")
        else:
            prepared = prediction.prepared if prediction else prepared
            self.run_.diagnosis = diagnose(
                self.pipeline_, task, prepared, self._runtime(), prediction, out_of_fold
            )
        self._training_data = None

    def _summary(self) -> list[str | TableRows]:
        if not hasattr(self, "pipeline_") or (scores := self.scores_) is None:
            return []
        self._diagnose()
        run, predictions = self.run_, self._saved.files["outcome"].get("prediction")
        return notebook_summary(
            self.pipeline_,
            run.title,
            scores,
            run.warnings,
            run.diagnosis,
            None if predictions is None else predictions.numpy(),
        )

    def _runtime(self) -> Runtime:
        return Runtime.choose(self.device, self.threads, self.progress, self.store)

    @contextmanager
    def _predicting(self) -> Iterator[Runtime]:
        """Check that the estimator is fitted, and set up a call that needs no gradients."""
        check_is_fitted(self, "pipeline_")
        with (runtime := self._runtime()).in_use(gradients=False):
            yield runtime

    def _read(self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]) -> Dataset:
        """Read data for prediction, with the arguments of training where those still apply."""
        run = self.run_
        arguments = with_training_options(data, run.title, run.reading, reading)
        arguments.setdefault("unlabelled", run.column_roles.get("unlabelled"))
        arguments |= {"id": id, "default_id": run.preprocessor.id_column}
        dataset = self.pipeline_.level.read_new(data, nodes, run.preprocessor, arguments)
        if run.weighted and dataset.graph.weights is None and "weight" not in reading:
            raise InputError(
                "The model was trained with edge weights, and this graph has none that it can use. "
                "Name them with `weight=`. In Python, weight=None predicts without weights."
            )
        return dataset

    def _prepare(self, dataset: Dataset, known_labels: KnownLabels | None) -> PreparedGraph:
        """Encode a dataset as the model's input.

        Without `known_labels`, it is an error if many training nodes now have another label.
        """
        prepared = self.pipeline_.prepare(dataset, self._runtime(), known_labels or "trained")
        if known_labels is None:
            refuse_contradicting_labels(self.pipeline_, prepared)
        return prepared

    def _read_and_prepare(
        self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]
    ) -> PreparedGraph:
        return self._prepare(*self._read_with_known_labels(data, nodes, id, reading))

    def _read_with_known_labels(
        self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]
    ) -> tuple[Dataset, KnownLabels | None]:
        """Return the data, and the argument `known_labels` if it was given."""
        arguments = dict(reading)
        if (known := arguments.pop("known_labels", None)) not in (None, *get_args(KnownLabels)):
            raise InputError(f"`known_labels=` must be trained, given or none, not {known!r}.")
        return self._read(data, nodes, id, arguments), known

    def _attach(
        self,
        live_type: type[Live],
        data: Any,
        nodes: Any,
        id: str | None,
        reading: Mapping[str, Any],
    ) -> Live:
        with self._predicting() as runtime, single_process():
            dataset, known = self._read_with_known_labels(data, nodes, id, reading)
            prepared, pipeline = self._prepare(dataset, known), self._pipeline_for(nodes)
            # Each refresh would add entries to the store that no later run could use.
            runtime = replace(runtime, store=None)
            return live_type(pipeline, dataset, prepared, runtime, known or "trained")

    def _held_out(
        self, dataset: Dataset, known_labels: KnownLabels | None
    ) -> tuple[PreparedGraph, HeldOutSamples]:
        """Return the graph to show the model, and the samples in it that it did not learn from."""
        raise NotImplementedError

    def _pipeline_for(self, nodes: Any) -> Pipeline:
        """Return the pipeline. A classifier casts its classes to the label column's type."""
        return self.pipeline_

    def _predict_rows(
        self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]
    ) -> tuple[Prediction, NDArray[Any] | slice]:
        """Return the prediction for the whole graph, and the rows that `only` asks for."""
        arguments = dict(reading)
        only = arguments.pop("only", None)
        with self._predicting():
            prepared = self._read_and_prepare(data, nodes, id, arguments)
            rows = node_rows(prepared.dataset, only)
            return self._pipeline_for(nodes).predict(prepared), rows

    def _table(
        self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any], **options: Any
    ) -> pd.DataFrame:
        """Return the task's table of predictions, as `geomoe predict` writes it."""
        level, target_type, _ = TASKS[self.task]
        if unknown := options.keys() - {*level.table_options, *target_type.table_options}:
            raise InputError(f"`{min(unknown)}=` does not apply to a {self.task} run.")
        arguments = dict(reading)
        options.setdefault("only", arguments.pop("only", None))
        with self._predicting():
            prepared = self._read_and_prepare(data, nodes, id, arguments)
            return level.prediction_table(self._pipeline_for(nodes).predict(prepared), **options)

    def _explanations(
        self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any], **question: Any
    ) -> list[tuple[NDArray[Any], Explanation]]:
        """Return what `why` tabulates: each explanation, with the ids of its node or pair."""
        with self._predicting() as runtime:
            prepared = self._read_and_prepare(data, nodes, id, reading)
            return explain_predictions(self._pipeline_for(nodes), prepared, runtime, **question)
