"""What a run keeps of its diagnosis, so that its report needs no data."""

import math
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import t as student

_Z = 1.96


class Estimate(BaseModel):
    """With its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_mean(cls, values: NDArray[Any], cases: float = math.inf) -> Self:
        """A few ``cases`` can all agree by chance, so it is no narrower than the rule of three."""
        mean, count = float(values.mean()), len(values)
        # One example tells nothing. These are shares and R², for which 1 is as wide as matters.
        reach = student.ppf(0.975, count - 1) * values.std(ddof=1) / count**0.5 if count > 1 else 1
        reach = max(reach, 3 / cases)
        return cls(value=mean, low=mean - reach, high=mean + reach)

    @classmethod
    def of_share(cls, values: NDArray[Any], cases: int) -> Self:
        """Wilson's interval, for as many coin tosses as would vary as much."""
        share, count = float(values.mean().clip(0, 1)), float(cases)
        if (variance := values.var()) > 1e-12:
            count = min(len(values) * max(share * (1 - share), 1e-12) / variance, cases**2)
        reach = _Z * (count * share * (1 - share) + _Z**2 / 4) ** 0.5
        low, high = ((count * share + _Z**2 / 2 + own) / (count + _Z**2) for own in (-reach, reach))
        return cls(value=share, low=max(low, 0), high=min(high, 1))


class Comparison(BaseModel):
    """A rival's ``score``, and the model's ``gain`` over it on the same examples."""

    name: str
    score: float
    gain: Estimate


class Verdict(BaseModel):
    """On ``count`` examples of one ``part``. Without features there is no ``no_edges``."""

    metric: str
    part: str
    count: int
    score: Estimate
    baseline: Comparison
    no_edges: Comparison | None


class Importance(BaseModel):
    """How far the score falls, and half the width of that fall's 95% interval."""

    kind: str
    name: str
    importance: float
    spread: float


class Reason(BaseModel):
    """``without`` is the probability or the number that is predicted without it."""

    kind: str
    name: str
    value: str
    effect: float
    without: float


class Account(BaseModel):
    """Of the prediction for one node or pair: a class or label and its probability, or a number."""

    ids: list[str]
    subject: Any = None
    predicted: float
    reasons: list[Reason]
    remark: str = ""


class Curve(BaseModel):
    name: str
    x: list[float]
    y: list[float]
    counts: list[int] = []


class Diagnosis(BaseModel):
    """``doubtful``, ``suggested`` and ``likeliest`` are tables of text, led by their headers."""

    verdict: Verdict
    importance: list[Importance]
    accounts: list[Account]
    unrouted: Comparison | None
    unused_settings: list[str]
    precision_recall: list[Curve] = []
    calibration: Curve | None = None
    doubtful: list[list[str]] = []
    suggested: list[list[str]] = []
    likeliest: list[list[str]] = []
