"""In data that a user passes to a fitted model, the answers that it did not learn from."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.data.graph_data import GraphData
from geomoe.data.labels import Targets, read_label_values
from geomoe.data.links.negatives import matched_non_edges, non_edges
from geomoe.data.links.split import HeldOut
from geomoe.explain.changes import Nodes
from geomoe.explain.subgraph import part_of
from geomoe.graph import pair_keys
from geomoe.io.split_words import TRAIN, VAL
from geomoe.tasks.labelled import LabelledTask
from geomoe.training.blend import Blend

_FEWEST = 2
_MOST_LINKS = 20_000
_NO_PART = -1


class Answers(NamedTuple):
    """For each node: its label as a run keeps it, whether it has one, and its part in training."""

    label: NDArray[Any]
    is_known: NDArray[np.bool_]
    part: NDArray[Any]

    def held_out(self, *parts: int) -> Nodes:
        """The labelled nodes of those parts or, without any, those that are new to the model."""
        is_new = ~np.isin(self.part, (TRAIN, VAL))
        for mask in (np.isin(self.part, parts), is_new):
            if len(nodes := np.flatnonzero(mask & self.is_known)):
                return nodes
        raise InputError(
            "This is measured on labelled nodes that the model did not learn from, and this graph "
            "has none: neither those that training held out, nor others with a label."
        )


def answers_in(
    blend: Blend, data: GraphData, rows: Nodes, targets: Targets | None = None
) -> Answers:
    """Those that ``targets`` name. By default the data's, or else those remembered."""
    task, memory = blend.task, blend.memory
    assert issubclass(task, LabelledTask)
    if memory is None or memory.label is None or memory.part is None:
        raise InputError("This run holds no labels. Finish its training first.")
    part, labels = np.where(rows >= 0, memory.part[rows], _NO_PART), memory.label[rows]
    is_known = (part != _NO_PART) & (targets is None)
    if targets is None and not blend.targets.came_apart:
        if (name := blend.targets.label) and data.nodes and data.nodes.table.has(name):
            targets = Targets(name)
        elif "y" in (data.attributes or {}):
            targets = Targets()
    if targets is not None:
        given = read_label_values(data, targets.label, task.has_several)
        offered, is_offered = task.read_offered(given, data, blend.classes)
        labels[is_offered], is_known = offered[is_offered], is_known | is_offered
    return Answers(labels, is_known, part)


def held_out_links(blend: Blend, data: GraphData) -> tuple[GraphData, HeldOut]:
    """The edges that were not trained on, and the data without them. Or else a tenth of all."""
    graph, rng = data.graph, np.random.default_rng([blend.seed, 3])
    is_hidden = np.zeros(graph.num_edges, bool)
    if (memory := blend.memory) is not None and ((rows := memory.rows_by_edges(graph)) >= 0).any():
        if len(known := np.flatnonzero(rows >= 0)) < len(rows):  # In time, there are later nodes.
            graph, rows = part_of(graph, known), rows[known]
            data = data.on(graph, known)
        is_hidden = ~np.isin(pair_keys(rows[graph.edges]), pair_keys(memory.edges.astype(np.int64)))
        if is_hidden.sum() < _FEWEST:
            log.warning("The model learned from all these edges, so its score is flattering.")
    if is_hidden.sum() < _FEWEST:
        is_hidden = rng.permutation(graph.num_edges) < graph.num_edges // 10
    if is_hidden.sum() < _FEWEST:
        raise InputError(f"There are too few to hide some: {counted(graph.num_edges, 'edge')}.")
    linked = rng.permutation(graph.edges[is_hidden])[:_MOST_LINKS]
    shown = part_of(graph, np.arange(graph.num_nodes), ~is_hidden)
    uniform = non_edges(graph, graph.edges, len(linked), rng)
    held_out = HeldOut(linked, matched_non_edges(shown, linked, uniform, graph.edges, rng))
    return data.on(replace(shown, weight_fault=graph.weight_fault)), held_out
