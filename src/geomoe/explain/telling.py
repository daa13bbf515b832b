"""Explanations as rows of text, for the terminal, a notebook and the report alike."""

from collections.abc import Sequence
from typing import Any

from geomoe.explain.findings import Account, Importance, Reason
from geomoe.tasks.base import Task

_LONGEST = 40


def importance_rows(found: Sequence[Importance], metric: str, of_sources: bool) -> list[list[str]]:
    """A header, and the columns or else the sources."""
    rows = [
        [row.name, f"{100 * row.importance:z.1f}", f"± {100 * row.spread:.1f}"]
        for row in found
        if (row.kind == "source") == of_sources
    ]
    return [
        ["Source" if of_sources else "Column", f"Points of {in_sentence(metric)}", "Spread"],
        *rows,
    ]


def in_sentence(title: str) -> str:
    return title[0].lower() + title[1:] if title[1].islower() else title


def account_heading(account: Account, task: type[Task]) -> str:
    if not task.blends:
        pair = " and ".join(account.ids)
        return f"{pair}: a link, with probability {shown_chance(account.predicted)}"
    if task.predicts_numbers:
        return f"{account.ids[0]}: {shown_number(account.predicted)}"
    return (
        f"{account.ids[0]}: {account.subject}, with probability {shown_chance(account.predicted)}"
    )


def reason_rows(reasons: Sequence[Reason], task: type[Task]) -> list[list[str]]:
    def numbers(reason: Reason) -> list[str]:
        if task.predicts_numbers:
            return [
                "+" * (reason.effect > 0) + shown_number(reason.effect, 2),
                shown_number(reason.without),
            ]
        return [f"{reason.effect:+z.2f}", shown_chance(reason.without)]

    effect = "Effect" if task.predicts_numbers else "Log odds"
    rows = [[_named(reason), reason.value, *numbers(reason)] for reason in reasons]
    return [["Input", "Value", effect, "Without it"], *rows]


def _named(reason: Reason) -> str:
    forms = {
        "neighbours' column": "neighbours' {}",
        "neighbour": "neighbour {}",
        "word": "word “{}”",
    }
    forms["source"] = "{}, in all"
    return forms.get(reason.kind, "{}").format(reason.name)


def shown_chance(share: float) -> str:
    return ">99.9%" if share > 0.9995 else "<0.1%" if share < 0.0005 else f"{share:.1%}"


def shown_number(value: float, digits: int = 5) -> str:
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:z.{digits}g}"


def shown_label(label: Any) -> str:
    return shown_number(label) if isinstance(label, float) else shortened(str(label))


def shortened(text: str, sharing: int = 1) -> str:
    """On one line, which that many texts are ``sharing``."""
    text, most = " ".join(text.split()), _LONGEST // sharing
    return text if len(text) <= most else text[: most - 1] + "…"
