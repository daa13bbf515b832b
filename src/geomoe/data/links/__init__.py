"""Splitting edges and drawing negative pairs for link prediction."""
