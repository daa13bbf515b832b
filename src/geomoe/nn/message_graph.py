"""Another import path for names of ``geomoe.nn.adjacency``."""

from geomoe.nn.adjacency import MessageGraph, average
from geomoe.nn.features import Result

__all__ = ["MessageGraph", "Result", "average"]
