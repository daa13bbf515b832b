"""What the models share whose representation is frozen once their stages end."""

from typing import Any

import torch
from torch import Tensor, nn

from geomoe.nn.features import Features
from geomoe.nn.message_graph import MessageGraph
from geomoe.nn.network import Network


class Pretrained(Network):
    """While only the classifier trains, the representation of one graph is computed once."""

    def __init__(self, reach: int) -> None:
        super().__init__(reach)
        self._kept: tuple[Features, MessageGraph, Tensor] | None = None
        self.register_load_state_dict_post_hook(Pretrained._forget)

    def represent(self, x: Features, graph: MessageGraph) -> Tensor:
        raise NotImplementedError

    def all_but(self, *parts: nn.Module) -> list[nn.Parameter]:
        left_out = {own for part in parts for own in part.parameters()}
        return [own for own in self.parameters() if own not in left_out]

    def embedding(self, x: Features, graph: MessageGraph) -> Tensor:
        if self._kept and self._kept[0] is x and self._kept[1] is graph:
            return self._kept[2]
        is_frozen = not any(own.requires_grad for own in self.stages()[-1].freezes)
        if not (is_frozen and self.training):
            return self.represent(x, graph)
        with torch.no_grad():
            self._kept = x, graph, self.eval().represent(x, graph)
        self.train()
        return self._kept[2]

    def _forget(self, _: Any) -> None:
        self._kept = None
