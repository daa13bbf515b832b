"""Built-in datasets: the paper's benchmark graphs with its splits, and synthetic graphs."""

from geomoe.datasets.named import DATASETS, load_dataset

__all__ = ["DATASETS", "load_dataset"]
