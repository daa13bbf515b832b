"""Another import path for names of ``geomoe.nn.models.gate``."""

from geomoe.nn.models.gate import Gate

__all__ = ["Gate"]
