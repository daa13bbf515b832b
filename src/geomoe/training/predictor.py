"""The members of an ensemble."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor

from geomoe.config.models import CustomExperts, build_network
from geomoe.config.settings import Settings
from geomoe.data.batches import restrict_to_neighbourhood, run_network
from geomoe.data.encoder import InputEncoder
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import Preprocessor
from geomoe.nn.batch import Batch
from geomoe.nn.models.base import MixtureOfExperts
from geomoe.nn.network import Network, Output
from geomoe.tasks.base import Task
from geomoe.tasks.inspection import is_large
from geomoe.tasks.targets.base import Target
from geomoe.training.batch_size import choose_batch_size

StopReason = Literal["hopeless", "time", "callback"]

_GRAPHS_FOR_INITIALISING = 256


class Epoch(NamedTuple):
    """One line of a training history. Both losses are the task's, without any extra terms."""

    train_loss: float
    val_loss: float
    val_score: float

    @property
    def merit(self) -> tuple[float, float]:
        """A sort key in which higher is better: the score, with ties going to the lower loss."""
        return self.val_score, -self.val_loss


@dataclass(eq=False, kw_only=True)
class Predictor(ABC):
    """A model that can be saved and asked for logits. An ensemble needs no more of its members.

    Attributes:
        settings: The settings that it is trained with.
        history: The losses and the validation score of each epoch so far.
        best_epoch: The number, from 1, of the epoch whose weights are kept; 0 before the first.
        stopped_by: Why training was cut short, if it was: the validation loss was `hopeless`
            beside another candidate's, the `time` ran out, or a `callback` asked for it.
    """

    settings: Settings
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    stopped_by: StopReason | None = None

    @property
    def best(self) -> Epoch:
        return self.history[self.best_epoch - 1]

    @property
    def last_epoch(self) -> int:
        """The epoch after which early stopping ends training, unless a better one comes first."""
        return min(self.settings.max_epochs, self.best_epoch + self.settings.patience)

    @property
    def is_finished(self) -> bool:
        return len(self.history) >= self.last_epoch

    def record(self, epoch: Epoch) -> bool:
        """Add an epoch to the history, and return whether it is the best so far."""
        if not self.best_epoch:
            is_best = True
        elif self.settings.monitor == "loss":
            is_best = epoch.val_loss < self.best.val_loss
        else:
            is_best = epoch.merit > self.best.merit
        self.history.append(epoch)
        if is_best:
            self.best_epoch = len(self.history)
        return is_best

    @abstractmethod
    def predict(
        self, prepared: PreparedGraph, routing: bool = True, nodes: Tensor | None = None
    ) -> Output:
        """Return the output for every node, or the logits and embedding of some distinct `nodes`.

        Without `routing`, one expert serves all nodes.
        """

    @abstractmethod
    def state_dict(self) -> Mapping[str, Tensor]:
        """Return the tensors to save."""


@dataclass(eq=False, kw_only=True)
class NetworkPredictor(Predictor):
    """A graph network or `BoostedTrees`, with the encoder of its inputs. A `Trainer` fits it.

    Attributes:
        num_classes: The number of classes or labels, on which the memory that it needs depends.
        ridge_penalty: For trees, the penalty of their linear model, unless the run is too old.
    """

    encoder: InputEncoder
    network: Network
    num_classes: int
    ridge_penalty: float | None = None

    @classmethod
    def untrained(
        cls,
        level: type[Task],
        target: Target[Any],
        preprocessor: Preprocessor,
        encoder: InputEncoder,
        settings: Settings,
        custom_experts: CustomExperts,
        device: torch.device,
    ) -> Self:
        """Build the network that `settings` describe, with weights from the current generator."""

        def build(out_channels: int) -> Network:
            in_channels = encoder.width(preprocessor)
            return build_network(
                settings, in_channels, out_channels, custom_experts, encoder.dense_width
            )

        network, plan = level.build_network(build, target, settings), preprocessor.relational
        if settings.takes_relations and plan and plan.num_relations:
            network.add_relations(plan.num_relations, len(plan.relations.label_paths))
        if settings.takes_relations and preprocessor.collection:
            network.add_relations(preprocessor.collection.num_relations, 0)
        network = network.to(device)
        return cls(
            settings=settings, encoder=encoder, network=network, num_classes=len(target.classes)
        )

    @property
    def like(self) -> Tensor:
        """An empty tensor with the network's device and dtype."""
        return next(self.network.parameters()).new_empty(0)

    def batch_size(self, prepared: PreparedGraph) -> int | None:
        """Return the size of a mini-batch on this graph, or `None` if it is taken whole."""
        width = self.encoder.width(prepared.preprocessor) + self.encoder.dense_width
        return choose_batch_size(self.settings, prepared, width, self.num_classes, self.like.device)

    def runs_in_chunks(self, prepared: PreparedGraph) -> bool:
        """Return whether to predict on a graph in chunks. Trees have too many features not to."""
        return self.settings.is_trees or self.batch_size(prepared) is not None

    def batch(self, prepared: PreparedGraph, in_chunks: bool) -> Batch:
        """Return the network's input for the whole graph, as `InputEncoder.transform` describes."""
        return self.encoder.transform(prepared, self.settings, self.like, in_chunks)

    def init_from_data(self, prepared: PreparedGraph, batch: Batch) -> None:
        """Initialise the weights that depend on the features, given the whole graph's `batch`."""
        if batch.graphs:
            count = min(_GRAPHS_FOR_INITIALISING, prepared.graph.num_nodes)
            batch = batch.graphs.join(torch.arange(count))
        past = prepared.for_fitting
        self.network.init_from_data((batch if past is prepared else self.batch(past, True)).x)

    @torch.no_grad()
    def predict(
        self, prepared: PreparedGraph, routing: bool = True, nodes: Tensor | None = None
    ) -> Output:
        network = self.network.eval()
        with (
            network.first_expert_only()
            if isinstance(network, MixtureOfExperts) and not routing
            else nullcontext()
        ):
            if nodes is None:
                return self._run_on_all_nodes(prepared)
            if (
                network.is_exact_on_subgraph
                and is_large(prepared.graph)
                and not prepared.encoded_graphs
            ):
                batch = self.batch(prepared, in_chunks=True)
                part = restrict_to_neighbourhood(batch, nodes, network.num_hops)
                return run_network(network, part).first_rows(len(nodes))
            logits, embedding, _ = self._run_on_all_nodes(prepared)
            return Output(logits[nodes := nodes.to(logits.device)], embedding[nodes])

    def _run_on_all_nodes(self, prepared: PreparedGraph) -> Output:
        def run() -> Output:
            return run_network(self.network, self.batch(prepared, self.runs_in_chunks(prepared)))

        # Trees have no routing, and are too slow to run again.
        return prepared.cached(self, run) if self.settings.is_trees else run()

    def state_dict(self) -> Mapping[str, Tensor]:
        return self.network.state_dict()
