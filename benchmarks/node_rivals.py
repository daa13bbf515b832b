"""The rivals of the default on the twelve node tasks: boosted trees, and tuned GCN, SAGE and GAT.

`nodes.py` runs them. Nothing here imports geomoe, so that a change to it cannot move its rivals.
Each finished (task, rival, split) is a line of the results, and a second run carries on from them.
"""

import json
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import lightgbm
import networkx as nx
import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer, quantile_transform
from torch import nn
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import to_torch_csr_tensor

TASKS = {
    "chameleon-filtered": "classes",
    "eu-email": "classes",
    "usa-airports": "classes",
    "cora-text": "classes",
    "chameleon-traffic": "regression",
    "counties": "regression",
    "proteins": "multilabel",
    "twitch-es": "binary",
    "actor": "classes",
    "minesweeper": "binary",
    "twitch-de": "binary",
    "github": "binary",
}
SPLITS = 3

# Luo et al. (2024) find that depth, dropout, residuals and normalisation decide the result.
GRID = [
    {"layers": 2, "width": 64, "dropout": 0.5, "residual": False},
    {"layers": 2, "width": 64, "dropout": 0.5, "residual": True},
    {"layers": 4, "width": 64, "dropout": 0.2, "residual": True},
    {"layers": 10, "width": 32, "dropout": 0.2, "residual": True},
]
MAX_EPOCHS, CHECK_EVERY, PATIENCE = 300, 5, 40
MAX_MESSAGES = 800_000  # Layers times arcs. Beyond it only two layers are tried, for time.
MAX_GAT_ARCS = 500_000  # Beyond it one run of GAT takes too long, and none is made.


@dataclass
class Task:
    kind: str
    adjacency: sparse.csr_array
    columns: np.ndarray | sparse.csr_matrix
    targets: np.ndarray  # A row for each node: one-hot, many-hot, or one number.
    parts: np.ndarray  # (nodes, splits): "train", "val", "test", or "" without a label.

    def masks(self, split: int) -> list[np.ndarray]:
        return [self.parts[:, split] == part for part in ("train", "val", "test")]

    def score(self, predicted: np.ndarray, mask: np.ndarray) -> float:
        """In percent. ``predicted`` has the shape of ``targets``."""
        truth, predicted = self.targets[mask], predicted[mask]
        if self.kind == "classes":
            return 100 * float(np.mean(truth.argmax(1) == predicted.argmax(1)))
        if self.kind == "binary":
            return 100 * float(roc_auc_score(truth[:, 1], predicted[:, 1]))
        measure = r2_score if self.kind == "regression" else roc_auc_score
        return 100 * float(measure(truth.ravel(), predicted.ravel()))

    @cached_property
    def features(self) -> np.ndarray:
        """What every rival is given: the columns, and four numbers on the node's place."""
        columns = self.columns
        if columns.shape[1] > 64:
            columns = TruncatedSVD(48, random_state=0).fit_transform(sparse.csr_matrix(columns))
        graph = nx.from_scipy_sparse_array(self.adjacency)
        measures = dict(graph.degree), nx.pagerank(graph), nx.core_number(graph)
        structure = [[measure[node] for node in graph] for measure in measures]
        return np.column_stack([columns, *structure, clustering(self.adjacency)]).astype("f4")


def clustering(adjacency: sparse.csr_array) -> np.ndarray:
    # In blocks of rows, because the whole square of a graph with hubs does not fit in memory.
    blocks = (adjacency[start : start + 1024] for start in range(0, adjacency.shape[0], 1024))
    closed = np.concatenate([((block @ adjacency) * block).sum(1) for block in blocks])
    degree = adjacency.sum(1)
    return closed / np.maximum(degree * (degree - 1), 1)


def encode_columns(table: pd.DataFrame) -> np.ndarray | sparse.csr_matrix:
    if "abstract" in table:
        return TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(table.abstract.fillna(""))
    if "words" in table:
        return TfidfVectorizer(analyzer=json.loads, min_df=2).fit_transform(table.words)
    return table.to_numpy("f4")


def encode_targets(labels: pd.Series, kind: str) -> np.ndarray:
    if kind == "regression":
        return labels.to_numpy("f4")[:, None]
    if kind == "multilabel":
        return MultiLabelBinarizer().fit_transform(labels.map(json.loads)).astype("f4")
    return pd.get_dummies(labels).to_numpy("f4")


