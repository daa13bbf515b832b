"""Holds the former location of `with_flags`, until its last user imports it from `geomoe.cli`."""

from geomoe.cli import with_flags

__all__ = ["with_flags"]
