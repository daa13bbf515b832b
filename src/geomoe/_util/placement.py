"""Moved to `machine`."""

from geomoe._util.machine import Placement, current_placement, placed

__all__ = ["Placement", "current_placement", "placed"]
