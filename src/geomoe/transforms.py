"""PyTorch Geometric transforms that add curvature to a graph, or rewire it by curvature."""

import inspect
import math
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from geomoe._util.errors import InputError
from geomoe.curvature import Curvature, forman_ricci, ollivier_ricci
from geomoe.curvature.definition import Idleness, Method, check_count, is_between
from geomoe.curvature.rewiring import borf, sdrf
from geomoe.curvature.ricci import Variant

__all__ = ["BORF", "SDRF", "FormanRicci", "OllivierRicci"]

# PyG or this module fixes the meaning of these attributes, so their length is not consulted.
_NEVER_EDGE_ATTRIBUTES = {"x", "pos", "face", "batch", "ptr", "n_id", "curvature"}
# These two sets decide where an attribute belongs when there are as many nodes as edges.
_USUAL_NODE_ATTRIBUTES = {"y", "z", "train_mask", "val_mask", "test_mask"}
_USUAL_EDGE_ATTRIBUTES = {"weight", "e_id"}
# An added edge gets 1 for these attributes, and 0 for the others.
_ONE_ON_ADDED_EDGES = {"edge_weight", "weight", "edge_added"}


class _Transform(BaseTransform):  # type: ignore[misc]
    """A transform whose `repr` lists its constructor's arguments."""

    def __repr__(self) -> str:
        # PyG compares this text to tell whether a processed dataset is stale. So that a new option
        # leaves the text as it was, a keyword-only argument is shown only if it is not the default.
        arguments = (
            f"{name}={getattr(self, name)!r}"
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if hasattr(self, name)
            and (
                parameter.kind != parameter.KEYWORD_ONLY or getattr(self, name) != parameter.default
            )
        )
        return f"{type(self).__name__}({', '.join(arguments)})"


class OllivierRicci(_Transform):
    """Add Ollivier-Ricci curvature to a graph, as `geomoe.curvature.ollivier_ricci` measures it.

    The result has `curvature`, with a value for each node, and `edge_curvature`, with a value for
    each column of `edge_index`. A self-loop gets 0.

    Args:
        idleness: The share of a node's mass that stays on it, from 0 to 1, or `"lin-lu-yau"`.
        method: `"exact"`, or one of the approximations `"sinkhorn"`, `"jost-liu"` and `"jaccard"`.
        lengths: The name of the attribute that holds each edge's length. By default each is 1.
        weight: The name of the attribute that holds each edge's strength, to which a neighbour's
            mass is proportional. By default no weights are used, not even `edge_weight`.
        base: With `lengths`, a neighbour's mass is also proportional to
            `base ** -(length ** power)`.
        power: The exponent in the formula for `base`.
        directed: Whether mass moves only along the edges' directions.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from geomoe.transforms import OllivierRicci
        >>> path = Data(edge_index=torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), num_nodes=3)
        >>> OllivierRicci()(path).edge_curvature
        tensor([0.5000, 0.5000, 0.5000, 0.5000])
    """

    def __init__(
        self,
        idleness: Idleness = 0.5,
        method: Method = "exact",
        lengths: str | None = None,
        *,
        weight: str | None = None,
        base: float = 1,
        power: float = 2,
        directed: bool = False,
    ) -> None:
        self.idleness, self.method, self.lengths = idleness, method, lengths
        self.weight, self.base, self.power, self.directed = weight, base, power, directed

    def forward(self, data: Data) -> Data:
        """Measure the curvature of one graph.

        Args:
            data: A graph with `edge_index`.

        Returns:
            The graph with `curvature` and `edge_curvature`.

        Raises:
            InputError: If an option of the transform is invalid, or does not fit the graph.
        """
        result = ollivier_ricci(
            data,
            self.idleness,
            self.method,
            lengths=self.lengths,
            weight=self.weight,
            base=self.base,
            power=self.power,
            directed=self.directed,
        )
        return _store_curvature(data, result)


class FormanRicci(_Transform):
    """Add Forman curvature to a graph, as `geomoe.curvature.forman_ricci` measures it.

    The result has `curvature`, with a value for each node, and `edge_curvature`, with a value for
    each column of `edge_index`. A self-loop gets 0.

    Args:
        variant: `"plain"` counts degrees, `"augmented"` also triangles, and `"balanced"` also
            squares.
        weight: The name of the attribute that holds each edge's weight. The balanced variant takes
            no weights.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from geomoe.transforms import FormanRicci
        >>> path = Data(edge_index=torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), num_nodes=3)
        >>> FormanRicci()(path).curvature
        tensor([1., 1., 1.])
    """

    def __init__(self, variant: Variant = "plain", weight: str | None = None) -> None:
        self.variant, self.weight = variant, weight

    def forward(self, data: Data) -> Data:
        """Measure the curvature of one graph.

        Args:
            data: A graph with `edge_index`.

        Returns:
            The graph with `curvature` and `edge_curvature`.

        Raises:
            InputError: If an option of the transform is invalid, or does not fit the graph.
        """
        return _store_curvature(data, forman_ricci(data, self.variant, weight=self.weight))


