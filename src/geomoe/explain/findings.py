"""The results of explaining a model. A run saves them, so that its report needs no data."""

import math
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import t as student_t

_Z_95 = 1.96


class Estimate(BaseModel):
    """A value, with the two ends of its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_mean(cls, values: NDArray[Any], effective_size: float = math.inf) -> Self:
        """Return the mean of `values`, with Student's t interval.

        A few samples can all agree by chance. So by the rule of three, the interval reaches at
        least `3 / effective_size` to each side.
        """
        mean, count = float(values.mean()), len(values)
        half_width = 1.0  # One sample says nothing, and 1 covers the useful range of any score.
        if count > 1:
            half_width = student_t.ppf(0.975, count - 1) * values.std(ddof=1) / count**0.5
        half_width = max(half_width, 3 / effective_size)
        return cls(value=mean, low=mean - half_width, high=mean + half_width)

    @classmethod
    def from_proportion(cls, values: NDArray[Any], effective_size: int) -> Self:
        """Return the mean of `values`, a score between 0 and 1, with Wilson's interval.

        The values need not be 0 or 1. The interval is that of the number of Bernoulli trials whose
        mean would have the same variance.
        """
        share, trials = float(values.mean().clip(0, 1)), float(effective_size)
        if (variance := values.var()) > 1e-12:
            bernoulli_variance = max(share * (1 - share), 1e-12)
            trials = min(len(values) * bernoulli_variance / variance, effective_size**2)
        centre = trials * share + _Z_95**2 / 2
        half_width = _Z_95 * (trials * share * (1 - share) + _Z_95**2 / 4) ** 0.5
        low, high = ((centre + side * half_width) / (trials + _Z_95**2) for side in (-1, 1))
        return cls(value=share, low=max(low, 0), high=min(high, 1))


class Comparison(BaseModel):
    """Another method's `score`, and the model's `gain` over it on the same samples."""

    name: str
    score: float
    gain: Estimate


class CovariateShift(BaseModel):
    """The evidence that the unlabelled nodes look unlike those that the model was scored on.

    Attributes:
        count: The number of unlabelled nodes.
        roc_auc: How well a classifier tells the two groups apart.
        inputs: What tells them apart best, such as a column or the degree.
    """

    count: int
    roc_auc: float
    inputs: list[str]


class Verdict(BaseModel):
    """The evidence on whether a model is any good.

    Attributes:
        metric: The name of the score.
        part: "test", or "validation" if the split has no test samples.
        count: The number of samples in that part.
        score: The model's score on those samples.
        baseline: The comparison with a method that involves no learning.
        no_edges: The comparison with a model of the features alone, if there are features.
        shift: How the unlabelled nodes differ from the samples, if they clearly do.
        date_column: A column of dates that was not named as the time, so that rows may have seen
            their future.
    """

    metric: str
    part: str
    count: int
    score: Estimate
    baseline: Comparison
    no_edges: Comparison | None
    shift: CovariateShift | None = None
    date_column: str | None = None


class Importance(BaseModel):
    """The permutation importance of one input.

    Attributes:
        kind: "column"; "rest", for the columns that were not measured singly; or "source", for a
            broad source of evidence such as the structure.
        name: The name of the input.
        importance: How far the score falls when the input is shuffled.
        spread: Half the width of that fall's 95% interval.
    """

    kind: str
    name: str
    importance: float
    spread: float


class Reason(BaseModel):
    """The effect of one input on one prediction.

    Attributes:
        kind: "column", "neighbours' column", "word", "neighbour", "source", "node" or "edge".
        name: The name of the column or source, the word, or the neighbour's id.
        value: A description of the input's value.
        effect: What the input adds to the log odds, or to the predicted number.
        without: The probability or the number that is predicted without the input.
    """

    kind: str
    name: str
    value: str
    effect: float
    without: float


class Drawing(BaseModel):
    """A whole graph that is explained, with the effect of each of its nodes and edges."""

    ids: list[str]
    labels: list[str]
    pairs: list[tuple[int, int]]
    node_effects: list[float]
    edge_effects: list[float]


class Explanation(BaseModel):
    """One prediction, and the inputs that moved it most.

    Attributes:
        ids: The id of the node, or the ids of the pair, as text.
        class_name: The class or label that is explained, or `None` for a number or a link.
        predicted: The probability of that class or link, or the predicted number.
        reasons: The strongest inputs of each kind.
        remark: Why a diagnosis chose this prediction as an example.
        drawing: The graph, if the prediction is for a whole one that is small enough to draw.
    """

    ids: list[str]
    class_name: Any = None
    predicted: float
    reasons: list[Reason]
    remark: str = ""
    drawing: Drawing | None = None

    @property
    def is_number(self) -> bool:
        """Whether `predicted` is a number in the label's units, and not a probability."""
        return self.class_name is None and len(self.ids) == 1


class Curve(BaseModel):
    """The points of a plotted curve. For calibration, `counts` has the samples in each bin."""

    name: str
    x: list[float]
    y: list[float]
    counts: list[int] = []


class Diagnosis(BaseModel):
    """All that is found out about a model after training. Tables are rows of text, header first.

    Attributes:
        verdict: The model's score beside those of the baselines.
        importance: The permutation importance of its inputs.
        explanations: The explanations of a few example predictions.
        without_routing: The comparison with the same model when one expert serves every node.
        unused_settings: The names of the settings that had no effect.
        precision_recall: A precision-recall curve for each of a few classes, or for links.
        calibration: The predicted probabilities against how often they came true.
        suspicious: A table of the labels or links that the model disputes most.
        sample_suggestions: A table of the links that are suggested for a few random nodes.
        likeliest_links: A table of the likeliest links that the data lacks.
    """

    verdict: Verdict
    importance: list[Importance]
    explanations: list[Explanation]
    without_routing: Comparison | None
    unused_settings: list[str]
    precision_recall: list[Curve] = []
    calibration: Curve | None = None
    suspicious: list[list[str]] = []
    sample_suggestions: list[list[str]] = []
    likeliest_links: list[list[str]] = []
