"""Gives each arc of the flat graph its type and its columns, as weights in several channels.

An *arc* is one direction of an edge: the entry of the adjacency matrix by which a node receives
from a neighbour. A *channel* is one weighted adjacency matrix, with a linear map of its own in the
network. Each type of edge has a channel for each direction, which averages over those neighbours.
Each number in the edges' columns has two more, which weigh that average by the number. A category
is a set of indicators, so its values act as types.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from geomoe.data.relational.aggregation import Values
from geomoe.data.relational.flatten import EdgeType, edge_types
from geomoe.data.relational.tables import LinkedTables
from geomoe.features.scaling import NormalScores
from geomoe.graph import Graph

_MAX_CHANNELS, _MAX_LABEL_PATHS = 32, 6


class Channel(BaseModel):
    """One weighted adjacency matrix.

    Attributes:
        edge_type: The position of its type among the `edge_types`.
        receiver: Which end of each edge receives the message, 0 or 1. It is `None` for both.
        value: The position of the weighing number among those of the edges' columns, if any.
        scaling: The normal scores of that number, unless it is an indicator.
    """

    edge_type: int
    receiver: int | None
    value: int | None = None
    scaling: NormalScores | None = None


class ArcChannels(NamedTuple):
    """The channels of one graph.

    Attributes:
        weights: A row for each arc, in the order of `graph.indices`, and a column for each channel.
        label_paths: The sequences of channels that lead from labelled rows to labelled rows.
    """

    weights: sparse.csr_array
    label_paths: Sequence[Sequence[int]]


class Relations(BaseModel):
    """The channels of a run, and the `label_paths` that `ArcChannels` describes."""

    channels: list[Channel] = []
    label_paths: list[list[int]] = []

    @classmethod
    def fit(cls, linked: LinkedTables, values: Mapping[str, Sequence[Values]]) -> Self:
        """Choose the channels, given the numbers of each table's feature columns."""
        types = list(edge_types(linked))
        plain = [
            Channel(edge_type=index, receiver=receiver)
            for index, edges in enumerate(types)
            for receiver in ([None] if edges.is_symmetric else [0, 1])
        ][:_MAX_CHANNELS]
        weighted = [
            channel.model_copy(update={"value": index, "scaling": _scaling(column)})
            for channel in plain
            for index, column in enumerate(_edge_values(types[channel.edge_type], values).T)
            if not np.isnan(column).all()
        ]
        # If there are too many channels, every type loses its last columns, and none loses all.
        weighted.sort(key=lambda channel: channel.value or 0)
        routes = []  # The sending and the receiving table of each plain channel.
        for channel in plain:
            source, target = types[channel.edge_type].ends
            routes.append((source, target) if channel.receiver else (target, source))
        table, numbers = linked.layout.table, range(len(plain))
        paths = [[i] for i in numbers if routes[i] == (table, table)]
        paths += [
            [i, j]
            for i, j in product(numbers, numbers)
            if routes[i][0] == table == routes[j][1] and routes[i][1] == routes[j][0]
        ]
        if [channel.receiver for channel in plain] == [None]:
            paths = []  # One undirected type has no paths but those of the plain graph.
        return cls(
            channels=[*plain, *weighted][:_MAX_CHANNELS], label_paths=paths[:_MAX_LABEL_PATHS]
        )

    def transform(
        self, linked: LinkedTables, values: Mapping[str, Sequence[Values]], graph: Graph
    ) -> ArcChannels:
        """Return the weights of the graph's arcs. Those of repeated edges add up."""
        types, num_nodes = list(edge_types(linked)), graph.num_nodes
        arc_keys = np.repeat(np.arange(num_nodes), graph.degrees) * num_nodes + graph.indices
        columns = []
        for channel in self.channels:
            edges = types[channel.edge_type]
            weights = np.ones(len(edges.pairs))
            if channel.value is not None:
                numbers = _edge_values(edges, values)[:, [channel.value]]
                scaled = channel.scaling(numbers) if channel.scaling else numbers
                weights = np.where(np.isnan(numbers), 0, scaled)[:, 0]
            pairs = edges.pairs[:, ::-1] if channel.receiver else edges.pairs
            if channel.receiver is None:
                pairs, weights = np.concatenate([pairs, pairs[:, ::-1]]), np.tile(weights, 2)
            receivers, senders = pairs.astype(np.int64).T
            keys = receivers * num_nodes + senders
            arcs = arc_keys.searchsorted(keys)
            # The graph has no arc for a self-loop, a missing end or an edge of weight 0.
            is_arc = (pairs >= 0).all(axis=1) & (np.append(arc_keys, -1)[arcs] == keys)
            receivers = receivers[is_arc]
            means = weights[is_arc] / np.bincount(receivers, minlength=num_nodes)[receivers]
            totals = np.bincount(arcs[is_arc], means, len(arc_keys)).astype(np.float32)
            columns.append(sparse.csc_array(totals[:, None]))
        return ArcChannels(sparse.hstack(columns, "csc").tocsr(), self.label_paths)


def _edge_values(edges: EdgeType, values: Mapping[str, Sequence[Values]]) -> Values:
    blocks = values[edges.table] if edges.has_columns else []
    return np.hstack([np.empty((len(edges.pairs), 0)), *blocks])


def _scaling(column: Values) -> NormalScores | None:
    numbers = column[~np.isnan(column)]
    return None if np.isin(numbers, (0, 1)).all() else NormalScores.fit(numbers[:, None])
