"""Hyperparameter search and benchmarks, which `geomoe tune` and `geomoe benchmark` run."""
