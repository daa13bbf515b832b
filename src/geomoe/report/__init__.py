"""One HTML page, usable offline, that shows how a run did and why."""

from geomoe.errors import InputError

try:
    from geomoe.report.page import write_report
except ModuleNotFoundError as error:
    if error.name not in ("altair", "jinja2", "vl_convert"):
        raise
    raise InputError(
        'Reports need the extra named "report". In the checkout, run: pip install ".[report]"'
    ) from None

__all__ = ["write_report"]