class SDRF(_Transform):
    """Rewire a graph by stochastic discrete Ricci flow (Topping et al. 2022).

    Each round adds an edge around the edge of lowest balanced Forman curvature, to raise that
    curvature, and may remove the edge of highest curvature. The graph is taken as undirected and
    unweighted.

    New edges go at the end of `edge_index`, in both directions, and `edge_added` marks them. Their
    `edge_weight` and `weight` are 1, and their other attributes are 0.

    Args:
        rounds: The maximum number of rounds.
        tau: The inverse temperature. The new edge is drawn from the softmax of `tau` times the
            curvature that each candidate would give. With `math.inf` the best is taken.
        removal_bound: An edge is removed only if its curvature is above this. With `None`, no edge
            is removed.
        seed: The seed of the random draws.

    Raises:
        InputError: If an argument is invalid.

    Example:
        >>> import networkx as nx
        >>> from torch_geometric.utils import from_networkx
        >>> from geomoe.transforms import SDRF
        >>> barbell = from_networkx(nx.barbell_graph(4, 0))
        >>> barbell.num_edges, SDRF(rounds=2, removal_bound=None)(barbell).num_edges
        (26, 30)
    """

    def __init__(
        self, rounds: int = 10, tau: float = 100, removal_bound: float | None = 0.5, seed: int = 0
    ) -> None:
        check_count("rounds", rounds, 0)
        check_count("seed", seed, 0)
        if tau != math.inf and not is_between(tau, math.ulp(0), math.inf):
            raise InputError(f"tau must be a positive number, not {tau!r}.")
        if removal_bound is not None and not is_between(removal_bound, -math.inf, math.inf):
            raise InputError(f"removal_bound must be a number or None, not {removal_bound!r}.")
        self.rounds, self.tau, self.removal_bound, self.seed = rounds, tau, removal_bound, seed

    def forward(self, data: Data) -> Data:
        """Rewire one graph.

        Args:
            data: A graph with `edge_index`.

        Returns:
            The graph with its new edges, and its edge attributes to match. Curvature from an
            earlier transform is dropped, since it describes the old edges.

        Raises:
            InputError: If the graph has as many nodes as edges, and an attribute's name does not
                say which it belongs to; or if the degrees of an edge to be rewired multiply to
                more than $2^{25}$.
        """
        start = forman_ricci(data, "balanced", progress=False)
        end = sdrf(start, self.rounds, self.tau, self.removal_bound, self.seed)
        return _apply_rewiring(data, start, end)


class BORF(_Transform):
    """Rewire a graph by batch Ollivier-Ricci flow (Nguyen et al. 2023).

    For each of the most negatively curved edges, a round joins the two neighbours of its ends that
    add most to the cost of optimal transport. The round also removes the most positively curved
    edges. The graph is taken as undirected and unweighted.

    New edges go at the end of `edge_index`, in both directions, and `edge_added` marks them. Their
    `edge_weight` and `weight` are 1, and their other attributes are 0.

    Args:
        rounds: The number of rounds.
        add: The maximum number of edges that a round adds.
        remove: The number of edges that a round removes.

    Raises:
        InputError: If an argument is not a whole number of at least 0.

    Example:
        >>> import networkx as nx
        >>> from torch_geometric.utils import from_networkx
        >>> from geomoe.transforms import BORF
        >>> rewired = BORF(rounds=1, add=1, remove=0)(from_networkx(nx.barbell_graph(4, 0)))
        >>> int(rewired.edge_added.sum())
        2
    """

    def __init__(self, rounds: int = 3, add: int = 4, remove: int = 2) -> None:
        for name, value in [("rounds", rounds), ("add", add), ("remove", remove)]:
            check_count(name, value, 0)
        self.rounds, self.add, self.remove = rounds, add, remove

    def forward(self, data: Data) -> Data:
        """Rewire one graph.

        Args:
            data: A graph with `edge_index`.

        Returns:
            The graph with its new edges, and its edge attributes to match. Curvature from an
            earlier transform is dropped, since it describes the old edges.

        Raises:
            InputError: If the graph has as many nodes as edges, and an attribute's name does not
                say which it belongs to; or if the degrees of an edge to be rewired multiply to
                more than $2^{25}$.
        """
        start = ollivier_ricci(data, 0, progress=False)
        return _apply_rewiring(data, start, borf(start, self.rounds, self.add, self.remove))


