"""Another import path for names of ``geomoe.nn.models.base``."""

from geomoe.nn.models.base import RoutedNetwork

__all__ = ["RoutedNetwork"]
