"""The pair level: each sample is a pair of nodes, and its answer is whether they are linked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.config.settings import Settings
from geomoe.data.dataset import Dataset
from geomoe.data.labels import TaskOptions
from geomoe.data.links.split import LinkSplit, split_links
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import FitPreprocessor, Preprocessor
from geomoe.data.relational.link_reading import read_link_training_data, read_new_link_data
from geomoe.data.splits import Split
from geomoe.features.pairs import PAIR_WIDTH
from geomoe.io.pairs import find_nodes, find_pairs
from geomoe.nn.network import Network
from geomoe.nn.pairs import PairDecoder
from geomoe.tasks.base import Task, TrainingSet, ValidationSet
from geomoe.tasks.metrics import METRIC_TITLES, Scores
from geomoe.tasks.pair.chance import chance_scaling, fit_chances
from geomoe.tasks.pair.evaluation import link_scores
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.tasks.pair.tables import scored_pairs, suggestions
from geomoe.tasks.pair.training_sets import distance_decoder_data, pair_decoder_data
from geomoe.tasks.prediction import Prediction
from geomoe.tasks.targets.base import Calibration, Target, refuse_consistency_training
from geomoe.tasks.targets.link import LinkCalibration

_DEFAULT_TOP = 5


@dataclass(frozen=True, eq=False)
class PairTask(Task):
    """Predicts links. The graph that a model sees has only the training edges of `split`."""

    split: LinkSplit

    sample_name = "pair"
    table_options = ("only", "embeddings", "pairs", "top")

    @staticmethod
    def read(
        data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
    ) -> tuple[Dataset, TaskOptions]:
        if options.group is not None:
            raise InputError('`group=` is for labels of nodes, not for `task="link"`.')
        return read_link_training_data(data, nodes, options, reading), options

    @staticmethod
    def read_new(
        data: Any, nodes: Any, preprocessor: Preprocessor, reading: Mapping[str, Any]
    ) -> Dataset:
        plan = preprocessor.relational
        return read_new_link_data(data, nodes, plan.layout if plan else None, reading)

    @classmethod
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
        split = split_links(dataset.graph, split_seed, options.detects_sides, earlier)
        dataset = dataset.with_graph(split.train, split.nodes)
        prepared = PreparedGraph.for_training(dataset, fit_preprocessor(dataset, (), None))
        # These two named columns of the edges, which the dataset's read options already record.
        options = replace(options, label=None, split=None)
        return cls(name, target_type(), options, split_seed, split), prepared

    def fingerprint_arrays(self) -> list[NDArray[Any]]:
        rows, arrays = self.split.train.rows, [self.split.uniform_val.pairs]
        return arrays if rows is None or rows.times is None else [*arrays, rows.pairs, rows.times]

    @staticmethod
    def unused_settings(reasons: Mapping[str, str]) -> dict[str, str]:
        # The head's width is `hidden_channels`, even for a model that has no hidden layer.
        reasons = {name: reason for name, reason in reasons.items() if name != "hidden_channels"}
        return reasons | {"trees": "it is for predicting the labels of nodes"}

    @staticmethod
    def build_network(
        build: Callable[[int], Network], target: Target[Any], settings: Settings
    ) -> Network:
        network = build(settings.hidden_channels)
        network.needs_expert_outputs = True
        if settings.link_decoder != "distance":
            channels = settings.hidden_channels * (settings.link_decoder == "learned")
            network.pair_decoder = PairDecoder(PAIR_WIDTH, network.num_distance_terms, channels)
        return network

    def training_data(
        self, prepared: PreparedGraph, network: Network, settings: Settings, device: torch.device
    ) -> tuple[Sequence[TrainingSet], ValidationSet]:
        refuse_consistency_training(settings, self.name)
        if (decoder := network.pair_decoder) is None:
            return distance_decoder_data(prepared, self.split, device)
        if settings.takes_dense_x and settings.graph_positions:
            raise InputError("graph_positions would show the edges that are being learned.")
        rng = np.random.default_rng([self.split_seed, 1])
        training_sets, validation = pair_decoder_data(prepared, self.split, settings, rng, device)
        decoder.init_from_data(torch.cat([fold.features for fold in training_sets]))
        return training_sets, validation

    def initial_calibration(self, settings: Settings, scale: float = 1.0) -> Calibration:
        return LinkCalibration(scale=scale)

    def calibrate(self, prediction: Prediction) -> Calibration:
        if prediction.network.pair_decoder is None:
            return prediction.calibration
        slope, recall = fit_chances(PairScorer(prediction), self.split)
        return LinkCalibration(chance_slope=slope, chance_recall=recall)

    def scores(self, prediction: Prediction) -> Scores:
        scores = link_scores(PairScorer(prediction), self.split, self.split_seed)
        part, title = ("test", "test") if scores["test"] else ("val", "validation")
        for name, heuristic in scores["heuristics"].items():
            if wins := [m for m in self.target.metrics if heuristic[part][m] > scores[part][m]]:
                metrics = ", ".join(METRIC_TITLES[metric] for metric in wins)
                log.warning("On %s edges, %s beats the model in: %s.", title, name, metrics)
        return scores

    @staticmethod
    def prediction_table(
        prediction: Prediction,
        *,
        pairs: Any = None,
        top: int | None = None,
        only: Any = None,
        embeddings: bool = False,
        **_: Any,
    ) -> pd.DataFrame:
        """Return the scores of `pairs`, or each node's embedding, or its `top` suggestions."""
        graph, scorer = prediction.graph, PairScorer(prediction)
        if (pairs is not None) + (top is not None) + embeddings > 1:
            raise InputError("A link run takes either `pairs=` or `top=` or `embeddings=True`.")
        if pairs is not None:
            if only is not None:
                raise InputError("`only=` chooses nodes, so it does not go with `pairs=`.")
            options = prediction.prepared.dataset.read_options
            return scored_pairs(scorer, find_pairs(graph, pairs, options))
        nodes = np.arange(graph.num_nodes) if only is None else find_nodes(graph, only)
        if not embeddings:
            top = _DEFAULT_TOP if top is None else top
            return suggestions(scorer, nodes, top, chance_scaling(scorer))
        columns = {
            "id": graph.ids,
            **prediction.routing_columns(),
            **prediction.embedding_columns(),
        }
        return pd.DataFrame({name: values[nodes] for name, values in columns.items()})
