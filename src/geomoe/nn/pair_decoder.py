"""Another import path for names of ``geomoe.nn.pairs``."""

from geomoe.nn.pairs import PairDecoder

__all__ = ["PairDecoder"]
