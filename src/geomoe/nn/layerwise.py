"""Another import path for names of ``geomoe.nn.models.layerwise``."""

from geomoe.nn.models.layerwise import Block, LayerwiseGeoMoE

__all__ = ["Block", "LayerwiseGeoMoE"]
