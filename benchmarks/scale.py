"""Large graphs and several ranks: time, peak memory and accuracy.

    python benchmarks/scale.py --tables FOLDER [SECTION]...

FOLDER holds arxiv-edges.parquet and arxiv-nodes.parquet.
"""

import argparse
import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from common import clocked, in_fresh_process, memory_mb, run_sections

FEATURES, CLASSES, EDGES_PER_NODE, LARGEST_DEGREE = 64, 8, 10, 2000
ONE_NETWORK = {"max_epochs": 1, "preset": "large", "batch_size": 1024}
TWO_RANKS = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
# The default GCN is made for Cora. This one is wider, and never stops early.
STRONG_GCN = {
    **{"model": "gcn", "hidden_channels": 64, "dropout": 0.1, "input_dropout": 0},
    **{"weight_decay": 0, "patience": 30},
}
GCNS = {"gcn": STRONG_GCN, "deeper_gcn": STRONG_GCN | {"num_layers": 3}}


@contextmanager
def scratch():
    """A folder that is also the cache, so that curvature is measured anew."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, GEOMOE_CACHE=folder):
        yield Path(folder)


def geomoe(*arguments, launcher=(), **settings):
    """Runs a command. Returns its output, its seconds and its largest process's peak memory."""
    changes = [f"--set={key}={value}" for key, value in settings.items()]
    command = [sys.executable, *launcher, "-m", "geomoe", *map(str, arguments), *changes]
    # Linux counts a parent's peak as its child's, so the parent must have done no work.
    return in_fresh_process(_run_measured, command)


def _run_measured(command):
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return printed, {"seconds": time.perf_counter() - start, "mb": usage.ru_maxrss / 1024}


def arxiv_files(tables):
    return tables / "arxiv-edges.parquet", "--nodes", tables / "arxiv-nodes.parquet"


def train_on_arxiv(tables, run, **settings):
    task = "--label", "subject", "--out", run, "--json"
    printed, training = geomoe("train", *arxiv_files(tables), *task, **settings)
    scores = json.loads(printed)
    return {
        "train_mb": training["mb"],
        "epochs": scores["epochs"],
        "val_accuracy": scores["val"]["accuracy"],
        "test_accuracy": scores["test"]["accuracy"],
    }


def arxiv(options):
    with scratch() as folder:
        figures, out = train_on_arxiv(options.tables, folder / "run"), folder / "out.parquet"
        _, predicting = geomoe(
            "predict", folder / "run", *arxiv_files(options.tables), "--out", out
        )
    return figures | {"predict_mb": predicting["mb"]}


def arxiv_gcns(options):
    with scratch() as folder:
        return {
            m: train_on_arxiv(options.tables, folder / m, **settings)
            for m, settings in GCNS.items()
        }


def write_skewed_graph(nodes, folder):
    """Chung and Lu's graph, with expected degrees that fall as k^-3 up to a fixed largest one.

    Both sizes so have the same degrees. Edges are scattered, which is the worst case for caches.
    """
    rng, edges = np.random.default_rng(0), EDGES_PER_NODE * nodes
    expected = np.minimum(EDGES_PER_NODE / np.sqrt(1 - rng.random(nodes)), LARGEST_DEGREE)
    ends = rng.choice(nodes, (int(1.01 * edges), 2), p=expected / expected.sum())
    keys = np.sort(np.sort(ends[ends[:, 0] != ends[:, 1]]) @ [nodes, 1])
    pairs = np.stack(np.divmod(rng.permutation(keys[np.diff(keys, prepend=-1) > 0])[:edges], nodes))
    labels, x = rng.integers(CLASSES, size=nodes), rng.standard_normal((nodes, FEATURES), "float32")
    x[np.arange(nodes), labels] += 2
    np.save(folder / "x.npy", x)
    pq.write_table(pa.table({"source": pairs[0], "target": pairs[1]}), folder / "edges.parquet")
    pq.write_table(pa.table({"id": np.arange(nodes), "label": labels}), folder / "nodes.parquet")
    facts = {"edges": pairs.shape[1], "largest_degree": int(np.bincount(pairs.ravel()).max())}
    (folder / "facts.json").write_text(json.dumps(facts))


