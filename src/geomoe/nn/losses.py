"""The losses beside the task's: the geometric ones (equations 8, 10 and 12), and consistency."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from geomoe.nn.kernels.contrast import similarities
from geomoe.nn.mining import hard_negatives
from geomoe.nn.network import Output, Routing
from geomoe.nn.regions import check_curvature, log_targets, regions

_LEAST_LOG_TARGET = -50.0  # As good as 0, and `exp` is many times slower where it underflows.


def alignment_loss(log_weights: Tensor, log_target: Tensor) -> Tensor:
    """Equation 8: the mean over nodes of KL(target || weights). Shapes are ``(experts, nodes)``."""
    return (log_target.exp() * (log_target - log_weights)).sum() / log_weights.size(1)


def contrastive_loss(
    fused: Tensor, experts: Tensor, region: Tensor, negatives: Tensor, temperature: float
) -> Tensor:
    """Equation 10.

    A node's positive is its ``region``'s expert. Its negatives are its other experts, and the fused
    vectors of the nodes in ``negatives``, of shape ``(count, nodes)``, where -1 stands for none.
    """
    logits = similarities(fused, experts, negatives.clamp_min(0)) / temperature
    absent = nn.functional.pad(negatives < 0, (0, 0, len(experts), 0))
    return -logits.masked_fill(absent, -torch.inf).log_softmax(0).gather(0, region[None]).mean()


def consistency_loss(views: Sequence[Tensor], temperature: float) -> Tensor:
    """GRAND's: how far each view's probabilities lie from their sharpened mean. Takes logits."""
    # With the classes first, a softmax runs along whole rows, several times faster.
    chances = torch.stack([logits.T for logits in views]).softmax(1)
    sharpened = (chances.detach().mean(0).log() / temperature).softmax(0)
    return (chances - sharpened).square().sum() / (len(views) * len(views[0]))


class _Guide(NamedTuple):
    """What the losses derive from one curvature tensor."""

    curvature: Tensor
    key: tuple[object, ...]
    log_target: Tensor
    region: Tensor


class GeometricLoss(nn.Module):
    r""":math:`\beta \mathcal L_{align} + \gamma \mathcal L_{contr}`, to add to a task's loss.

    Args:
        alignment_weight, contrastive_weight: :math:`\beta` and :math:`\gamma`.
        curvature_threshold: :math:`\theta`. Curvature within it of zero counts as flat.
        curvature_smoothing: :math:`\eta`, the width of the steps in the gate's targets.
        contrastive_temperature: :math:`\tau_c`.
        negatives: :math:`K`, counting a node's other experts and the other nodes found for it.
        negatives_from: Whether those nodes must be of another geometry.
        mining_interval: Calls between searches for them. Passing another ``curvature`` tensor, as
            for a new batch, starts a search at once.
        mining_pool: The most nodes to search among. ``None`` searches all, in quadratic time.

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
        self._guide: _Guide | None = None
        self._mined: Tensor | None = None
        self._uses = 0

    def forward(self, output: Output, curvature: Tensor) -> Tensor:
        """``output`` is from :meth:`GeoMoE.run`; ``curvature`` has a value per node."""
        return sum(self.terms(output, curvature).values(), output.embedding.new_zeros(()))

    def terms(self, output: Output, curvature: Tensor) -> dict[str, Tensor]:
        """Each weighted loss by name. A single expert has neither."""
        routing, terms = output.routing, {}
        weighted = self.alignment_weight or self.contrastive_weight
        if not weighted or routing is None or len(routing.geometries) < 2:
            return {}
        check_curvature(curvature, len(output.embedding))
        guide = self._guide_for(curvature, routing.geometries)
        if self.alignment_weight:
            loss = alignment_loss(
                routing.log_weights, guide.log_target.to(routing.log_weights.dtype)
            )
            terms["alignment"] = self.alignment_weight * loss
        if self.contrastive_weight:
            fused, region = output.embedding, guide.region
            mined = self._hard_negatives(fused, routing, region)
            loss = contrastive_loss(fused, routing.experts, region, mined, self.temperature)
            terms["contrastive"] = self.contrastive_weight * loss
        return terms

    def _guide_for(self, curvature: Tensor, geometries: tuple[str, ...]) -> _Guide:
        # The version counts a tensor's changes in place. Inference tensors have none, and those
        # made in inference mode cannot serve for training.
        version = object() if curvature.is_inference() else curvature._version
        mode, last = torch.is_inference_mode_enabled(), self._guide
        key = version, mode, geometries, self.threshold, self.smoothing
        if last is None or last.curvature is not curvature or last.key != key:
            if last is not None:
                self._mined = None
            target = log_targets(curvature.detach(), self.threshold, self.smoothing, geometries)
            target = target.clamp_min(_LEAST_LOG_TARGET)
            region = regions(curvature, self.threshold, geometries)
            last = self._guide = _Guide(curvature, key, target, region)
        return last

    def _hard_negatives(self, fused: Tensor, routing: Routing, region: Tensor) -> Tensor:
        if self._mined is None or self._uses >= self.mining_interval:
            nodes = torch.arange(len(fused), device=fused.device)
            groups = nodes if self.negatives_from == "all" else region
            count = max(self.negatives - (len(routing.geometries) - 1), 0)
            positives = routing.experts.detach()[region, nodes]
            self._mined = hard_negatives(positives, fused, groups, count, self.mining_pool)
            self._uses = 0
        self._uses += 1
        return self._mined

    def mining_state(self) -> dict[str, Tensor]:
        """What a new loss needs to carry on as if this one had never stopped."""
        return (
            {} if self._mined is None else {"mined": self._mined, "uses": torch.tensor(self._uses)}
        )

    def restore_mining(self, state: dict[str, Tensor], curvature: Tensor) -> None:
        if state:
            mined = state["mined"].to(curvature.device)
            if mined.shape[1:] != curvature.shape or (mined >= len(curvature)).any():
                raise ValueError("These negatives were mined in another graph.")
            self._mined, self._uses = mined, int(state["uses"])
