"""Tuning, and benchmarks over models, datasets and seeds. The command line is the interface."""
