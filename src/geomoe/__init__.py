"""Curvature-routed mixtures of graph networks."""
