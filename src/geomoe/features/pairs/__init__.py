"""Pairs of nodes as numbers, and the pairs that are worth looking at. All of it is local."""

from geomoe.features.pairs.featurizer import COSINES, PAIR_WIDTH, PairFeaturizer
from geomoe.features.pairs.similarity import FeatureSimilarity

__all__ = ["COSINES", "PAIR_WIDTH", "FeatureSimilarity", "PairFeaturizer"]
