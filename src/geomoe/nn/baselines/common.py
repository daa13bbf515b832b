"""What several baselines share: activations by name, an input map, and a pre-trained encoder."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import MessageGraph
from geomoe.nn.features import Features, drop_features, linear
from geomoe.nn.network import Network

Activation = Callable[[Tensor], Tensor]

ACTIVATIONS: dict[str, Callable[[], Activation]] = {
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "none": nn.Identity,
}


def map_features_and_embedding(
    x: Features, embedding: Tensor, weight: Tensor, rate: float, training: bool
) -> Tensor:
    """Return `dropout(cat([x, embedding], 1)) @ weight.T`, while sparse features stay sparse."""
    width = embedding.size(1)
    x_weight, embedding_weight = weight.split([weight.size(1) - width, width], 1)
    mapped = linear(drop_features(x, rate, training), x_weight)
    return mapped + linear(drop_features(embedding, rate, training), embedding_weight)


class _CachedEmbedding(NamedTuple):
    """An embedding, with the features and the graph that it was computed from."""

    x: Features
    version: int
    graph: MessageGraph
    embedding: Tensor


class Pretrained(Network):
    """A model whose representation is frozen after its last stage of pre-training.

    While only the classifier trains, the representation of a graph is computed once and cached.
    """

    def __init__(self, num_hops: int) -> None:
        super().__init__(num_hops)
        self._cache: _CachedEmbedding | None = None
        self.register_load_state_dict_post_hook(Pretrained._clear_cache)

    def represent(self, x: Features, graph: MessageGraph) -> Tensor:
        """Compute the representation that the classifier reads."""
        raise NotImplementedError

    def parameters_except(self, *modules: nn.Module) -> list[nn.Parameter]:
        """Return the model's parameters, without those of the given modules."""
        excluded = {parameter for module in modules for parameter in module.parameters()}
        return [parameter for parameter in self.parameters() if parameter not in excluded]

    def embedding(self, x: Features, graph: MessageGraph) -> Tensor:
        """Return the representation. Once it is frozen, it is cached and has no dropout."""
        is_frozen = not any(parameter.requires_grad for parameter in self.stages()[-1].freezes)
        if not is_frozen or graph.full_adjacency.symmetric.values.requires_grad:
            self._clear_cache()
            return self.represent(x, graph)
        # A tensor's version counts its changes in place.
        version = x._version if isinstance(x, Tensor) and not x.is_inference() else 0
        cache = self._cache
        if cache and cache.x is x and cache.graph is graph and cache.version == version:
            return cache.embedding
        if not self.training:
            return self.represent(x, graph)
        with torch.no_grad():
            self._cache = _CachedEmbedding(x, version, graph, self.eval().represent(x, graph))
        self.train()
        return self._cache.embedding

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": None}

    def _clear_cache(self, _: Any = None) -> None:
        self._cache = None