def _edge_pairs(data: Data) -> Any:
    """Return the columns of `edge_index` as an `(m, 2)` NumPy array."""
    return data.edge_index.cpu().numpy().T.astype(np.int64)


def _store_curvature(data: Data, result: Curvature) -> Data:
    """Set `curvature` and `edge_curvature` on `data`, in the order of its nodes and edges."""
    # A self-loop is located at -1, which selects the appended 0.
    edge_values = np.append(result.edge_values, 0)[result.graph.locate(_edge_pairs(data))]
    options = {"dtype": torch.get_default_dtype(), "device": data.edge_index.device}
    data.curvature = torch.tensor(result.node_values, **options)
    data.edge_curvature = torch.tensor(edge_values, **options)
    return data


def _apply_rewiring(data: Data, start: Curvature, end: Curvature) -> Data:
    """Make the same change to the edges of `data` that turned `start`'s graph into `end`'s."""
    pairs, edge_index, num_nodes = _edge_pairs(data), data.edge_index, data.num_nodes
    remains = (end.graph.locate(pairs) >= 0) | (pairs[:, 0] == pairs[:, 1])
    remaining = torch.as_tensor(np.flatnonzero(remains), device=edge_index.device)
    added = end.edge_positions[start.graph.locate(end.edge_positions) < 0]
    added_index = torch.as_tensor(np.concatenate([added, added[:, ::-1]]).T).to(edge_index)
    if "edge_curvature" in data:  # The stored curvature describes the old edges.
        del data["edge_curvature"], data["curvature"]
    if "edge_added" not in data:
        data.edge_added = edge_index.new_zeros(len(pairs), dtype=torch.bool)
    if len(added) or not remains.all():
        for name in [name for name, _ in data if _is_edge_attribute(data, name)]:
            data[name] = _rewired_attribute(data, name, remaining, added_index)
    if data.num_nodes != num_nodes:  # PyG had inferred the number from an edge that is now gone.
        data.num_nodes = num_nodes
    return data


def _is_edge_attribute(data: Data, name: str) -> bool:
    """Return whether the attribute `name` has a value for each column of `edge_index`.

    PyG's `is_edge_attr` is not used, because it guesses when there are as many edges as nodes: it
    gives `weight` to the nodes, and every list to the edges.
    """
    # A link split's labels are about other pairs, yet may be just as many as the edges.
    is_split = "edge_label" in name and (name.endswith("_index") or f"{name}_index" in data)
    count = _attribute_length(data, name)
    if count != data.num_edges or is_split or name in _NEVER_EDGE_ATTRIBUTES:
        return False
    if count != data.num_nodes:
        return not (name == "y" and count == 1)  # A single `y` is the whole graph's label.
    words = set(name.split("_"))
    if words & {"edge", "edges"}:
        return True
    # `from_networkx` adds the prefix to an edge attribute that has a node attribute's name.
    if words & {"node", "nodes"} or name in _USUAL_NODE_ATTRIBUTES or f"edge_{name}" in data:
        return False
    if name in _USUAL_EDGE_ATTRIBUTES:
        return True
    raise InputError(
        f"The graph has {count:,} nodes and as many edges, so {name!r} could belong to either. "
        f"Rename it to edge_{name} or node_{name}."
    )


def _attribute_length(data: Data, name: str) -> int | None:
    """Return an attribute's length along the axis by which graphs are batched, if it has one."""
    values = data[name]
    if isinstance(values, list | tuple):
        return len(values)
    if not isinstance(values, torch.Tensor | np.ndarray) or not values.ndim:
        return None
    axis = data.__cat_dim__(name, values)
    return values.shape[axis] if isinstance(axis, int) else None


def _rewired_attribute(
    data: Data, name: str, remaining: torch.Tensor, added_index: torch.Tensor
) -> Any:
    """Return an edge attribute's values at `remaining`, followed by values for the added edges."""
    values, num_added = data[name], added_index.size(1)
    if isinstance(values, list | tuple):
        return [values[index] for index in remaining.tolist()] + [None] * num_added
    if isinstance(values, np.ndarray):
        zeros = np.zeros((num_added, *values.shape[1:]), values.dtype)
        return np.concatenate([values[remaining.cpu()], zeros])
    axis = data.__cat_dim__(name, values)
    if name == "edge_index":
        added_values = added_index
    else:
        shape = list(values.shape)
        shape[axis] = num_added
        added_values = values.new_full(shape, name in _ONE_ON_ADDED_EDGES)
    return torch.cat([values.index_select(axis, remaining.to(values.device)), added_values], axis)