def skewed_graph(options, nodes):
    """Its folder, and what is known of it."""
    folder = options.graphs / str(nodes)
    if not (folder / "facts.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        in_fresh_process(write_skewed_graph, nodes, folder)
    return folder, json.loads((folder / "facts.json").read_text())


def files_in(folder):
    return (
        folder / "edges.parquet",
        "--nodes",
        folder / "nodes.parquet",
        "--features",
        folder / "x.npy",
    )


def one_epoch(folder):
    import torch
    from torch_geometric.data import Data
    from torch_geometric.utils import to_undirected

    from geomoe import NodeClassifier
    from geomoe.curvature.cache import curvature_profile
    from geomoe.datasets import load_dataset
    from geomoe.graph import as_graph

    model = NodeClassifier(settings=ONE_NETWORK)
    model.fit(load_dataset("demo"))  # Loads the kernels.
    pairs = torch.from_numpy(np.array(pq.read_table(folder / "edges.parquet").columns))
    labels = torch.from_numpy(np.array(pq.read_table(folder / "nodes.parquet")["label"]))
    x = np.load(folder / "x.npy", mmap_mode="r")
    data = Data(x, to_undirected(pairs), y=labels, num_nodes=len(labels))
    del pairs
    stages = {
        "curvature": lambda: curvature_profile(as_graph(data), 0.5, "exact"),
        "epoch_and_scores": lambda: model.fit(data),
        "prediction": lambda: model.predict(data),
    }
    seconds = {}
    for name, work in stages.items():
        start = time.perf_counter()
        work()
        seconds[name] = time.perf_counter() - start
    return seconds | {"work": sum(seconds.values()), "mb": memory_mb()}


def million(options):
    """The two sizes take turns, since the machine's speed drifts. Each figure is a median."""
    sizes, folders, figures, rounds = (100_000, 1_000_000), {}, {}, []
    for nodes in sizes:
        folders[nodes], figures[nodes] = skewed_graph(options, nodes)
    for _ in range(options.rounds):
        with scratch():
            rounds.append({n: in_fresh_process(one_epoch, folders[n]) for n in sizes})
    for nodes in sizes:
        runs = [both[nodes] for both in rounds]
        figures[nodes] |= {key: median(run[key] for run in runs) for key in runs[0]}
    ratios = [both[sizes[1]]["work"] / both[sizes[0]]["work"] for both in rounds]
    return figures | {"ratio_of_each_round": ratios}


def command_by_stage(*arguments):
    from geomoe import cli
    from geomoe.data import prepared, reading
    from geomoe.estimators import base, fitting
    from geomoe.training.loop import NetworkTrainer

    stages = {
        "read": (reading, "read_listed_graph"),
        "curvature": (prepared, "curvature_profile"),
        "epoch": (NetworkTrainer, "epoch"),
        "scores": (fitting, "evaluate"),
        "diagnosis": (base, "diagnose"),
    }
    sys.argv, start = ["geomoe", *map(str, arguments)], time.perf_counter()
    with clocked(stages) as spent, redirect_stdout(io.StringIO()):
        try:
            cli.main()
        except SystemExit as end:
            if end.code:
                raise
    return dict(spent) | {"seconds": time.perf_counter() - start, "mb": memory_mb()}


def train_and_predict(options, nodes):
    """Peak memory counts the pages of mapped files too."""
    graph, figures = skewed_graph(options, nodes)
    settings = [f"--set={key}={value}" for key, value in ONE_NETWORK.items()]
    with scratch() as folder:
        run, out = folder / "run", folder / "predictions.parquet"
        commands = {
            "train": (*files_in(graph), "--label=label", "--out", run, *settings),
            "predict": (run, *files_in(graph), "--out", out),
        }
        for name, arguments in commands.items():
            figures[name] = in_fresh_process(command_by_stage, name, *arguments)
            print(name, figures[name], flush=True)
        predictions = pq.read_table(
            out, columns=["prediction", "known_label", "known_split"]
        ).to_pandas()
    tested = predictions[predictions["known_split"] == "test"]
    return figures | {
        "test_accuracy": float((tested["prediction"] == tested["known_label"]).mean())
    }


def out_of_core(options):
    """35M edges, which is just past the size at which their list moves to disk."""
    return train_and_predict(options, 3_500_000)


def hundred_million(options):
    return train_and_predict(options, 10_000_000)


def fit_on_threads(tables, count):
    from geomoe import NodeClassifier
    from geomoe.training.loop import NetworkTrainer

    edges, _, nodes = arxiv_files(tables)
    start = time.perf_counter()
    model = NodeClassifier(settings={"max_epochs": 1}, threads=count, progress=False)
    with clocked({"training": (NetworkTrainer, "epoch")}) as spent:
        model.fit(edges, nodes, label="subject")
    members = model.pipeline_.ensemble.members
    weights = [tensor.numpy() for member in members for tensor in member.state_dict().values()]
    return dict(spent) | {
        "fit": time.perf_counter() - start,
        "weights": hashlib.sha256(b"".join(array.tobytes() for array in weights)).hexdigest()[:12],
        "val_accuracy": model.scores_["val"]["accuracy"],
    }


def threads(options):
    """An epoch of each of the default's presets on arxiv. The counts take turns."""
    runs = [in_fresh_process(fit_on_threads, options.tables, count) for count in (2, 1, 2, 1, 2)]
    one, two = runs[1::2], runs[2::2]  # The first fills the caches.
    ratios = {
        stage: sum(run[stage] for run in one) / sum(run[stage] for run in two)
        for stage in ("training", "fit")
    }
    return {"one": one, "two": two, "ratios": ratios}


def shared_peak_mb(ranks, *arguments):
    """The peak of the ranks' proportional set sizes together, where a shared page counts once."""
    launcher = [*TWO_RANKS[:-1], f"--nproc-per-node={ranks}"]
    command, peak = [sys.executable, *launcher, "-m", "geomoe", *map(str, arguments)], 0
    with scratch(), psutil.Popen(command, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(rank.memory_full_info().pss for rank in job.children()))
            time.sleep(0.2)
    assert job.returncode == 0, command
    return peak / 2**20


def second_rank(options):
    """`train` from files, less what the same number of ranks take on a graph of 2,000 nodes."""

    def peaks(*arguments):
        return [
            shared_peak_mb(ranks, "train", *arguments, "--set=max_epochs=1") for ranks in (1, 2)
        ]

    def generated(nodes):
        return peaks(
            *files_in(skewed_graph(options, nodes)[0]),
            "--label=label",
            "--set=preset=large",
            "--set=batch_size=1024",
        )

    # Compiling would count as a rank's memory, so these come first.
    geomoe("train", "demo", batch_size=64, max_epochs=1)
    generated(2000)
    figures = {"runtime": (runtime := generated(2000))}
    for name, (one, two) in {
        "generated": generated(300_000),
        "arxiv": peaks(*arxiv_files(options.tables), "--label=subject"),
    }.items():
        first, both = one - runtime[0], two - runtime[1]
        figures[name] = {"first_mb": first, "second_mb": both - first, "share": both / first - 1}
    return figures


def ranks_curvature(options):
    """One thread to a rank, so that two ranks have two cores."""
    edges = options.tables / "arxiv-edges.parquet"
    (one, alone), (two, together) = (
        geomoe("curvature", edges, "--threads=1", launcher=launcher) for launcher in [(), TWO_RANKS]
    )
    return {"identical": one == two, "one_rank": alone, "two_ranks": together}


def ranks_accuracy(_options):
    """Pairs with the one-rank runs of `accuracy.py batches`."""
    from accuracy import IN_BATCHES

    runs = (
        geomoe(
            "train",
            "photo",
            "--recipe=tuned",
            "--seed",
            seed,
            "--json",
            launcher=TWO_RANKS,
            **IN_BATCHES,
        )[0]
        for seed in range(5)
    )
    return [json.loads(run)["test"]["accuracy"] for run in runs]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, default=Path())
    parser.add_argument(
        "--graphs", type=Path, default=Path("build/graphs"), help="keeps the generated ones: 6 GB"
    )
    parser.add_argument("--rounds", type=int, default=3, help="of the section `million`")
    sections = [arxiv, arxiv_gcns, threads, million, out_of_core, hundred_million]
    sections += [second_rank, ranks_curvature, ranks_accuracy]
    run_sections({section.__name__: section for section in sections}, parser)
