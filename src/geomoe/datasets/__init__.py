"""Named graphs: the paper's benchmarks with its splits, and a generated one that needs no network."""

from geomoe.datasets.named import DATASETS, load_dataset

__all__ = ["DATASETS", "load_dataset"]
