"""Scales a collection's inputs for one model, and joins graphs into mini-batches for a network."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from torch import Tensor

from geomoe.config.settings import Settings
from geomoe.data.collections.summaries import graph_summaries
from geomoe.features.scaling import Standardiser
from geomoe.features.structure import structural_features
from geomoe.io.collections import EDGES, NODES, Collection
from geomoe.io.collections.collection import concatenated_ranges
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.batch import Batch
from geomoe.nn.features import StoredFeatures
from geomoe.nn.network import Network, Output, Routing
from geomoe.nn.readout import pool
from geomoe.nn.relations import RelationWeights

if TYPE_CHECKING:
    from geomoe.data.prepared import PreparedGraph

_MAX_DEVIATIONS = 6
_CELLS_PER_CHUNK, _MIN_WIDTH = 1 << 21, 128  # These bound the memory of inference.


class GraphInputs(BaseModel):
    """What one model takes from the nodes and the edges of each graph.

    The trees take summaries and counts of subtrees, as further columns of `Batch.dense_x`. A
    network takes each node's features and structure, followed by its graph's own features.

    Attributes:
        is_for_trees: Whether the model is the trees.
        scaling: The scaling of the summaries, or of the nodes' structure.
        width: The number of columns that this adds to the graphs' own features.
    """

    is_for_trees: bool
    scaling: Standardiser
    width: int

    @classmethod
    def fit(cls, prepared: "PreparedGraph", settings: Settings) -> Self:
        """Fit the scaling to all the graphs that training was given. No label is read."""
        plan, values = prepared.graphs.plan, _unscaled(prepared, settings)
        width = values.shape[1] + (
            len(plan.subtrees) if settings.is_trees else plan.parts[NODES].width
        )
        return cls(is_for_trees=settings.is_trees, scaling=Standardiser.fit(values), width=width)

    def add_to(
        self, batch: Batch, prepared: "PreparedGraph", settings: Settings, like: Tensor
    ) -> Batch:
        """Return a batch that has a row for each graph, with the inputs of its nodes and edges."""
        graphs = prepared.graphs
        scaled = self.scaling(_unscaled(prepared, settings)).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        if self.is_for_trees:
            assert batch.dense_x is not None
            added = np.hstack([scaled, graphs.subtree_counts().log1p().toarray()])
            return replace(
                batch, dense_x=torch.cat([batch.dense_x, torch.from_numpy(added).to(like)], 1)
            )
        assert isinstance(batch.x, StoredFeatures)
        source = GraphBatches(
            graphs.collection,
            np.arange(len(graphs.collection)),
            sparse.hstack([graphs.features[NODES], sparse.csr_array(scaled)], "csr"),
            torch.tensor(prepared.node_curvature(settings)[:, 0]).to(like),
            _arc_weights(prepared) if settings.takes_relations else None,
            batch.x,
            batch.dense_x,
        )
        return replace(batch, graphs=source)


def _unscaled(prepared: "PreparedGraph", settings: Settings) -> NDArray[Any]:
    """Return the summaries of each graph for the trees, or else the structure of each node."""
    graphs, curvature = prepared.graphs, prepared.node_curvature(settings).round(6)
    if settings.is_trees:
        return graph_summaries(graphs, curvature if settings.structural_features else None)
    structure = structural_features(graphs.collection.union, curvature)
    return structure if settings.structural_features else structure[:, :1]  # Only the degree.


def _arc_weights(prepared: "PreparedGraph") -> sparse.csr_array:
    """Return each arc's weight in the plain channel, and in that of each feature of the edges."""
    graphs, union = prepared.graphs, prepared.graphs.collection.union
    receivers = union.arc_sources()
    edges = union.locate(np.stack([receivers, union.indices.astype(np.int64)], 1))
    features = graphs.features[EDGES][:, graphs.plan.edge_features]
    weights = sparse.hstack([np.ones((len(edges), 1)), features[edges]], "csr")
    # Between a sum and a mean, this shows a node's degree without letting a hub's messages grow.
    return sparse.csr_array(sparse.diags_array(union.degrees[receivers] ** -0.5) @ weights)


