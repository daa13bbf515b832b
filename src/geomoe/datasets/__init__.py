"""Named graphs: the paper's benchmarks with its splits, and generated ones."""

from geomoe.datasets.named import DATASETS, load_dataset

__all__ = ["DATASETS", "load_dataset"]
