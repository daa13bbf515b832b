"""How a fitted estimator shows itself in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import Any

Rows = Sequence[Sequence[str]]


class Summarised:
    """Comes before scikit-learn's base class, whose diagram an unfitted estimator keeps."""

    def _summary(self) -> list[str | Rows]:
        """A heading, and then paragraphs and tables. Nothing, if it is not fitted."""
        raise NotImplementedError

    def _repr_html_inner(self) -> str:
        if not (parts := self._summary()):
            return str(super()._repr_html_inner())  # type: ignore[misc]
        heading, *rest = parts
        shown = (f"<p>{_text(own)}</p>" if isinstance(own, str) else _table(own) for own in rest)
        # The classes stop a notebook from typesetting what lies between two dollar signs.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<h4>{_text(heading)}</h4>{''.join(shown)}</div>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "_repr_html_"):  # As scikit-learn's display="text" asks.
            return {"text/plain": repr(self)}
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}


def _text(text: object) -> str:
    return escape(str(text))


def _table(rows: Rows) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "".join(f'<{tag} style="text-align:left">{_text(cell)}</{tag}>' for cell in cells)

    lines = [line(rows[0], "th"), *(line(row, "td") for row in rows[1:])]
    return "<table>" + "".join(f"<tr>{own}</tr>" for own in lines) + "</table>"
