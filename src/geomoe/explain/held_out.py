"""Finds, in data that is passed to a fitted model, the answers that it did not learn from."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.data.dataset import Dataset
from geomoe.data.links.negatives import matched_negatives, uniform_negatives
from geomoe.data.links.split import HeldOutPairs
from geomoe.explain.perturbations import Nodes
from geomoe.graph import pair_keys
from geomoe.graph.subgraphs import induced_subgraph
from geomoe.io.split_words import TRAIN, VAL
from geomoe.training.pipeline import Pipeline

_MIN_HIDDEN_EDGES, _MAX_SCORED_EDGES = 2, 20_000
NOT_IN_SPLIT = -1


class HeldOutSamples(NamedTuple):
    """Samples that the model did not learn from, with their true answers.

    Attributes:
        nodes: The nodes of each sample, with shape `(samples, 1)` or, for pairs, `(samples, 2)`.
        truth: Each sample's label as its target type stores it, or whether each pair is a link.
    """

    nodes: Nodes
    truth: NDArray[Any]


class TrueLabels(NamedTuple):
    """What is known about the label of each node of a graph.

    Attributes:
        labels: Each node's label, as its target type stores it.
        is_known: Whether each node has a label. The other rows of `labels` must not be read.
        split: The part of the split that each node had in training, or -1 if it had none.
    """

    labels: NDArray[Any]
    is_known: NDArray[np.bool_]
    split: NDArray[Any]

    def held_out(self, *parts: int) -> Nodes:
        """Return the labelled nodes of these parts of the split.

        If there are none, return all labelled nodes that were neither trained nor validated on.
        """
        for mask in (np.isin(self.split, parts), ~np.isin(self.split, (TRAIN, VAL))):
            if len(nodes := np.flatnonzero(mask & self.is_known)):
                return nodes
        raise InputError(
            "This is measured on labelled nodes that the model did not learn from, and this graph "
            "has none: neither those that training held out, nor others with a label."
        )


def true_labels(
    pipeline: Pipeline, dataset: Dataset, training_rows: Nodes, column: str | None = None
) -> TrueLabels:
    """Return the labels to score a model by.

    Args:
        pipeline: The fitted model.
        dataset: The data to score it on.
        training_rows: Each node's position in the training graph, or -1.
        column: The column that alone supplies the labels. By default, the labels that the run
            stored in training are used, and any in the data's own label column or `y` replace them.
    """
    state, options, nodes = pipeline.training_graph, pipeline.options, dataset.nodes
    if state.labels is None or state.split is None:
        raise InputError("This run holds no labels. Finish its training first.")
    split = np.where(training_rows >= 0, state.split[training_rows], NOT_IN_SPLIT).clip(
        NOT_IN_SPLIT
    )
    labels, is_known = state.labels[training_rows], (split != NOT_IN_SPLIT) & (column is None)
    has_y = False
    if column is None and not options.is_external:
        if options.label and nodes.table is not None and nodes.table.has(options.label):
            column = options.label
        has_y = "y" in (nodes.attributes or {})
    if column is not None or has_y:
        new_labels, is_labelled = pipeline.labels_in(dataset, column)
        labels[is_labelled], is_known = new_labels[is_labelled], is_known | is_labelled
    return TrueLabels(labels, is_known, split)


def held_out_links(pipeline: Pipeline, dataset: Dataset) -> tuple[Dataset, HeldOutPairs]:
    """Hide the edges that the model was not trained on, and draw a non-edge to match each.

    If the graph is not the training graph, or has no such edges, a random tenth is hidden instead.

    Returns:
        The dataset without the hidden edges, and the pairs to score.
    """
    graph, state = dataset.graph, pipeline.training_graph
    rng, rows = np.random.default_rng([pipeline.seed, 3]), state.match_nodes_by_edges(graph)
    is_hidden = np.zeros(graph.num_edges, bool)
    if len(old_nodes := np.flatnonzero(rows >= 0)):
        if len(old_nodes) < len(rows):  # A split in time leaves out the nodes that came later.
            graph, rows = induced_subgraph(graph, old_nodes), rows[old_nodes]
            dataset = dataset.with_graph(graph, old_nodes)
        is_hidden = ~np.isin(pair_keys(rows[graph.edges]), pair_keys(state.edges.astype(np.int64)))
        if is_hidden.sum() < _MIN_HIDDEN_EDGES:
            log.warning("The model learned from all these edges, so its score is flattering.")
    if is_hidden.sum() < _MIN_HIDDEN_EDGES:
        is_hidden = rng.permutation(graph.num_edges) < graph.num_edges // 10
    if is_hidden.sum() < _MIN_HIDDEN_EDGES:
        raise InputError(f"There are too few to hide some: {counted(graph.num_edges, 'edge')}.")
    positives = rng.permutation(graph.edges[is_hidden])[:_MAX_SCORED_EDGES]
    visible = induced_subgraph(graph, np.arange(graph.num_nodes), ~is_hidden)
    uniform = uniform_negatives(graph, graph.edges, len(positives), rng)
    negatives = matched_negatives(visible, positives, uniform, graph.edges, rng)
    visible = replace(visible, weight_error=graph.weight_error)
    return dataset.with_graph(visible), HeldOutPairs(positives, negatives)
