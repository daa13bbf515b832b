"""The paper's three experts and its gate, run a layer of all of them at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.features import Features, leading, linear
from geomoe.nn.kernels.dispatch import is_fusable
from geomoe.nn.kernels.dropout import Mask
from geomoe.nn.kernels.three_experts import are_three_experts, three_experts
from geomoe.nn.models.experts import Expert
from geomoe.nn.models.gate import Gate


class Lockstep(NamedTuple):
    """``stages`` holds, for each depth, the three experts' layers."""

    stages: list[tuple[Any, ...]]
    gate: Gate
    rate: float

    @classmethod
    def of(cls, experts: Sequence[Any], gate: Any, graph: MessageGraph) -> Self | None:
        """``None`` unless it gives what calling each would: a user may have changed any part."""
        if graph.spares_memory or not (all(map(_is_bare, experts)) and _is_just(gate, Gate)):
            return None
        if isinstance(graph, Adjacency) and graph.symmetric.values.requires_grad:
            return None
        forms = {(len(own.layers), own.dropout * own.training) for own in experts}
        stages = list(zip(*(own.layers for own in experts), strict=False))
        if len(forms) > 1 or not all(map(are_three_experts, stages)):
            return None
        conv, rate = gate.conv, forms.pop()[1]
        if type(conv) is not EuclideanGCNConv or not is_fusable(conv.weight) or rate >= 1:
            return None
        is_even = all(own.out_channels == conv.out_channels for stage in stages for own in stage)
        return cls(stages, gate, rate) if is_even else None

    def run(self, x: Features, graph: MessageGraph) -> tuple[Tensor, Tensor]:
        """The experts' results, stacked, and the gate's logits."""
        stages, conv, depth = self.stages, self.gate.conv, len(self.stages)
        # Drawn expert by expert, so that a seed drops the same as when they are called.
        drawn = [[Mask.draw(self.rate) for _ in stages[1:]] for _ in stages[0]]
        masks = [*zip(*drawn, strict=True), None]
        steps = [partial(three_experts, *own, conv.bias) for own in zip(stages, masks, strict=True)]
        weight = torch.cat([*(layer.matrix() for layer in stages[0]), conv.weight])
        mapped = linear(leading(x, graph.within(depth)), weight).unflatten(1, (4, -1))
        hidden, gated = graph.propagate(steps[0], mapped, depth - 1)
        for place in range(1, depth):
            mapped = hidden @ torch.stack([layer.matrix() for layer in stages[place]]).mT
            hidden, _ = graph.propagate(steps[place], mapped.transpose(0, 1), depth - place - 1)
        return hidden, self.gate.decide(leading(gated, graph.within(0))).T.contiguous()


def _is_bare(expert: Any) -> bool:
    """Whether only ReLU and dropout stand between its layers."""
    if not _is_just(expert, Expert):
        return False
    return expert.activation is torch.relu and not (expert.skips or expert.norms)


def _is_just(module: nn.Module, kind: type) -> bool:
    """Of that very class, with nothing that listens to its calls."""
    return type(module) is kind and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )
