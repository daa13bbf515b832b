"""What the models share whose representation is frozen once their stages end."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import MessageGraph
from geomoe.nn.features import Features
from geomoe.nn.network import Network


class _Kept(NamedTuple):
    x: Features
    edits: int
    graph: MessageGraph
    embedding: Tensor


def _edits(x: Features) -> int:
    """How often the features have been changed in place."""
    return x._version if isinstance(x, Tensor) and not x.is_inference() else 0


class Pretrained(Network):
    """While only the classifier trains, the representation of one graph is computed once."""

    def __init__(self, num_hops: int) -> None:
        super().__init__(num_hops)
        self._kept: _Kept | None = None
        self.register_load_state_dict_post_hook(Pretrained._forget)

    def represent(self, x: Features, graph: MessageGraph) -> Tensor:
        raise NotImplementedError

    def all_but(self, *parts: nn.Module) -> list[nn.Parameter]:
        left_out = {own for part in parts for own in part.parameters()}
        return [own for own in self.parameters() if own not in left_out]

    def embedding(self, x: Features, graph: MessageGraph) -> Tensor:
        if any(own.requires_grad for own in self.stages()[-1].freezes):
            self._forget()
            return self.represent(x, graph)
        kept = self._kept
        if kept and kept.x is x and kept.graph is graph and kept.edits == _edits(x):
            return kept.embedding
        if not self.training:
            return self.represent(x, graph)
        with torch.no_grad():
            self._kept = _Kept(x, _edits(x), graph, self.eval().represent(x, graph))
        self.train()
        return self._kept.embedding

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def _forget(self, _: Any = None) -> None:
        self._kept = None
