"""Shows a fitted estimator as an HTML summary in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import Any

TableRows = Sequence[Sequence[str]]
"""The cells of a table, whose first row is the header."""


class NotebookSummaryMixin:
    """A mixin that shows `_summary()` in a notebook once the estimator is fitted.

    It must come before scikit-learn's `BaseEstimator` among the bases. An unfitted estimator keeps
    scikit-learn's diagram.
    """

    def _summary(self) -> list[str | TableRows]:
        """Return a heading followed by paragraphs and tables, or an empty list if not fitted."""
        raise NotImplementedError

    def _repr_html_inner(self) -> str:
        """Return the HTML. scikit-learn's `_repr_html_` calls this."""
        if not (parts := self._summary()):
            return str(super()._repr_html_inner())  # type: ignore[misc]
        heading, *blocks = parts
        body = "".join(
            f"<p>{_escaped(block)}</p>" if isinstance(block, str) else _html_table(block)
            for block in blocks
        )
        # The classes stop a notebook from typesetting what lies between two dollar signs.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<h4>{_escaped(heading)}</h4>{body}</div>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """Return the representations from which a notebook chooses."""
        if not hasattr(self, "_repr_html_"):  # scikit-learn removes it under display="text".
            return {"text/plain": repr(self)}
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}


def _escaped(value: object) -> str:
    return escape(str(value))


def _html_table(rows: TableRows) -> str:
    def html_row(cells: Sequence[str], tag: str) -> str:
        tags = (f'<{tag} style="text-align:left">{_escaped(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(tags)}</tr>"

    header, *body = rows
    return f"<table>{html_row(header, 'th')}{''.join(html_row(row, 'td') for row in body)}</table>"
