"""The task of predicting links."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe._util.seeds import check_seed
from geomoe.config.settings import Settings
from geomoe.data.graph_data import GraphData, read_data
from geomoe.data.labels import Targets
from geomoe.data.link_examples import draw_examples, folds
from geomoe.data.links import split_links
from geomoe.features.pairs import PAIR_WIDTH, PairFeaturizer
from geomoe.graph.subgraphs import Pairs
from geomoe.io.pairs import find_nodes, find_pairs
from geomoe.nn.network import Network, Output
from geomoe.nn.pair_decoder import PairDecoder
from geomoe.tasks.base import (
    FOR_CLASSES,
    FOR_NUMBERS,
    NO_TARGETS,
    Exercise,
    Inference,
    Readout,
    Scores,
    Task,
    refuse_class_settings,
)
from geomoe.tasks.credit import Credit, auc_credit
from geomoe.tasks.link.chance import fit_chances
from geomoe.tasks.link.decoding import Ranker, listed_logits, survey_of
from geomoe.tasks.link.exercises import AllEdges, HiddenEdges
from geomoe.tasks.link.existing_edges import Infer
from geomoe.tasks.link.results import scored_pairs, suggestions
from geomoe.tasks.link.scores import link_scores
from geomoe.tasks.measures import roc_auc

_USUAL_SUGGESTIONS = 5
_MOST_HIDDEN, _MOST_VALIDATED = 60_000, 4000  # Edges with examples: in a fold, and to validate.


class LinkTask(Task):
    """Its ``data`` holds the training edges alone. Its targets name columns of the edges."""

    name = "link"
    metrics: ClassVar = {
        "roc_auc": "ROC AUC",
        "average_precision": "Average precision",
        "mrr": "MRR",
        "hits_at_10": "Hits at 10",
        "recall_at_10": "Recall at 10",
    }
    ignores: ClassVar = FOR_CLASSES | dict.fromkeys(
        ["calibrate", "label_inputs", "label_components", *FOR_NUMBERS], "it is for labels of nodes"
    )
    edges_seen = "training edges"

    val_structure: Tensor | None = None
    val_examples: HiddenEdges | None = None
    survey: PairFeaturizer | None = None
    """The finished model's survey of the training graph, which its scores and diagnosis reuse."""

    def __init__(self, data: GraphData, targets: Targets, split_seed: int) -> None:
        self.split = split = split_links(data.graph, split_seed, not targets.has_legacy_split)
        super().__init__(data.on(split.train, split.nodes), targets, split_seed)
        self.val = torch.from_numpy(split.val.pairs.T.copy())
        self.uniform_val = torch.from_numpy(split.uniform_val.pairs.T.copy())

    @classmethod
    def read(
        cls,
        data: Any,
        nodes: Any = None,
        targets: Targets = NO_TARGETS,
        split_seed: int = 0,
        **reading: Any,
    ) -> Self:
        check_seed(split_seed)
        if targets.group is not None:
            raise InputError('`group=` is for labels of nodes, not for `task="link"`.')
        read = read_data(data, nodes, edge_split=targets.split, edge_label=targets.label, **reading)
        return cls(read, Targets(has_legacy_split=targets.has_legacy_split), split_seed)

    def unused_settings(self, settings: Settings) -> dict[str, str]:
        reasons = super().unused_settings(settings)
        reasons.pop("hidden_channels", None)  # It is the head's width, whatever the model.
        return reasons

    def under(self, settings: Settings, device: torch.device) -> Self:
        refuse_class_settings(settings, self.name)
        if (
            settings.link_decoder != "distance"
            and settings.has_context
            and settings.graph_positions
        ):
            raise InputError("graph_positions would show the edges that are being learned.")
        return super().under(settings, device)

    def answers(self) -> list[NDArray[Any]]:
        rows, found = self.data.graph.rows, [self.split.uniform_val.pairs]
        return found if rows is None or rows.times is None else [*found, rows.pairs, rows.times]

    @staticmethod
    def out_channels(settings: Settings, classes: Sequence[Any]) -> int:
        return settings.hidden_channels

    @staticmethod
    def add_head(network: Network, settings: Settings) -> None:
        network.measures_pairs = True
        if settings.link_decoder != "distance":
            channels = settings.hidden_channels * (settings.link_decoder == "learned")
            network.pair_decoder = PairDecoder(PAIR_WIDTH, network.distance_count, channels)

    def exercises(self, network: Network, settings: Settings) -> Sequence[Exercise]:
        """None of a pair decoder's depends on a held-out edge: those may be drawn as negatives."""
        device = self.val.device
        if network.pair_decoder is None:
            return [AllEdges(self.data, self.split, device)]
        rng, curved = np.random.default_rng([self.split_seed, 1]), settings.pair_curvature

        def surveyed(data: GraphData) -> PairFeaturizer:
            return survey_of(data, self.columns, data.x is not None, settings)

        def hiding(
            data: GraphData, survey: PairFeaturizer, hidden: Pairs, most: int
        ) -> HiddenEdges:
            examples = draw_examples(survey, hidden, most, rng)
            return HiddenEdges(data, survey, examples, curved, device)

        found = []
        for graph, hidden in folds(self.data.graph, rng):
            data = self.data.on(graph)
            found.append(hiding(data, surveyed(data), hidden, _MOST_HIDDEN))
        if not found:
            raise InputError("By `time=`, no training edge joins two nodes that were there before.")
        network.pair_decoder.adapt_to(torch.cat([own.structure for own in found]))
        survey = surveyed(self.data)
        self.val_examples = hiding(self.data, survey, self.split.val.linked, _MOST_VALIDATED)
        features = survey.features(self.split.val.pairs, curved)
        self.val_structure = torch.from_numpy(features).to(found[0].structure)
        return found

    def validate(self, network: Network, output: Output, metric: str) -> tuple[Tensor, Tensor]:
        """Return the validation loss and ROC AUC.

        A pair decoder's loss is on hard negatives too. The distance decoder is validated on
        uniform negatives, as it is trained and as the baselines' papers have it.
        """
        pairs = self.val if self.val_examples else self.uniform_val
        logits = listed_logits(network, output, pairs, self.val_structure)
        linked, apart = logits.split([len(own) for own in self.split.val])
        if self.val_examples:
            return self.val_examples.whole_loss(network, output), roc_auc(apart, linked)
        return functional.softplus(torch.cat([-linked, apart])).mean(), roc_auc(apart, linked)

    def calibrated_readout(self, inference: Inference) -> Readout:
        ranker = Ranker(inference)
        self.survey = ranker.survey
        if ranker.network.pair_decoder is None:
            return inference.readout
        slope, recall = fit_chances(ranker, self.split)
        return inference.readout.model_copy(update={"chance_slope": slope, "chance_recall": recall})

    def scores(self, inference: Inference) -> Scores:
        scores = link_scores(Ranker(inference, self.survey), self.split, self.split_seed)
        part, title = ("test", "test") if scores["test"] else ("val", "validation")
        for name, own in scores["heuristics"].items():
            if wins := [t for m, t in self.metrics.items() if own[part][m] > scores[part][m]]:
                log.warning("On %s edges, %s beats the model in: %s.", title, name, ", ".join(wins))
        return scores

    @classmethod
    def credit(cls, logits: NDArray[Any], truth: NDArray[Any]) -> Credit:
        return auc_credit(logits, truth[:, None])

    @classmethod
    def results(
        cls,
        inference: Inference,
        *,
        pairs: Any = None,
        top: int | None = None,
        only: Any = None,
        embeddings: bool = False,
        infer: Infer | None = None,
        progress: bool = False,
    ) -> pd.DataFrame:
        """Each of ``pairs``, or a row for each node, or else each node's ``top`` suggestions.

        ``pairs`` needs ``infer``, to run the network again without the pairs that are edges.
        """
        graph, ranker = inference.graph, Ranker(inference)
        if (pairs is not None) + (top is not None) + embeddings > 1:
            raise InputError("A link run takes either `pairs=` or `top=` or `embeddings=True`.")
        if pairs is not None:
            if only is not None:
                raise InputError("`only=` chooses nodes, so it does not go with `pairs=`.")
            assert infer is not None
            asked = find_pairs(graph, pairs, inference.data.options)
            return scored_pairs(ranker, asked, infer, progress)
        nodes = np.arange(graph.num_nodes) if only is None else find_nodes(graph, only)
        if not embeddings:
            return suggestions(ranker, nodes, _USUAL_SUGGESTIONS if top is None else top)
        columns = {"id": graph.ids, **inference.routing_columns(), **inference.embedding_columns()}
        return pd.DataFrame({name: values[nodes] for name, values in columns.items()})

    @classmethod
    def subject(cls, label: str | None) -> str:
        return "Links"
