"""Large graphs and several ranks: time, peak memory and accuracy.

    python benchmarks/scale.py --tables FOLDER [SECTION]...

FOLDER holds arxiv-edges.parquet and arxiv-nodes.parquet. The section `hundred_million` needs about
40 GB of free disk.
"""

import argparse
import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq
from common import clocked, in_fresh_process, memory_mb, run_sections
from scale_graphs import graph_files

TORCHRUN, PYTHON = [sys.executable, "-m", "torch.distributed.run"], [sys.executable, "-c"]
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


def command_by_stage(clock, *arguments):
    """Run a command in this process. Return the seconds of its stages by a clock of `time`."""
    start = (clock := getattr(time, clock))()
    from geomoe import cli
    from geomoe.data import prepared, reading
    from geomoe.estimators import base, fitting
    from geomoe.training import ensemble_trainer

    stages = {
        "read": (reading, "read_listed_graph"),
        "curvature": (prepared, "curvature_profile"),
        "positions": (ensemble_trainer, "spectral_positions"),
        "training": (ensemble_trainer.EnsembleTrainer, "train"),
        "scores": (fitting, "evaluate"),
        "diagnosis": (base, "diagnose"),
    }
    sys.argv = ["geomoe", *map(str, arguments)]
    # Only first calls count, since the diagnosis trains a small network of its own.
    with clocked(stages, clock, first_only=True) as spent, redirect_stdout(io.StringIO()):
        try:
            cli.main()
        except SystemExit as end:
            if end.code:
                raise
    if "training" in spent:
        spent["training"] -= spent["curvature"]
    return dict(spent) | {"seconds": clock() - start}


@contextmanager
def watching(folder):
    """Record the peak private memory of any child process, and the peak use of a folder's disk.

    Private memory is what Linux cannot drop when it runs short, so not the pages of mapped files.
    """
    peaks, is_done = {"private_mb": 0, "disk_mb": 0}, threading.Event()
    free = shutil.disk_usage(folder).free

    def watch():
        while not is_done.wait(0.05):
            for child in psutil.Process().children(recursive=True):
                with suppress(OSError, StopIteration):
                    private = memory_mb("RssAnon", child.pid) + memory_mb("RssShmem", child.pid)
                    peaks["private_mb"] = max(peaks["private_mb"], private)
            used = (free - shutil.disk_usage(folder).free) / 2**20
            peaks["disk_mb"] = max(peaks["disk_mb"], used)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        is_done.set()
        watcher.join()


def train_and_predict(options, nodes, suffix, clock, *flags):
    """Run the default for one epoch on a generated graph, and then predict with the same store."""
    files, figures = graph_files(options.graphs, nodes, suffix), {}
    with scratch() as folder:
        run, out = folder / "run", folder / "predictions.parquet"
        commands = {
            "train": (*files, "--label=label", "--out", run, "--set=max_epochs=1"),
            "predict": (run, *files, "--out", out),
        }
        for name, arguments in commands.items():
            command = name, *arguments, "--store", folder / "store", *flags
            with watching(folder) as peaks:
                figures[name] = in_fresh_process(command_by_stage, clock, *command) | peaks
            print(nodes, name, figures[name], flush=True)
        figures["store_mb"] = sum(p.stat().st_size for p in folder.glob("store/*/*")) / 2**20
        predictions = pq.read_table(out, columns=["prediction", "known_label", "known_split"])
    tested = predictions.filter(pc.field("known_split") == "test").to_pandas()
    accuracy = float((tested["prediction"] == tested["known_label"]).mean())
    return figures | {"test_accuracy": accuracy}


def million(options):
    """Time 1M and 10M edges on all cores. A first run compiles the kernels."""
    run = partial(train_and_predict, options, suffix="parquet", clock="perf_counter")
    return {nodes: run(nodes) for nodes in (100_000, 100_000, 1_000_000)}


def text_ids(options):
    return train_and_predict(options, 3_500_000, "csv", "process_time", "--threads=1")


def hundred_million(options):
    return train_and_predict(options, 10_000_000, "parquet", "process_time", "--threads=1")


def work_of_one_machine(folder, edges, nodes):
    """Under torchrun, predict with an empty store and compute the positions. Save the figures."""
    import geomoe as package
    from geomoe.data.positions import spectral_positions
    from geomoe.data.reading import read_dataset

    size, rank = os.environ["WORLD_SIZE"], os.environ["RANK"]
    model = package.NodeClassifier.load(f"{folder}/run")
    model.set_params(store=f"{folder}/store{size}", threads=1)
    with package.all_ranks():
        start = time.process_time()
        probabilities = model.predict_proba(edges, nodes)
        figures = {"predict": time.process_time() - start}
        with model._predicting():
            graph = read_dataset(edges).graph
            start = time.process_time()
            positions = spectral_positions(graph)
            figures["positions"] = time.process_time() - start
    figures["results"] = [
        hashlib.sha256(a.data).hexdigest()[:12] for a in (probabilities, positions)
    ]
    Path(folder, f"{size}-{rank}.json").write_text(json.dumps(figures))


def two_machines(options):
    """Each machine is a torchrun agent with one thread, and they meet on the loopback device."""
    edges, _, nodes = files = graph_files(options.graphs, 1_000_000)
    with scratch() as folder:
        geomoe("train", *files, "--label=label", "--out", folder / "run", max_epochs=1)
        paths = [str(path.absolute()) for path in (folder, edges, nodes)]
        code, figures = f"import scale; scale.work_of_one_machine(*{paths})", {}
        for size in (1, 2):
            with socket.create_server(("127.0.0.1", 0)) as free:
                meeting = f"--nnodes={size}", f"--master-port={free.getsockname()[1]}"
            with watching(folder) as peaks:
                agents = [
                    subprocess.Popen(
                        [*TORCHRUN, *meeting, f"--node-rank={rank}", "--no-python", *PYTHON, code],
                        cwd=Path(__file__).parent,
                    )
                    for rank in range(size)
                ]
                assert not any([agent.wait() for agent in agents])  # noqa: C419
            ranks = [json.loads(path.read_text()) for path in sorted(folder.glob(f"{size}-*"))]
            figures[size] = {"ranks": ranks, "private_mb": peaks["private_mb"]}
    return figures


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
        files = graph_files(options.graphs, nodes)
        return peaks(*files, "--label=label", "--set=preset=large", "--set=batch_size=1024")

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
        "--graphs", type=Path, default=Path("build/graphs"), help="keeps the generated ones: 4 GB"
    )
    sections = [arxiv, arxiv_gcns, threads, million, text_ids, hundred_million, two_machines]
    sections += [second_rank, ranks_curvature, ranks_accuracy]
    run_sections({section.__name__: section for section in sections}, parser)
