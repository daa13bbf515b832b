"""Moved to `arrays`."""

from geomoe._util.arrays import packed, unpacked

__all__ = ["packed", "unpacked"]
