"""Numeric features from a node table's columns and from the graph's structure."""
