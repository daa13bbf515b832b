"""Formats findings as text and as rows of text, for the terminal, notebooks and the report."""

from collections.abc import Sequence
from typing import Any

from geomoe.explain.findings import Estimate, Explanation, Importance
from geomoe.tasks.metrics import METRIC_TITLES, Scores

Rows = list[list[str]]  # A table whose first row is its header.

_MAX_CELL_LENGTH = 40
_STOP_NOTES = {"hopeless": "stopped at ", "time": "out of time at ", "callback": "stopped at "}
_REASON_NAMES = {
    "column": "{}",
    "neighbours' column": "neighbours' {}",
    "word": "word “{}”",
    "neighbour": "neighbour {}",
    "source": "{}, in all",
    "node": "node {}",
    "edge": "edge {}",
}


def candidate_rows(scores: Scores, metric: str) -> Rows:
    """Return a table of the candidates, with their validation `metric` and their shares."""
    rows = [
        ["Preset", f"Validation {metric_in_sentence(metric)}", "Epochs", "Share of the ensemble"]
    ]
    for row in scores.get("candidates", []):
        epochs = _STOP_NOTES.get(row.get("stopped_by"), "") + str(row["epochs"])
        rows.append(
            [row["preset"] or "-", f"{row['val_score']:z.1%}", epochs, f"{row['share']:.0%}"]
        )
    return rows


def ensemble_sentences(scores: Scores) -> list[str]:
    """Return sentences that compare the ensemble with its best candidate, if there were several."""
    if not (ensemble := scores.get("ensemble")):
        return []
    return [
        f"On the validation data that chose its weights, the ensemble's "
        f"{metric_in_sentence(ensemble['metric'])} is {ensemble['in_sample_score']:z.1%}, and that "
        f"of {ensemble['best_candidate']} alone, once calibrated, is "
        f"{ensemble['best_candidate_score']:z.1%}.",
        "Its validation scores are estimated out of fold, so they may be lower.",
    ]


def importance_tables(importances: Sequence[Importance], metric: str) -> tuple[Rows, Rows]:
    """Return a table of the columns' importance, and one of the broad sources' importance."""
    header = [f"Points of {metric_in_sentence(metric)}", "Spread"]
    columns, sources = [["Column", *header]], [["Source", *header]]
    for row in importances:
        cells = [row.name, f"{100 * row.importance:z.1f}", f"± {100 * row.spread:.1f}"]
        (sources if row.kind == "source" else columns).append(cells)
    return columns, sources


def explanation_heading(explanation: Explanation) -> str:
    """Return the prediction that is explained, such as `n7: fraud, with probability 91.0%`."""
    sample = " and ".join(explanation.ids)
    if explanation.is_number:
        return f"{sample}: {format_number(explanation.predicted)}"
    outcome = "a link" if explanation.class_name is None else explanation.class_name
    return f"{sample}: {outcome}, with probability {format_probability(explanation.predicted)}"


def reason_rows(explanation: Explanation) -> Rows:
    """Return a table with a row for each of an explanation's reasons."""
    rows = [["Input", "Value", "Effect" if explanation.is_number else "Log odds", "Without it"]]
    for reason in explanation.reasons:
        if explanation.is_number:
            effect = "+" * (reason.effect > 0) + format_number(reason.effect, 2)
            without = format_number(reason.without)
        else:
            effect, without = f"{reason.effect:+z.2f}", format_probability(reason.without)
        rows.append([_REASON_NAMES[reason.kind].format(reason.name), reason.value, effect, without])
    return rows


def metric_in_sentence(metric: str) -> str:
    """Return a metric's title as it is written inside a sentence: "accuracy", but "ROC AUC"."""
    title = METRIC_TITLES[metric]
    return title[0].lower() + title[1:] if title[1].islower() else title


def format_gain(gain: Estimate) -> str:
    """Return a difference of two scores, such as `4.2 points (95% interval 1.0 to 7.4)`."""
    value, low, high = (f"{100 * share:z.1f}" for share in (gain.value, gain.low, gain.high))
    return f"{value} points (95% interval {low} to {high})"


def format_probability(probability: float) -> str:
    """Return a probability as a percentage that is never rounded to 0% or to 100%."""
    if probability > 0.9995:
        return ">99.9%"
    return "<0.1%" if probability < 0.0005 else f"{probability:.1%}"


def format_number(value: float, digits: int = 5) -> str:
    """Return a number with that many significant digits, or a longer one without an exponent."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:z.{digits}g}"


def format_label(label: Any) -> str:
    """Return a class, a list of labels or a number as text that fits a table cell."""
    return format_number(label) if isinstance(label, float) else shorten(str(label))


def shorten(text: str, texts_per_cell: int = 1) -> str:
    """Return text on one line, cut so that `texts_per_cell` such texts fit one table cell."""
    text, limit = " ".join(text.split()), _MAX_CELL_LENGTH // texts_per_cell
    return text if len(text) <= limit else text[: limit - 1] + "…"
