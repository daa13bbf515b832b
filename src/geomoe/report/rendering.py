"""Fills in a page's template."""

from typing import Any

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined

_EXPORT_VEGA = "window.vegaEmbed = vegaEmbed;"


def render_page(template: str, **contents: Any) -> str:
    """Users' text is escaped, and Vega is inside, so that the page works offline."""
    pages = Environment(
        loader=PackageLoader("geomoe.report", "."), autoescape=True, undefined=StrictUndefined
    )
    vega = vl_convert.javascript_bundle(_EXPORT_VEGA).replace("</script", r"<\/script")
    return pages.get_template(template).render(contents, vega=vega)
