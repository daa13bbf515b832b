"""Everything that a run fits to the nodes and the edges of its graphs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError, examples
from geomoe.features.columns import (
    ColumnChoices,
    ColumnEncoding,
    ColumnUse,
    encode_columns,
    plan_columns,
)
from geomoe.features.columns.drift import MIN_ROWS_TO_REFUSE
from geomoe.features.subtrees import Colours, refine, row_colours
from geomoe.io.collections import EDGES, NODES, Collection

_MAX_DISCRETE_VALUES = 16
_ROUNDS, _SUBTREES_PER_ROUND, _MIN_GRAPHS_PER_SUBTREE = 3, 400, 3
_MAX_COUNT_CELLS = 100_000_000  # The counts of all training graphs are held as a dense matrix.
_MAX_EDGE_FEATURES = 15


class PartColumns(BaseModel):
    """How the columns of the nodes, or those of the edges, become features.

    Attributes:
        encodings: The encoding of each column that is used.
        discrete: The features that take few values. Only those tell two subtrees apart.
        commonest: The features, ordered by how many rows have one that is not zero.
    """

    encodings: list[ColumnEncoding]
    discrete: list[int] = []
    commonest: list[int] = []

    @property
    def width(self) -> int:
        return sum(encoding.width for encoding in self.encodings)


@dataclass(frozen=True, eq=False)
class EncodedGraphs:
    """A collection with the features of its nodes and of its edges, and the plan that made them."""

    plan: "CollectionPlan"
    collection: Collection
    features: Mapping[str, sparse.csr_array]

    def fingerprints(self, own_features: sparse.coo_array) -> NDArray[np.int64]:
        """Return a hash of each graph, which graphs that no model can tell apart share.

        Args:
            own_features: The features of the graphs' own columns.
        """
        colours, edge_colours = (row_colours(self.features[part]) for part in (NODES, EDGES))
        for _ in range(_ROUNDS):
            colours = refine(colours, self.collection.pairs, edge_colours)
        hashes = row_colours(own_features.tocsr())
        np.add.at(hashes, self.collection.graph_of_node, colours)
        return hashes.view(np.int64)

    def colours(self) -> Iterator[Colours]:
        """Yield for each depth, from 0, every node's colour: the hash of its subtree."""
        colours, edge_colours = (
            row_colours(self.features[part][:, self.plan.parts[part].discrete])
            for part in (NODES, EDGES)
        )
        if not self.plan.parts[NODES].discrete:  # The nodes then start from their degrees.
            colours = refine(colours, self.collection.pairs, edge_colours)
        yield colours
        for _ in range(_ROUNDS):
            yield (colours := refine(colours, self.collection.pairs, edge_colours))

    def subtree_counts(self) -> sparse.csr_array:
        """Return how often each of the plan's subtrees occurs in each graph."""
        vocabulary, colours = np.array(self.plan.subtrees, np.uint64), np.stack([*self.colours()])
        graphs = np.broadcast_to(self.collection.graph_of_node, colours.shape)
        is_known = np.isin(colours, vocabulary)
        entries = graphs[is_known], vocabulary.searchsorted(colours[is_known])
        shape = len(self.collection), len(vocabulary)
        return sparse.csr_array((np.ones(is_known.sum(), np.float32), entries), shape)


class CollectionPlan(BaseModel):
    """How a collection's nodes and edges become features.

    Attributes:
        parts: The columns of the `nodes` and of the `edges`.
        subtrees: The hashes of the subtrees that are counted, in ascending order.
        smiles_column: The column that the molecules were read from, if they are molecules.
        x_width: The width of the graphs' `x`, if they are PyG graphs.
    """

    parts: dict[str, PartColumns]
    subtrees: list[int] = []
    smiles_column: str | None = None
    x_width: int | None = None

    @classmethod
    def fit(
        cls, collection: Collection, choices: Mapping[str, ColumnChoices]
    ) -> tuple[Self, list[ColumnUse]]:
        """Choose the encodings and the subtrees. Return the plan, and how each column is used."""
        plan = cls(parts={}, smiles_column=collection.smiles_column, x_width=collection.x_width)
        all_uses = []
        for part in (NODES, EDGES):
            table = collection.tables[part]
            reserved = {*map(table.find, collection.node_labels)} if part == NODES else set()
            with quietly():
                encodings, uses = (
                    plan_columns(table, reserved, choices[part]) if len(table) else ([], [])
                )
            plan.parts[part] = PartColumns(encodings=encodings)
            for use in uses:
                names = [f"{part}.{name}" for name in use.names]
                noun = "Columns" if names[1:] else "Column"
                log.info("%s %s: %s.", noun, examples(names, 12), use.description)
                all_uses.append(use.model_copy(update={"names": names}))
        graphs = plan.encode(collection, checks_drift=False)
        for part, columns in plan.parts.items():
            x = graphs.features[part].tocsc()
            values = np.split(x.data, x.indptr[1:-1]) if columns.width else []
            columns.discrete = [
                i for i, v in enumerate(values) if len(np.unique(v)) <= _MAX_DISCRETE_VALUES
            ]
            columns.commonest = np.argsort(-np.diff(x.indptr), kind="stable").tolist()
        per_round = min(_SUBTREES_PER_ROUND, _MAX_COUNT_CELLS // ((_ROUNDS + 1) * len(collection)))
        chosen = [_commonest(c, collection, per_round) for c in graphs.colours()]
        plan.subtrees = np.unique(np.concatenate(chosen)).tolist()
        return plan, all_uses

    @property
    def edge_features(self) -> list[int]:
        """The features of the edges that weigh a network's messages."""
        return self.parts[EDGES].commonest[:_MAX_EDGE_FEATURES]

    @property
    def num_relations(self) -> int:
        """The number of channels in which messages pass: a plain one, and one for each feature."""
        return 1 + len(self.edge_features)

    def encode(self, collection: Collection, checks_drift: bool) -> EncodedGraphs:
        """Return the features of a collection's nodes and edges, as `encode_columns` does."""
        if (collection.smiles_column is None) != (self.smiles_column is None):
            kind = "molecules" if self.smiles_column else "graphs, and not on molecules"
            raise InputError(f"This model was trained on {kind}. Give it data of the same kind.")
        if self.x_width and collection.x_width and collection.x_width != self.x_width:
            raise InputError(
                f"This model needs an x of width {self.x_width}, not {collection.x_width}."
            )
        # The nodes of a few graphs are not a fair sample, however many they are.
        features, checks_drift = {}, checks_drift and len(collection) >= MIN_ROWS_TO_REFUSE
        for part, size in [(NODES, len(collection.node_ids)), (EDGES, len(collection.pairs))]:
            columns = self.parts[part]
            features[part] = sparse.csr_array((size, columns.width), dtype=np.float32)
            if size and columns.encodings:
                encoded = encode_columns(collection.tables[part], columns.encodings, checks_drift)
                features[part] = encoded.astype(np.float32).tocsr()
        return EncodedGraphs(self, collection, features)


def _commonest(colours: Colours, collection: Collection, count: int) -> Colours:
    """Return the colours that occur in the most graphs, unless those are very few."""
    distinct, codes = np.unique(colours, return_inverse=True)
    occurrences = np.unique(collection.graph_of_node * len(distinct) + codes)
    num_graphs = np.bincount(occurrences % max(len(distinct), 1), minlength=len(distinct))
    commonest = np.argsort(-num_graphs, kind="stable")[:count]
    return distinct[commonest[num_graphs[commonest] >= _MIN_GRAPHS_PER_SUBTREE]]
