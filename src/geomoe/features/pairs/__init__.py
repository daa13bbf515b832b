"""Pairs of nodes as numbers, and the pairs that are worth looking at. All of it is local."""

from geomoe.features.pairs.likeness import Likeness
from geomoe.features.pairs.survey import COSINES, PAIR_WIDTH, Survey

__all__ = ["COSINES", "PAIR_WIDTH", "Likeness", "Survey"]
