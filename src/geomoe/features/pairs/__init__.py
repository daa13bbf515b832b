"""Features of node pairs for link prediction, and the candidate pairs that are worth scoring.

A pair's features come from a bounded search around its two nodes, so they suit large graphs.
"""

from geomoe.features.pairs.featurizer import COSINES, PAIR_WIDTH, PairFeaturizer
from geomoe.features.pairs.similarity import FeatureSimilarity

__all__ = ["COSINES", "PAIR_WIDTH", "FeatureSimilarity", "PairFeaturizer"]