def load_task(folder: Path) -> Task:
    # Only the counties have thousands separators, and lists have commas too, but within brackets.
    nodes = pd.read_csv(folder / "nodes.csv.gz", index_col="id", thousands=",")
    edges = pd.read_csv(folder / "edges.csv.gz")
    ends = np.stack([nodes.index.get_indexer(edges[end]) for end in ("source", "target")])
    ends = ends[:, (ends[0] != ends[1]) & (ends >= 0).all(0)]
    listed = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(nodes),) * 2)
    adjacency = ((listed + listed.T) > 0).astype("f4")
    kind, labels = TASKS[folder.name], nodes.pop("label")
    parts = pd.read_csv(folder / "splits.csv.gz", index_col="id").fillna("").to_numpy(str)
    parts[labels.isna().to_numpy()] = ""
    return Task(kind, adjacency, encode_columns(nodes), encode_targets(labels, kind), parts)


def tree_features(task: Task, train: np.ndarray) -> np.ndarray:
    own, adjacency = task.features, task.adjacency
    degree = adjacency.sum(1)[:, None]
    mean = adjacency @ own / np.maximum(degree, 1)
    blocks = [own, mean, adjacency @ mean / np.maximum(degree, 1)]
    linked = degree[:, 0] > 0
    for extreme in (np.maximum, np.minimum):
        blocks.append(np.zeros_like(own))
        blocks[-1][linked] = extreme.reduceat(own[adjacency.indices], adjacency.indptr[:-1][linked])
    known = np.column_stack([task.targets, np.ones(len(own))]) * train[:, None]
    near = adjacency @ known
    far = adjacency @ near - degree * known  # One walk returns through each neighbour.
    for totals in (near, far):
        count = totals[:, -1:]
        blocks += [np.where(count > 0, totals[:, :-1] / np.maximum(count, 1), np.nan), totals]
    return np.hstack(blocks).astype("f4")


def run_trees(task: Task, split: int) -> np.ndarray:
    train, val, _ = task.masks(split)
    x = tree_features(task, train)
    settings = {"learning_rate": 0.05, "num_leaves": 15, "feature_fraction": 0.4}
    settings |= {"bagging_fraction": 0.8, "bagging_freq": 1, "num_threads": 1, "verbose": -1}

    def fit(y: np.ndarray, **objective: object) -> np.ndarray:
        learn = lightgbm.Dataset(x[train], y[train])
        booster = lightgbm.train(
            settings | objective | {"seed": split},
            learn,
            600,
            valid_sets=[learn.create_valid(x[val], y[val])],
            callbacks=[lightgbm.early_stopping(40, verbose=False)],
        )
        return booster.predict(x, num_threads=1)

    if task.kind == "classes":
        return fit(task.targets.argmax(1), objective="multiclass", num_class=task.targets.shape[1])
    if task.kind == "binary":
        chance = fit(task.targets[:, 1], objective="binary")
        return np.column_stack([1 - chance, chance])
    objective = "regression" if task.kind == "regression" else "binary"
    return np.column_stack([fit(y, objective=objective) for y in task.targets.T])


