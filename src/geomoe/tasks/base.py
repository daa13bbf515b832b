"""The interface between a task's level and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.config.settings import Settings
from geomoe.data.dataset import Dataset
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import FitPreprocessor, Preprocessor
from geomoe.data.splits import Split
from geomoe.nn.network import Network, Output
from geomoe.tasks.metrics import Scores
from geomoe.tasks.prediction import Prediction
from geomoe.tasks.targets.base import Calibration, Criterion, Target

Loss = Callable[[Network, Output], Tensor]


class TrainingSet(ABC):
    """Training samples, and the graph that the network sees while it learns them.

    Losses are tensors on the network's device, and computing them never waits for that device.

    Attributes:
        prepared: The graph that the network sees.
        nodes: The only nodes whose logits `loss` reads, or `None` if it reads more than logits.
    """

    prepared: PreparedGraph
    nodes: Tensor | None = None

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of samples."""

    @abstractmethod
    def loss(self, network: Network, output: Output) -> Tensor:
        """Return the loss of a full-batch step, given the output on the whole graph."""

    @abstractmethod
    def mini_batch(self, samples: Tensor) -> tuple[Tensor, Loss]:
        """Return the distinct seed nodes of a mini-batch of samples, and its loss function.

        The output that is passed to the loss function must list the seed nodes first.
        """

    def subset(self, samples: Tensor) -> tuple[Tensor, Loss]:
        """Return the nodes of some samples, and their loss function on the whole graph's output.

        Only levels whose labels can be model inputs need this.
        """
        raise NotImplementedError


class ValidationSet(ABC):
    """The samples that choose the best epoch.

    Attributes:
        metric: The name of the score that `evaluate` returns.
        nodes: The only nodes whose logits are read, or `None` if the whole output is needed.
    """

    metric: str
    nodes: Tensor | None = None

    @abstractmethod
    def evaluate(self, network: Network, output: Output) -> tuple[Tensor, Tensor]:
        """Return the loss and the score. If `nodes` is set, `output` has their rows only."""


class NodeLabels(NamedTuple):
    """The label, stratum and part of the split of every node. `NodeTask` describes them."""

    labels: NDArray[Any]
    strata: NDArray[Any]
    split: NDArray[Any]


class LabelledNodes(NamedTuple):
    """The training and the validation nodes, in the order of their criterion's targets."""

    train: Tensor
    val: Tensor
    criterion: Criterion


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """The samples of one dataset, with their true answers and their split.

    Each subclass is a level, which says what a sample is. Its static methods are the parts that a
    saved run needs without the training data.

    Attributes:
        name: The task's key in `TASKS`.
        target: What is predicted for each sample.
        options: Where the labels came from, and how the split was made.
        split_seed: The seed of the split.
    """

    name: str
    target: Target[Any]
    options: TaskOptions
    split_seed: int

    sample_name: ClassVar[str]
    """What messages call one sample, such as "node"."""
    table_options: ClassVar[tuple[str, ...]]
    """The keyword arguments that `prediction_table` takes for every target type."""

    @staticmethod
    @abstractmethod
    def read(
        data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
    ) -> tuple[Dataset, TaskOptions]:
        """Read the training data, and refuse any argument that does not suit this level.

        The options that are returned name their columns without a table.
        """

    @staticmethod
    @abstractmethod
    def read_new(
        data: Any, nodes: Any, preprocessor: Preprocessor, reading: Mapping[str, Any]
    ) -> Dataset:
        """Read data for a model that was trained with `preprocessor`."""

    @classmethod
    @abstractmethod
    def from_dataset(
        cls,
        name: str,
        target_type: type[Target[Any]],
        dataset: Dataset,
        options: TaskOptions,
        split_seed: int,
        fit_preprocessor: FitPreprocessor,
        earlier: Split | None = None,
    ) -> tuple[Self, PreparedGraph]:
        """Split a dataset. `load_task` describes the arguments and the result.

        In a warm start, `earlier` has the part that each node, or for links each edge, had in the
        earlier run, or -1. No held-out part then has a sample that this run learned from.
        """

    @staticmethod  # noqa: B027
    def check_settings(settings: Settings) -> None:
        """Raise `InputError` if a model with these settings cannot learn at this level."""

    def node_labels(self) -> NodeLabels | None:
        """Return the labels, if they belong to nodes. Models may then take them as input too."""
        return None

    @abstractmethod
    def fingerprint_arrays(self) -> list[NDArray[Any]]:
        """Return the arrays that identify the answers and the split, for the data's fingerprint."""

    @staticmethod
    @abstractmethod
    def unused_settings(reasons: Mapping[str, str]) -> dict[str, str]:
        """Adjust for this level a mapping from settings that have no effect to the reason why."""

    @staticmethod
    @abstractmethod
    def build_network(
        build: Callable[[int], Network], target: Target[Any], settings: Settings
    ) -> Network:
        """Return a network with this level's head. `build` makes one with that many outputs."""

    @abstractmethod
    def training_data(
        self, prepared: PreparedGraph, network: Network, settings: Settings, device: torch.device
    ) -> tuple[Sequence[TrainingSet], ValidationSet]:
        """Return the training sets, which take turns by epoch, and the validation set."""

    def labelled_nodes(
        self, settings: Settings, device: torch.device, max_val: int | None = None
    ) -> LabelledNodes | None:
        """Return the samples if they are nodes. Trees and the weights of an ensemble need them.

        With `max_val`, the validation nodes are a stratified sample of at most that many.
        """
        return None

    @abstractmethod
    def initial_calibration(self, settings: Settings, scale: float = 1.0) -> Calibration:
        """Return the calibration that the training labels alone determine."""

    @abstractmethod
    def calibrate(self, prediction: Prediction) -> Calibration:
        """Return the prediction's calibration, completed on the validation samples."""

    @abstractmethod
    def scores(self, prediction: Prediction) -> Scores:
        """Return the `val` and `test` scores, and under `baseline` those of a trivial method."""

    @staticmethod
    @abstractmethod
    def prediction_table(prediction: Prediction, **options: Any) -> pd.DataFrame:
        """Return the table that `geomoe predict` writes."""
