"""Fits the coefficients by which an ensemble adds up its candidates' logits."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from geomoe.tasks.metrics import PerSampleScore
from geomoe.tasks.targets.base import Criterion, Target

Coefficients = NDArray[np.float64]

_MAX_CANDIDATES = 8  # The most that are weighed. More would only fit the validation set's noise.
_MAX_DEFICIT = 2.5  # In standard errors, by which a candidate may be less accurate than the best.
_MIN_SHARE = 0.05  # A candidate with less is dropped, which spares running it at prediction.
_COEFFICIENT_BOUNDS = (1e-4, 20.0)
# Squared penalties pull towards equal weights and a scale of 1. They have these factors, divided by
# the number of samples, so they matter only while the samples are few.
_WEIGHT_PRIOR, _SCALE_PRIOR = 10.0, 2.0
_STEPS_TO_BEST = 10
_FOLDS = 5


@dataclass(frozen=True)
class Stacking:
    """The candidates' logits on the validation samples, with those samples' targets.

    Attributes:
        logits: A tensor of shape `(candidates, samples, outputs)`.
        targets: The criterion's target for each sample.
        criterion: The loss.
        target: The target type, which has the score.
    """

    logits: Tensor
    targets: Tensor
    criterion: Criterion
    target: Target[Any]

    def combine(self, coefficients: Coefficients) -> Tensor:
        """Return the sum of the candidates' logits, each times its coefficient."""
        return torch.einsum(
            "c,cso->so", torch.from_numpy(coefficients).to(self.logits), self.logits
        )

    def score(self, logits: Tensor) -> PerSampleScore:
        """Return the accuracy, the ROC AUC or the R² of some logits for these samples."""
        truth = self.targets.squeeze(1) if self.targets.dim() == 2 else self.targets
        return self.target.per_sample_score(
            (logits + self.criterion.offsets).numpy(), truth.numpy()
        )

    def ranking(self) -> list[int]:
        """Return the candidates from the best score to the worst. A tie goes to the lower loss."""
        keys = [(-self._mean_score(z), self._loss(z).item()) for z in self.logits]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def fit(self) -> Coefficients:
        """Return coefficients, none negative, that score at least as well as the best candidate.

        They minimise the loss, under a prior for equal weights. A low loss need not give the best
        score, so they are then moved towards the best candidate alone as far as it takes.
        """
        plausible = self._plausible_candidates()
        best, coefficients = plausible[0], self._minimise_loss(plausible)
        while coefficients[least := min(plausible, key=coefficients.__getitem__)] < (
            _MIN_SHARE * coefficients.sum()
        ):
            plausible.remove(least)
            coefficients = self._minimise_loss(plausible)
        alone = self.fit_alone(best)
        required = self._mean_score(self.combine(alone))
        for share in np.arange(_STEPS_TO_BEST) / _STEPS_TO_BEST:
            mixed: Coefficients = (1 - share) * coefficients + share * alone
            if self._mean_score(self.combine(mixed)) >= required:
                return mixed
        return alone

    def fit_alone(self, candidate: int) -> Coefficients:
        """Return the coefficients that calibrate one candidate, and leave the others out."""
        return self._minimise_loss([candidate])

    def out_of_fold_logits(self, final: Coefficients) -> Tensor:
        """Return each sample's combined logits, from coefficients that were fitted without it.

        ROC AUC ranks the samples of all folds together, so it needs their logits on one scale. For
        that score, each fold's logits are given the mean and the spread of the `final` ones.
        """
        # The samples are sorted by stratum, so these folds are stratified.
        folds, logits = torch.arange(len(self.targets)) % _FOLDS, torch.empty_like(self.logits[0])
        reference = self.combine(final)
        is_ranked = self.score(reference).metric == "roc_auc"
        for fold in folds.unique():
            combined = self.combine(self._samples(folds != fold).fit())
            if is_ranked:
                centred, target = (self._centred(z) for z in (combined, reference))
                factor = target.norm() / centred.norm().clamp_min(1e-12)
                combined = reference - target + factor * centred
            logits[folds == fold] = combined[folds == fold]
        return logits

    def _centred(self, logits: Tensor) -> Tensor:
        """Subtract each output's mean, and for classes each sample's, which a softmax ignores."""
        if self.target.has_exclusive_classes:
            logits = logits - logits.mean(1, keepdim=True)
        return logits - logits.mean(0)

    def _samples(self, mask: Tensor) -> Self:
        return replace(self, logits=self.logits[:, mask], targets=self.targets[mask])

    def _loss(self, logits: Tensor) -> Tensor:
        return self.criterion.loss(logits, self.targets)

    def _mean_score(self, logits: Tensor) -> float:
        # Without rounding, the order of summation would decide between equal scores.
        return round(float(self.score(logits).values.mean()), 9)

    def _plausible_candidates(self) -> list[int]:
        """Return the best candidates, in order, without any that is significantly less accurate.

        A network that is often wrong can still lower the loss, by being wrong on other samples. It
        then takes a large weight, and the ensemble loses accuracy on new samples.
        """
        ranked = self.ranking()[:_MAX_CANDIDATES]
        best, *others = (self.score(self.logits[index]) for index in ranked)
        if best.metric != "accuracy":
            return ranked
        deficits = [best.values - other.values for other in others]
        is_close = [gap.sum() <= _MAX_DEFICIT * np.sqrt(np.abs(gap).sum()) for gap in deficits]
        return [ranked[0], *(i for i, close in zip(ranked[1:], is_close, strict=True) if close)]

    def _minimise_loss(self, chosen: list[int]) -> Coefficients:
        """Return the coefficients with the lowest loss, which are 0 but for `chosen`."""
        logits, count = self.logits[chosen], len(chosen)

        def value_and_gradient(values: Coefficients) -> tuple[float, Coefficients]:
            with torch.enable_grad():
                coefficients = torch.tensor(values, dtype=logits.dtype, requires_grad=True)
                scale = coefficients.sum()
                prior = _WEIGHT_PRIOR * (coefficients / scale - 1 / count).square().sum()
                prior = prior + _SCALE_PRIOR * scale.log().square()
                total = self._loss(torch.tensordot(coefficients, logits, 1))
                total = total + prior / logits.size(1)
                return total.item(), torch.autograd.grad(total, coefficients)[0].double().numpy()

        start, bounds = np.full(count, 1 / count), [_COEFFICIENT_BOUNDS] * count
        coefficients = np.zeros(len(self.logits))
        coefficients[chosen] = minimize(value_and_gradient, start, jac=True, bounds=bounds).x
        return coefficients