class SymmetricProduct(torch.autograd.Function):
    """PyTorch would transpose the sparse matrix in every backward pass, though it is symmetric."""

    @staticmethod
    def forward(ctx, matrix: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        ctx.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(ctx, grad: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, ctx.matrix @ grad


class GCN(GCNConv):
    def message_and_aggregate(self, adj_t: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return SymmetricProduct.apply(adj_t, x)


class SAGE(SAGEConv):
    def message_and_aggregate(self, adj_t: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        degree = adj_t.crow_indices().diff().clamp_min(1)
        return SymmetricProduct.apply(adj_t, x[0]) / degree[:, None]


CONVS = {"gcn": GCN, "sage": SAGE, "gat": GATConv}


class Classic(nn.Module):
    """As in Luo et al. (2024): convolution, linear residual, normalisation, ReLU, dropout."""

    def __init__(self, conv, inputs, outputs, layers, width, dropout, residual) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
        options = {"cached": True} if conv is GCN else {}
        self.convs = nn.ModuleList(conv(width, width, **options) for _ in range(layers))
        self.skips = nn.ModuleList(nn.Linear(width, width) for _ in range(layers) if residual)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))
        self.dropout = dropout

    def drop(self, x: torch.Tensor) -> torch.Tensor:
        # PyTorch's own dropout draws its mask several times more slowly on a CPU.
        if not self.training:
            return x
        return x * torch.rand_like(x).ge_(self.dropout).div_(1 - self.dropout)

    def forward(self, x: torch.Tensor, graph: torch.Tensor) -> torch.Tensor:
        x = total = self.drop(self.first(x))
        for depth, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            mixed = conv(x, graph) + (self.skips[depth](x) if self.skips else 0)
            x = self.drop(norm(mixed).relu())
            total = total + x if self.skips else x  # Their jumping knowledge, by summing.
        return self.last(total)


def run_gnn(task: Task, split: int, rival: str, config: dict) -> np.ndarray:
    torch.manual_seed(split)
    train, val, _ = task.masks(split)
    x, given = task.features, task.columns.shape[1]
    x = np.where(np.isnan(x), np.nanmedian(x, axis=0), x)
    # Skewed numbers are ranked. SVD components keep their relative sizes, which carry meaning.
    reduced = 48 if given > 64 else 0
    ranked = quantile_transform(
        x[:, reduced:], n_quantiles=256, output_distribution="normal", random_state=0
    )
    x[:, reduced:] = (ranked - ranked.mean(0)) / (ranked.std(0) + 1e-6)
    if reduced:
        x[:, :reduced] = (x[:, :reduced] - x[:, :reduced].mean(0)) / x[:, :reduced].std(0).mean()
    x, y = torch.from_numpy(x), torch.from_numpy(task.targets)
    graph = torch.from_numpy(np.stack(task.adjacency.nonzero())).long()
    if rival != "gat":  # A sparse product is several times faster than a message for each edge.
        graph = to_torch_csr_tensor(graph, size=len(x))

    centre, spread = y[train].mean(), y[train].std()
    loss, decode = nn.functional.cross_entropy, lambda out: out.softmax(1)
    if task.kind == "regression":
        y = (y - centre) / spread
        loss, decode = nn.functional.mse_loss, lambda out: out * spread + centre
    elif task.kind == "multilabel":
        loss, decode = nn.functional.binary_cross_entropy_with_logits, torch.sigmoid

    model = Classic(CONVS[rival], x.size(1), y.size(1), **config)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    best, best_epoch, kept = -np.inf, 0, None
    for epoch in range(1, MAX_EPOCHS + 1):
        optimiser.zero_grad()
        loss(model.train()(x, graph)[train], y[train]).backward()
        optimiser.step()
        if epoch % CHECK_EVERY:
            continue
        with torch.no_grad():
            predicted = decode(model.eval()(x, graph)).numpy()
        if (score := task.score(predicted, val)) > best:
            best, best_epoch, kept = score, epoch, predicted
        elif epoch - best_epoch >= PATIENCE:
            break
    return kept


def grid(task: Task, rival: str) -> list[dict]:
    deepest = max(2, MAX_MESSAGES // task.adjacency.nnz)
    # GAT has no sparse product to use, and costs several times as much for each channel.
    narrower = {"width": 32} if rival == "gat" else {}
    return [config | narrower for config in GRID if config["layers"] <= deepest]


def measure(task: Task, rival: str, split: int, chosen: dict | None) -> dict:
    """Searches the grid unless a configuration is ``chosen``. The seconds include the search."""
    _, val, test = task.masks(split)
    started = time.process_time()
    if rival == "trees":
        predicted = run_trees(task, split)
    else:
        configs = [chosen] if chosen else grid(task, rival)
        tried = [(run_gnn(task, split, rival, config), config) for config in configs]
        predicted, chosen = max(tried, key=lambda pair: task.score(pair[0], val))
    return {
        "val": round(task.score(predicted, val), 2),
        "test": round(task.score(predicted, test), 2),
        "cpu_seconds": round(time.process_time() - started, 1),
        "config": chosen,
    }


def run_rivals(data: Path, results: Path, tasks: list[str], commit: str | None) -> None:
    torch.set_num_threads(1)
    results.touch()
    rows = map(json.loads, results.read_text().splitlines())
    done = {(row["task"], row["rival"], row["split"]): row for row in rows}
    for name in tasks:
        wanted = [(name, rival, split) for rival in ("trees", *CONVS) for split in range(SPLITS)]
        if not (missing := [key for key in wanted if key not in done]):
            continue
        task, started = load_task(data / name), time.process_time()
        _ = task.features  # Made once for all rivals, so timed apart from them.
        shared = {"feature_seconds": round(time.process_time() - started, 1)}
        for key in missing:
            _, rival, split = key
            if rival == "gat" and task.adjacency.nnz > MAX_GAT_ARCS:
                continue
            chosen = done[name, rival, 0]["config"] if split else None
            row = {"task": name, "rival": rival, "split": split}
            done[key] = row | measure(task, rival, split, chosen) | shared | {"commit": commit}
            with results.open("a") as file:
                print(json.dumps(done[key]), file=file)