@dataclass(frozen=True, eq=False)
class GraphBatches:
    """The inputs of a network for all the nodes of a collection. It implements `GraphSource`.

    Attributes:
        collection: The graphs.
        rows: The positions of the graphs that `run` covers.
        x: Each node's features and structure.
        curvature: Each node's curvature, on the network's device.
        arc_weights: The weight of each arc of the union in each channel, if the network takes any.
        graph_x: The graphs' own features.
        graph_dense_x: More of the graphs' own features, if there are any.
    """

    collection: Collection
    rows: NDArray[np.int64]
    x: sparse.csr_array
    curvature: Tensor
    arc_weights: sparse.csr_array | None
    graph_x: StoredFeatures
    graph_dense_x: Tensor | None

    def subset(self, rows: Tensor) -> Self:
        return replace(self, rows=rows.cpu().numpy())

    def join(self, rows: Tensor) -> Batch:
        like, union, graphs = self.curvature, self.collection.union, rows.cpu().numpy()
        nodes, owners = concatenated_ranges(self.collection.node_starts, graphs)
        arcs, receivers = concatenated_ranges(union.indptr, nodes)
        senders = union.indices[arcs].astype(np.int64) + (receivers - nodes[receivers])
        edge_index = torch.from_numpy(np.stack([senders, receivers])).to(like.device)
        graph_of_node = torch.from_numpy(owners).to(like.device)
        blocks = [self.graph_x.rows(rows.cpu()).to_dense()]
        blocks += [] if self.graph_dense_x is None else [self.graph_dense_x[rows]]
        x = torch.from_numpy(self.x[nodes].toarray()).to(like)
        relations = None
        if self.arc_weights is not None:
            indptr = receivers.searchsorted(np.arange(len(nodes) + 1))
            relations = RelationWeights(indptr, senders, self.arc_weights[arcs])
        return Batch(
            torch.cat([x, torch.cat(blocks, 1)[graph_of_node]], 1),
            Adjacency.from_edge_index(edge_index, len(nodes)),
            like[torch.from_numpy(nodes)],
            relations=relations,
            membership=(graph_of_node, len(graphs)),
        )

    def run(self, network: Network) -> Output:
        sizes = np.diff(self.collection.node_starts)[self.rows]
        nodes_per_chunk = _CELLS_PER_CHUNK // max(self.x.shape[1], _MIN_WIDTH)
        chunks = np.split(self.rows, np.flatnonzero(np.diff(sizes.cumsum() // nodes_per_chunk)) + 1)
        outputs = [self._run_chunk(network, torch.from_numpy(rows)) for rows in chunks]
        logits, embedding = (
            torch.cat(parts) for parts in zip(*(o[:2] for o in outputs), strict=True)
        )
        if (first := outputs[0].routing) is None:
            return Output(logits, embedding)
        log_weights = torch.cat([o.routing.log_weights for o in outputs if o.routing], 1)
        return Output(
            logits,
            embedding,
            Routing(first.geometries, log_weights[..., None][..., :0], log_weights),
        )

    def _run_chunk(self, network: Network, rows: Tensor) -> Output:
        """Return the output of some graphs. A graph's routing is the mean of its nodes'."""
        batch = self.join(rows)
        assert network.readout is not None
        assert batch.membership is not None
        output = network.run_batch(replace(batch, membership=None))
        embedding, routing = network.readout.embed(output.logits, batch.membership), output.routing
        if routing is not None:
            weights = pool(routing.weights, batch.membership, "mean").clamp_min(1e-12)
            routing = routing._replace(log_weights=weights.log().T)
        return Output(network.readout.classifier(embedding), embedding, routing)
