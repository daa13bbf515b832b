"""A small labelled graph, as tables and as a PyG `Data`, and a short way to a `Trainer`."""

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.utils import from_networkx

from geomoe.config.models import MODELS
from geomoe.config.recipes import resolve_settings
from geomoe.tasks.inspection import dataset_profile
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.runtime import Runtime

QUICK = {"max_epochs": 30, "validation_interval": 1}


def villages():
    return nx.planted_partition_graph(3, 30, 0.2, 0.01, seed=0)


def tables():
    graph, rng = villages(), np.random.default_rng(0)
    ids = np.array(["007", "7", "NA", "=1+1", "-3", *(f"n{n}" for n in range(5, 90))], object)
    village = np.arange(90) // 30
    nodes = pd.DataFrame(
        {
            "id": ids,
            "size": np.where(
                np.arange(90) % 11 == 3, np.nan, (village + rng.normal(size=90)).round(2)
            ),
            "colour": rng.choice(["red", "green", "blue"], 90),
            "active": rng.random(90) < 0.5,
            "kind": np.where(
                np.arange(90) % 6 == 5, None, np.array(["farm", "mill", "port"])[village]
            ),
        }
    )
    return pd.DataFrame(ids[np.array(graph.edges)], columns=["source", "target"]), nodes


def write_tables(folder):
    paths = folder / "edges.csv", folder / "nodes.csv"
    for frame, path in zip(tables(), paths, strict=True):
        frame.to_csv(path, index=False)
    return paths


def data(separation=1.5):
    """Return the graph with features, whose class means are `separation` along one axis each."""
    generator = torch.Generator().manual_seed(0)
    graph = from_networkx(nx.Graph(nx.to_numpy_array(villages())))
    del graph.weight
    graph.y = torch.arange(90) // 30
    graph.x = torch.randn(90, 8, generator=generator) + separation * torch.eye(8)[graph.y]
    return graph


def brief_stages(model, epochs=2):
    """Return the settings that shorten the model's pre-training, if it has any."""
    return {"pretrain_epochs": epochs} if "pretrain_epochs" in MODELS[model].setting_names else {}


def first_preset(task, prepared, recipe="auto", **overrides):
    """Return the settings of the first network that the recipe would train."""
    return resolve_settings(recipe, overrides, dataset_profile(task, prepared))[0]


def start_trainer(task, prepared, settings, device="cpu", experts=None):
    """Return the trainer of one new network, given the two results of `load_task`."""
    runtime = Runtime.choose(device)
    return EnsembleTrainer(task, prepared, [settings], 0, runtime, experts).start(settings)
