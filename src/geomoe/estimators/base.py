"""What the estimators share: fitting, applying, saving and loading."""

import inspect
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, Unpack, cast, get_args

import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from geomoe._util.console import log, noting_warnings
from geomoe._util.errors import InputError
from geomoe._util.files import PathLike
from geomoe._util.notebook import Rows, Summarised
from geomoe._util.ranks import ALONE, joined_ranks
from geomoe._util.seeds import check_seed
from geomoe.config.models import OwnExperts
from geomoe.config.recipes import Procedure, chosen_names, resolve_settings
from geomoe.config.settings import Settings
from geomoe.data.graph_data import GraphData, Reading, read_data
from geomoe.data.labels import Targets
from geomoe.estimators.habits import Habits
from geomoe.estimators.refitting import with_earlier_arguments
from geomoe.estimators.summary import summary_of
from geomoe.explain.bench import Bench
from geomoe.explain.contradictions import refuse_contradicting_labels
from geomoe.explain.diagnosis import diagnose
from geomoe.explain.findings import Account
from geomoe.explain.questions import accounts, importance_table, reasons_table
from geomoe.io.graph_reader import with_usual_options
from geomoe.io.pairs import find_nodes
from geomoe.nn.network import Network
from geomoe.store.blends import Files, saved_blend, saved_members, to_saved
from geomoe.store.folder import open_run
from geomoe.store.keeper import RunKeeper
from geomoe.store.outcome import Outcome
from geomoe.tasks.base import Inference, Scores, Task, WhichLabels
from geomoe.training.candidates import Extension, Job, train
from geomoe.training.loop import Epoch
from geomoe.training.reading import read_once
from geomoe.training.runtime import Runtime
from geomoe.training.scoring import evaluate


class Predicting(Reading, total=False):
    """What the methods that predict take, beside the arguments on reading."""

    known_labels: WhichLabels | None


class ForNodes(Predicting, total=False):
    """And those that give a row for each node, or ``only`` for some ids."""

    only: Any


