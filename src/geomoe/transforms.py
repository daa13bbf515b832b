"""Transforms for PyG datasets."""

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
from geomoe.curvature.rewiring import batch_flow, stochastic_flow
from geomoe.curvature.ricci import Variant

__all__ = ["BORF", "SDRF", "FormanRicci", "OllivierRicci"]

# Names whose meaning PyG or this module fixes. The last two sets settle a tie in length.
_NEVER_OF_EDGES = {"x", "pos", "face", "batch", "ptr", "n_id", "curvature"}
_OF_NODES = {"y", "z", "train_mask", "val_mask", "test_mask"}
_OF_EDGES = {"weight", "e_id"}


class _Transform(BaseTransform):  # type: ignore[misc]
    def __repr__(self) -> str:
        # PyG compares this text to tell whether a processed dataset is stale, so an argument that
        # is added later is keyword-only, and shows only where it is used.
        shown = (
            f"{name}={getattr(self, name)!r}"
            for name, own in inspect.signature(type(self)).parameters.items()
            if hasattr(self, name)
            and (own.kind != own.KEYWORD_ONLY or getattr(self, name) != own.default)
        )
        return f"{type(self).__name__}({', '.join(shown)})"


class OllivierRicci(_Transform):
    """Adds ``curvature`` per node and ``edge_curvature`` per column of ``edge_index``.

    Self-loops get 0. The arguments are those of :func:`geomoe.curvature.ollivier_ricci`, with
    ``lengths`` and ``weight`` the names of edge attributes.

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
        return _with_curvature(data, result)


class FormanRicci(_Transform):
    """As :class:`OllivierRicci`, with the arguments of :func:`geomoe.curvature.forman_ricci`.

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
        return _with_curvature(data, forman_ricci(data, self.variant, weight=self.weight))


class SDRF(_Transform):
    """Rewires by stochastic discrete Ricci flow (Topping et al. 2022).

    Each round adds an edge that supports the one of lowest balanced Forman curvature, and may
    remove the one of highest. New edges go at the end of ``edge_index``, in both directions, and
    ``edge_added`` marks them. Their ``edge_weight`` is 1, and their other attributes are 0. Where
    there are as many edges as nodes, an attribute's name must show which it belongs to.

    Args:
        rounds: At most so many.
        tau: The edge is drawn by the softmax of this times the curvature that it would give.
            With ``math.inf`` the best is taken.
        removal_bound: An edge is removed only if its curvature is above this. ``None`` keeps all.
        seed: Fixes the draws.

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
        start = forman_ricci(data, "balanced", progress=False)
        end = stochastic_flow(start, self.rounds, self.tau, self.removal_bound, self.seed)
        return _rewired(data, start, end)


class BORF(_Transform):
    """Rewires by batch Ollivier-Ricci flow (Nguyen et al. 2023).

    For each of the most negative edges, a round joins the two neighbours between which mass costs
    most to move. It then removes the most positive edges. The result is as :class:`SDRF`'s.

    Args:
        rounds: How many.
        add: The most edges that a round adds.
        remove: How many it removes.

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
        start = ollivier_ricci(data, 0, progress=False)
        return _rewired(data, start, batch_flow(start, self.rounds, self.add, self.remove))


def _columns(data: Data) -> Any:
    return data.edge_index.cpu().numpy().T.astype(np.int64)


def _with_curvature(data: Data, result: Curvature) -> Data:
    per_column = np.append(result.edge_values, 0)[result.graph.locate(_columns(data))]
    like = {"dtype": torch.get_default_dtype(), "device": data.edge_index.device}
    data.curvature = torch.tensor(result.node_values, **like)
    data.edge_curvature = torch.tensor(per_column, **like)
    return data


def _rewired(data: Data, start: Curvature, end: Curvature) -> Data:
    pairs, old = _columns(data), data.edge_index
    kept = np.flatnonzero((end.graph.locate(pairs) >= 0) | (pairs[:, 0] == pairs[:, 1]))
    added = end.edge_positions[start.graph.locate(end.edge_positions) < 0]
    new = torch.as_tensor(np.concatenate([added, added[:, ::-1]]).T).to(old)
    places, nodes = torch.as_tensor(kept, device=old.device), data.num_nodes
    if "edge_curvature" in data:  # It was that of the old edges.
        del data["edge_curvature"], data["curvature"]
    if "edge_added" not in data:
        data.edge_added = old.new_zeros(len(pairs), dtype=torch.bool)
    if len(added) or len(kept) < len(pairs):
        for name in [name for name, _ in data if _is_edge_attribute(data, name)]:
            data[name] = _carried(data, name, places, new)
    if data.num_nodes != nodes:  # It was inferred from an edge that has gone.
        data.num_nodes = nodes
    return data


def _is_edge_attribute(data: Data, name: str) -> bool:
    """Whether it has a value for each column of ``edge_index``.

    PyG's ``is_edge_attr`` guesses when there are as many edges as nodes: it gives ``weight`` to the
    nodes, and every list to the edges.
    """
    # A link split's labels are about other pairs, yet may be just as many as the edges.
    is_split = "edge_label" in name and (name.endswith("_index") or f"{name}_index" in data)
    count = _length(data, name)
    if count != data.num_edges or is_split or name in _NEVER_OF_EDGES:
        return False
    if count != data.num_nodes:
        return not (name == "y" and count == 1)  # That is the whole graph's label.
    words = set(name.split("_"))
    if words & {"edge", "edges"}:
        return True
    # `from_networkx` adds the prefix to an edge attribute that has a node attribute's name.
    if words & {"node", "nodes"} or name in _OF_NODES or f"edge_{name}" in data:
        return False
    if name in _OF_EDGES:
        return True
    raise InputError(
        f"The graph has {count:,} nodes and as many edges, so {name!r} could belong to either. "
        f"Rename it to edge_{name} or node_{name}."
    )


def _length(data: Data, name: str) -> int | None:
    """An attribute's length along the axis by which graphs are batched, if it has one."""
    values = data[name]
    if isinstance(values, list | tuple):
        return len(values)
    if not isinstance(values, torch.Tensor | np.ndarray) or not values.ndim:
        return None
    axis = data.__cat_dim__(name, values)
    return values.shape[axis] if isinstance(axis, int) else None


def _carried(data: Data, name: str, places: torch.Tensor, new: torch.Tensor) -> Any:
    values, count = data[name], new.size(1)
    if isinstance(values, list | tuple):
        return [*(values[place] for place in places.tolist()), *[None] * count]
    if isinstance(values, np.ndarray):
        return np.concatenate(
            [values[places.cpu()], np.zeros((count, *values.shape[1:]), values.dtype)]
        )
    axis = data.__cat_dim__(name, values)
    shape = list(values.shape)
    shape[axis] = count
    filler = (
        new
        if name == "edge_index"
        else values.new_full(shape, name in ("edge_weight", "weight", "edge_added"))
    )
    return torch.cat([values.index_select(axis, places.to(values.device)), filler], axis)
