"""Moved to `errors`."""

from geomoe._util.errors import check_seed

__all__ = ["check_seed"]