class GraphEstimator(Summarised, Habits):
    """The base of the estimators. :class:`NodeClassifier` describes its arguments."""

    task: ClassVar[type[Task]]
    _files: Files
    _was_loaded = False
    _undiagnosed: Job | None = None  # The training data, until the diagnosis has been made.

    def __init__(
        self,
        model: str | None = None,
        *,
        recipe: PathLike = "auto",
        settings: Mapping[str, Any] | None = None,
        experts: OwnExperts | None = None,
        seed: int | None = 0,
        split_seed: int | None = None,
        device: str = "auto",
        threads: int | None = None,
        minutes: float | None = None,
        progress: bool = True,
    ) -> None:
        self.model, self.recipe, self.settings, self.experts = model, recipe, settings, experts
        self.seed, self.split_seed, self.minutes = seed, split_seed, minutes
        self.device, self.threads, self.progress = device, threads, progress

    @property
    def settings_(self) -> Settings:
        """The settings that the recipe and the overrides came to, for the blend's first network."""
        return self.blend_.members[0].settings

    @property
    def network_(self) -> Network:
        return self.blend_.members[0].network

    @property
    def scores_(self) -> Scores | None:
        """The scores on held-out data, or ``None`` for a run that was interrupted."""
        return self.run_.scores

    @property
    def history_(self) -> list[Epoch]:
        """Each epoch's ``train_loss``, ``val_loss`` and ``val_score``, for that network."""
        return self.blend_.members[0].history

    def embed(
        self, data: Any, nodes: Any = None, *, id: str | None = None, **reading: Unpack[ForNodes]
    ) -> NDArray[Any]:
        """Each node's embedding in the blend's first network, as a tangent vector at the origin.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> len(model.embed(graph))
            34
        """
        inference, rows = self._infer_for(data, nodes, id, reading)
        return inference.embedding[rows]

    def importance(
        self,
        data: Any,
        nodes: Any = None,
        *,
        top: int = 30,
        repeats: int = 5,
        id: str | None = None,
        known_labels: Literal["trained"] | None = None,
        **reading: Unpack[Reading],
    ) -> pd.DataFrame:
        """How far the held-out score falls when each input is shuffled among the nodes.

        The rows' ``kind`` is ``column``, most important first; ``rest``, for all beyond the ``top``
        together; and ``source``, for the own and the neighbours' features, the neighbours' labels
        and the structure. ``importance`` ± ``spread`` is a 95% interval, over ``repeats`` shuffles
        and the held-out examples. The table's ``attrs`` have the ``metric`` and its ``score``.

        The model is shown its training labels. If the data contradicts those, confirm that with
        ``known_labels="trained"``.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> model.importance(graph)["name"][0]
            'structure'
        """
        if known_labels not in (None, "trained"):
            raise InputError('The overall importance is measured with `known_labels="trained"`.')
        with self._runtime().in_use(gradients=False):
            read = self._read(data, nodes, id, reading)
            return importance_table(
                self.blend_, read, self._runtime(), top, repeats, known_labels is None
            )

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
        **reading: Unpack[Predicting],
    ) -> pd.DataFrame:
        """The ``top`` columns, words and neighbours that moved the prediction of each ``node``.

        A row's ``effect`` is what its input adds to the log odds, or to the number, and ``without``
        is the prediction without it. That is of the predicted class or the likeliest label, or else
        of ``for_class``. A link model explains ``pairs``, or each node's best suggestion.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> model.why(graph, node=11)[["kind", "name"]].to_numpy().tolist()
            [['neighbour', '0'], ['source', 'structure']]
        """
        return reasons_table(self.accounts(data, nodes, id, reading, node, pairs, top, for_class))

    def accounts(
        self, data: Any, nodes: Any, id: str | None, reading: Predicting, *question: Any
    ) -> list[tuple[NDArray[Any], Account]]:
        """:meth:`why`, before it is a table."""
        with self._runtime().in_use(gradients=False):
            return accounts(self._bench(data, nodes, id, reading), *question)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Writes the run. A folder that holds anything is refused without ``overwrite``.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> model.save("run")
        """
        check_is_fitted(self, "blend_")
        with RunKeeper.claim(folder, False, overwrite, ALONE) as keeper:
            self._diagnose()
            keeper.save(self.run_, self._files)

    @classmethod
    def load(
        cls, folder: PathLike, device: str = "auto", experts: OwnExperts | None = None
    ) -> Self:
        """Opens a saved run. One that was trained with ``experts`` of your own needs them again.

        The result has the recipe, settings and seeds of the original, so ``fit`` does as it did.
        It also remembers arguments such as ``ignore`` and ``group``, unless they are given anew.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club", out="run")
            >>> NodeClassifier.load("run").scores_ == model.scores_
            True
        """
        run, files = open_run(folder := Path(folder))
        if run.task != cls.task.name:
            raise InputError(f"{folder} holds a {run.task} run, which {cls.__name__} cannot open.")
        if sorted(experts or {}) != run.own_experts:
            raise InputError(
                f"{folder} was trained with these experts of your own: {run.own_experts}. Open it "
                f"in Python, passing the same ones to {cls.__name__}.load."
            )
        loaded = cls(
            **run.procedure.arguments(),
            experts=experts,
            seed=run.seed,
            split_seed=run.split_seed,
            device=device,
        )
        runtime = loaded._runtime()
        with runtime.in_use(gradients=False):
            members = saved_members(folder, run, files, runtime.device, experts or {})
        loaded.run_, loaded.blend_, loaded._files = run, saved_blend(run, members, files), files
        loaded._was_loaded = True
        if run.scores is None:
            log.warning("%s did not finish training; this is its best model so far.", folder)
        return loaded

    def fit_to(
        self,
        targets: Targets,
        data: Any,
        nodes: Any,
        id: str | None,
        reading: Reading,
        out: PathLike | None,
        resume: bool,
        overwrite: bool,
    ) -> Self:
        """``fit``, in the same form for every task."""
        runtime, minutes = self._runtime(), self.minutes
        if minutes is not None and not (isinstance(minutes, Real) and 0 <= minutes < math.inf):
            raise InputError(f"`minutes=` must be a number from 0, not {minutes!r}.")
        with (
            runtime.in_use(gradients=True),
            RunKeeper.claim(out, resume, overwrite, runtime.ranks) as keeper,
            noting_warnings() as warnings,
        ):
            seed = self._seed(keeper)
            split_seed = seed if self.split_seed is None else self.split_seed
            if self._was_loaded:
                given = dict(reading)
                targets, given = with_earlier_arguments(self.run_, targets, data, nodes, id, given)
                reading = cast(Reading, given)
            if keeper.stopped:  # It must get the split that it started with.
                targets = replace(targets, has_legacy_split=keeper.stopped[0].has_legacy_split)
            read = partial(self.task.read, data, nodes, targets, split_seed, id=id, **reading)
            task = read_once(read, runtime.ranks)
            inference = self._train(task, seed, runtime, keeper)
            self.run_.warnings = warnings
            keeper.save(self.run_, self._files)  # First, so that stopping now loses no training.
            if keeper.folder:
                if runtime.ranks.leads:
                    self._diagnose(inference)
                keeper.save(self.run_, self._files)
        return self

    def results(
        self, data: Any, nodes: Any, id: str | None, reading: Predicting, **options: Any
    ) -> pd.DataFrame:
        """The task's table of predictions."""
        taken = inspect.signature(self.task.results).parameters.keys()
        given: Any = dict(reading)
        if "only" in options and "only" not in taken:
            given["only"] = options.pop("only")
        if unknown := options.keys() - taken:
            raise InputError(f"`{min(unknown)}=` does not apply to a {self.task.name} run.")
        inference, rows = self._infer_for(data, nodes, id, given)
        with self._runtime().in_use(gradients=False):
            return self.task.results(inference, **options).iloc[rows].reset_index(drop=True)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model, and not the data that it was trained on."""
        return dict(super().__getstate__()) | {"_undiagnosed": None}

    def _diagnose(self, inference: Inference | None = None) -> None:
        """Once, and only when it is needed, so that a fit that is only scored does not wait."""
        if (job := self._undiagnosed) is None:
            return
        if inference is None and job.task.digest() != self.run_.data_fingerprint:
            log.warning("The data has changed since `fit`, so the run gets no diagnosis.")
        else:
            self.run_.diagnosis = diagnose(job, self.blend_, inference)
        self._undiagnosed = None

    def _summary(self) -> list[str | Rows]:
        if not hasattr(self, "run_") or self.run_.scores is None:
            return []
        self._diagnose()
        return summary_of(self.run_, Outcome.results_in(self._files["outcome"]).get("prediction"))

    @property
    def _overrides(self) -> dict[str, Any]:
        return {**(self.settings or {}), **({"model": self.model.lower()} if self.model else {})}

    def _runtime(self) -> Runtime:
        return Runtime.choose(self.device, joined_ranks.get(), self.threads, self.progress)

    def _seed(self, keeper: RunKeeper) -> int:
        """``None`` draws one, which the run keeps."""
        if self.seed is not None:
            check_seed(self.seed)
            return int(self.seed)
        if keeper.stopped:
            return keeper.stopped[0].seed
        return keeper.ranks.from_leader(lambda: secrets.randbits(32))

    def _train(self, task: Task, seed: int, runtime: Runtime, keeper: RunKeeper) -> Inference:
        experts, chosen = self.experts or {}, chosen_names(self.recipe, self._overrides)
        facts = task.facts._replace(has_own_experts=bool(experts))
        presets = resolve_settings(self.recipe, keeper.architecture | self._overrides, facts)
        values = {name: getattr(presets[0], name) for name in [*chosen, "model"]}
        procedure = Procedure.of(self.recipe, self._overrides, presets[0], self.minutes)
        procedure = keeper.procedure(procedure)
        resumed, memory = keeper.resumption(task, seed, values, runtime.device, experts)
        if resumed:
            presets = [
                *(m.settings for m in resumed.progress.members),
                resumed.settings,
                *resumed.progress.untried,
            ]
        if runtime.ranks.size > 1:
            runtime.ranks.check_same((task.fingerprint, seed, presets), "data, seed or settings")
        runtime.ranks.once_per_machine(lambda _: task.inspect())
        used = task.warn_of_unused(chosen, presets)
        job = Job.of(task, presets, seed, runtime, experts, memory)
        save = partial(keeper.save_progress, job, procedure) if keeper.folder else None
        extension = Extension(60 * self.minutes, chosen) if self.minutes else None
        members = train(job, presets, save=save, resumed=resumed, extension=extension)
        self.blend_, scores, inference = evaluate(job, members)
        task.warn_of_unused(used, [member.settings for member in self.blend_.members])
        self.run_, self._files = to_saved(job, procedure, self.blend_.members, self.blend_.readout)
        self.run_.scores = scores
        self._files["outcome"] |= Outcome.tensors_of(task, inference)
        self._undiagnosed = job
        return inference

    def _read(self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]) -> GraphData:
        check_is_fitted(self, "blend_")
        run = self.run_
        given = with_usual_options(data, run.title, run.reading, reading)
        given.setdefault("unlabelled", run.unlabelled)
        read = read_data(data, nodes, id=id, usual_id=run.encoding.id_column, **given)
        if run.weighted and read.graph.weights is None and "weight" not in reading:
            raise InputError(
                "The model was trained with edge weights, and this graph has none that it can use. "
                "Name them with `weight=`. In Python, weight=None predicts without weights."
            )
        return replace(read, trained_ranges=run.encoding.x_ranges)

    def _bench(self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]) -> Bench:
        given = dict(reading)
        if (known_labels := given.pop("known_labels", None)) not in (None, *get_args(WhichLabels)):
            raise InputError(
                f"`known_labels=` must be trained, given or none, not {known_labels!r}."
            )
        read = self._read(data, nodes, id, given)
        blend = replace(self.blend_, classes=self._classes_for(nodes))
        scene, rows = self.blend_.scene(read, self._runtime(), known_labels or "trained")
        if known_labels is None:
            refuse_contradicting_labels(self.blend_, read, rows)
        return Bench(blend, scene, rows)

    def _classes_for(self, nodes: Any) -> Sequence[Any]:
        return self.blend_.classes

    def _infer_for(
        self, data: Any, nodes: Any, id: str | None, reading: Mapping[str, Any]
    ) -> tuple[Inference, NDArray[Any] | slice]:
        """With the rows that ``only`` asks for, in its order."""
        given = dict(reading)
        only = given.pop("only", None)
        with self._runtime().in_use(gradients=False):
            bench = self._bench(data, nodes, id, given)
            rows = slice(None) if only is None else find_nodes(bench.graph, only, repeats=True)
            return bench.inference, rows
