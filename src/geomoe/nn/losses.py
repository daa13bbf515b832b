"""Auxiliary losses: the GeoMoE paper's (equations 8, 10 and 12), and GRAND's consistency loss."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.network import Output, Routing
from geomoe.nn.randomness import random_permutation
from geomoe.nn.regions import check_curvature, log_targets, regions
from geomoe.nn.sparse import gather

_MIN_LOG_TARGET = -50.0  # As good as a target of 0, and `exp` is far slower where it underflows.
_SIMILARITIES_AT_ONCE = 1 << 19  # Small enough to stay in cache on a CPU.
_SIMILARITIES_AT_ONCE_ON_GPU = 1 << 25


def alignment_loss(log_weights: Tensor, log_target: Tensor) -> Tensor:
    """Return the mean over nodes of KL(target || gate weights), which is equation 8.

    Both arguments have shape `(experts, nodes)`.
    """
    log_target = log_target.clamp_min(_MIN_LOG_TARGET)
    return (log_target.exp() * (log_target - log_weights)).sum() / log_weights.size(1)


def contrastive_loss(
    fused: Tensor, experts: Tensor, region: Tensor, negatives: Tensor, temperature: float
) -> Tensor:
    """Return the InfoNCE loss that draws a node's embedding to its region's expert (equation 10).

    Args:
        fused: The embeddings, of shape `(nodes, channels)`.
        experts: The experts' outputs, of shape `(experts, nodes, channels)`.
        region: The index of the expert whose output is each node's positive. The node's other
            experts are negatives.
        negatives: The nodes whose embeddings are further negatives, of shape `(count, nodes)`.
            An entry of -1 is skipped.
        temperature: The divisor of the cosine similarities.
    """
    fused, experts = (functional.normalize(v, dim=-1, eps=1e-6) for v in (fused, experts))
    others = gather(fused, negatives.clamp_min(0).flatten()).view(len(negatives), *fused.shape)
    logits = (torch.cat([experts, others]) * fused).sum(-1) / temperature
    is_absent = functional.pad(negatives < 0, (0, 0, len(experts), 0))
    return -logits.masked_fill(is_absent, -torch.inf).log_softmax(0).gather(0, region[None]).mean()


def consistency_loss(views: Sequence[Tensor], temperature: float) -> Tensor:
    """Return the squared gap of each view's probabilities from their sharpened mean.

    `views` holds the logits of several random passes. The loss is GRAND's (Feng et al. 2020).
    """
    # With the classes first, a softmax runs along whole rows, several times faster.
    probabilities = torch.stack([logits.T for logits in views]).softmax(1)
    sharpened = (probabilities.detach().mean(0).log() / temperature).softmax(0)
    return (probabilities - sharpened).square().sum() / (len(views) * len(views[0]))


@torch.no_grad()
def hard_negatives(
    positives: Tensor, fused: Tensor, groups: Tensor, count: int, pool_size: int | None
) -> Tensor:
    """Find the nodes whose embeddings are most like each node's positive (section 4.3).

    Args:
        positives: Each node's positive, of shape `(nodes, channels)`.
        fused: The embeddings, of the same shape.
        groups: An integer for each node. A node's negatives come from other groups than its own.
        count: How many negatives to find for each node.
        pool_size: A larger graph is searched through a random pool of this many nodes, so that the
            time is linear. `None` searches all nodes.

    Returns:
        Node indices of shape `(count, nodes)`, with -1 where there are too few candidates.
    """
    num_nodes = len(fused)
    if pool_size is None or num_nodes <= pool_size:
        candidates = torch.arange(num_nodes, device=fused.device)
    else:
        candidates = random_permutation(num_nodes, fused.device)[:pool_size]
    directions = functional.normalize(fused[candidates], dim=1).T.contiguous()
    candidate_groups, available = groups[candidates], min(count, len(candidates))
    at_once = _SIMILARITIES_AT_ONCE if fused.is_cpu else _SIMILARITIES_AT_ONCE_ON_GPU
    chunk_size = max(1, at_once // len(candidates))
    negatives = torch.full((num_nodes, count), -1, device=fused.device)
    for start in range(0, num_nodes, chunk_size):
        rows = slice(start, start + chunk_size)
        is_same_group = groups[rows, None] == candidate_groups
        scores = (positives[rows] @ directions).masked_fill_(is_same_group, -torch.inf)
        best_scores, best = scores.topk(available)
        negatives[rows, :available] = torch.where(best_scores > -torch.inf, candidates[best], -1)
    return negatives.T.contiguous()


class _CurvatureTargets(NamedTuple):
    """The gate's targets and the nodes' regions, cached for one curvature tensor."""

    curvature: Tensor
    cache_key: tuple[object, ...]
    log_target: Tensor
    region: Tensor


class GeometricLoss(nn.Module):
    r"""The two auxiliary losses of GeoMoE, $\beta \mathcal L_{align} + \gamma \mathcal L_{contr}$.

    Add the result to the task's loss. The alignment loss asks the gate to send each node to the
    expert that suits its curvature. The contrastive loss draws the node's embedding to that
    expert's output, and away from the other experts and from similar nodes.

    Args:
        alignment_weight: The weight $\beta$ of the alignment loss.
        contrastive_weight: The weight $\gamma$ of the contrastive loss.
        curvature_threshold: Curvature within this distance $\theta$ of zero counts as flat.
        curvature_smoothing: The range of curvature $\eta$ over which the gate's target passes from
            one expert to the next.
        contrastive_temperature: The temperature $\tau_c$ of the contrastive loss.
        negatives: The number $K$ of negatives for each node. Its other experts come first, and
            similar nodes make up the rest.
        negatives_from: Whether those similar nodes must be of another geometry, or may be any.
        mining_interval: The number of calls between searches for similar nodes. Passing another
            `curvature` tensor, as for a new batch, starts a search at once.
        mining_pool: The most nodes to search among. `None` searches all, in quadratic time.

    Example:
        >>> from torch.nn.functional import cross_entropy
        >>> from geomoe.datasets import load_dataset
        >>> from geomoe.nn import GeoMoE
        >>> from geomoe.transforms import OllivierRicci
        >>> data = OllivierRicci()(load_dataset("demo"))  # Adds data.curvature.
        >>> model, geometric_loss = GeoMoE(data.num_features, 16, 4), GeometricLoss()
        >>> output = model.run(data.x, data.edge_index)
        >>> task_loss = cross_entropy(output.logits[data.train_mask], data.y[data.train_mask])
        >>> (task_loss + geometric_loss(output, data.curvature)).backward()
        >>> list(geometric_loss.terms(output, data.curvature))
        ['alignment', 'contrastive']
    """

    def __init__(
        self,
        alignment_weight: float = 0.1,
        contrastive_weight: float = 0.1,
        *,
        curvature_threshold: float = 1e-4,
        curvature_smoothing: float = 5e-5,
        contrastive_temperature: float = 0.5,
        negatives: int = 4,
        negatives_from: Literal["other-geometries", "all"] = "other-geometries",
        mining_interval: int = 10,
        mining_pool: int | None = 512,
    ) -> None:
        super().__init__()
        self.alignment_weight, self.contrastive_weight = alignment_weight, contrastive_weight
        self.threshold, self.smoothing = curvature_threshold, curvature_smoothing
        self.temperature = contrastive_temperature
        self.negatives, self.negatives_from = negatives, negatives_from
        self.mining_interval, self.mining_pool = mining_interval, mining_pool
        self._targets: _CurvatureTargets | None = None
        self._mined: Tensor | None = None
        self._calls_since_mining = 0

    def forward(self, output: Output, curvature: Tensor) -> Tensor:
        """Compute the weighted sum of the two losses.

        Args:
            output: The result of the model's `run`.
            curvature: Each node's curvature, of shape `(nodes,)`.

        Returns:
            A scalar, which is 0 for a model with fewer than two experts.
        """
        return sum(self.terms(output, curvature).values(), output.embedding.new_zeros(()))

    def terms(self, output: Output, curvature: Tensor) -> dict[str, Tensor]:
        """Compute each weighted loss separately.

        Args:
            output: The result of the model's `run`.
            curvature: Each node's curvature, of shape `(nodes,)`.

        Returns:
            The scalars `"alignment"` and `"contrastive"`. A loss of weight 0 is left out, and a
            model with fewer than two experts has neither.
        """
        routing, terms = output.routing, {}
        is_enabled = self.alignment_weight or self.contrastive_weight
        if not is_enabled or routing is None or len(routing.geometries) < 2:
            return {}
        check_curvature(curvature, len(output.embedding))
        targets = self._cached_targets(curvature, routing.geometries)
        if self.alignment_weight:
            log_target = targets.log_target.to(routing.log_weights.dtype)
            loss = alignment_loss(routing.log_weights, log_target)
            terms["alignment"] = self.alignment_weight * loss
        if self.contrastive_weight:
            fused, region = output.embedding, targets.region
            negatives = self._cached_negatives(fused, routing, region)
            loss = contrastive_loss(fused, routing.experts, region, negatives, self.temperature)
            terms["contrastive"] = self.contrastive_weight * loss
        return terms

    def _cached_targets(self, curvature: Tensor, geometries: tuple[str, ...]) -> _CurvatureTargets:
        """Return the targets for `curvature`. A new curvature also discards the mined negatives."""
        # The version counts a tensor's changes in place, but an inference tensor has none. The mode
        # is part of the key because targets made in inference mode cannot serve for training.
        version = object() if curvature.is_inference() else curvature._version
        key = version, torch.is_inference_mode_enabled(), geometries, self.threshold, self.smoothing
        cached = self._targets
        if cached is not None:
            if cached.curvature is curvature and cached.cache_key == key:
                return cached
            self._mined = None
        log_target = log_targets(curvature.detach(), self.threshold, self.smoothing, geometries)
        region = regions(curvature, self.threshold, geometries)
        self._targets = _CurvatureTargets(curvature, key, log_target, region)
        return self._targets

    def _cached_negatives(self, fused: Tensor, routing: Routing, region: Tensor) -> Tensor:
        """Return the hard negatives, which are mined again every `mining_interval` calls."""
        if self._mined is None or self._calls_since_mining >= self.mining_interval:
            nodes = torch.arange(len(fused), device=fused.device)
            groups = nodes if self.negatives_from == "all" else region
            count = max(self.negatives - (len(routing.geometries) - 1), 0)
            positives = routing.experts.detach()[region, nodes]
            self._mined = hard_negatives(positives, fused, groups, count, self.mining_pool)
            self._calls_since_mining = 0
        self._calls_since_mining += 1
        return self._mined

    def mining_state(self) -> dict[str, Tensor]:
        """Return the `mined` negatives and the number of their `uses` so far, for a checkpoint."""
        if self._mined is None:
            return {}
        return {"mined": self._mined, "uses": torch.tensor(self._calls_since_mining)}

    def restore_mining(self, state: dict[str, Tensor], curvature: Tensor) -> None:
        """Resume from a `mining_state`. It must come from the graph that has this `curvature`."""
        if state:
            mined = state["mined"].to(curvature.device)
            if mined.shape[1:] != curvature.shape or (mined >= len(curvature)).any():
                raise ValueError("These negatives were mined in another graph.")
            self._mined, self._calls_since_mining = mined, int(state["uses"])
