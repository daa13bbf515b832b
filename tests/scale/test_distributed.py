"""Real ranks under torchrun, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import networkx as nx
import numpy as np
import psutil
import pytest
from torch.distributed import HashStore

from geomoe import LinkPredictor, NodeClassifier
from geomoe.curvature import ollivier_ricci
from geomoe.curvature.sharding import assign_shards, edge_cost
from geomoe.distributed import _fresh_prefix
from geomoe.graph import as_graph
from geomoe.store.manifest import read_run
from tests import samples

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
TRAIN = "-m geomoe train edges.csv --nodes nodes.csv --label kind --out run --json"
STEADY = {"recipe": "paper", "dropout": 0.0, "negatives": 2, "fanouts": 99, "max_epochs": 4}

EVERY_USE = """
import json, os, sys, time
import geomoe
from geomoe.curvature import ollivier_ricci
from tests import samples

settings, results = json.loads(sys.argv[1]), {}
recipe = settings.pop("recipe")
with geomoe.all_ranks():
    for method in ("exact", "sinkhorn", "jaccard"):
        results[method] = ollivier_ricci(samples.villages(), method=method).edge_values.tolist()
    results["one edge"] = ollivier_ricci([(0, 1)]).edge_values.tolist()
    if os.environ["RANK"] == "0":  # An embedding waits for no other rank.
        geomoe.GraphEmbedder(6, space="mixture").fit(samples.villages())
time.sleep(0.5 * int(os.environ["RANK"]))  # The leader finds only the last group's keys.
with geomoe.all_ranks():
    for size in ("full", 18):
        model = geomoe.NodeClassifier(recipe=recipe, settings=settings | {"batch_size": size})
        results[size] = model.fit(samples.data()).embed(samples.data()).tolist()
    links = geomoe.LinkPredictor(settings={"batch_size": 64, "max_epochs": 6})
    results["links"] = links.fit(samples.data(), out="links").scores_["test"]["roc_auc"]
    try:
        geomoe.NodeClassifier(seed=int(os.environ["RANK"])).fit(samples.data())
    except geomoe.InputError as error:
        results["refusal"] = str(error)
with open(f"rank{os.environ['RANK']}.json", "w") as file:
    json.dump(results, file)
"""


FROM_FILES = """
import glob, json, os
import geomoe
from geomoe.curvature import ollivier_ricci

with geomoe.all_ranks():
    results = {"curvature": ollivier_ricci("edges.csv").edge_values.tolist()}
    settings = {"preset": "positional", "batch_size": 18, "max_epochs": 2}
    model = geomoe.NodeClassifier(settings=settings)
    model.fit("edges.csv", "nodes.csv", label="kind", out="run")
    if os.path.exists("/proc"):
        results["mapped"] = "/geomoe-" in open("/proc/self/maps").read()
    results["chances"] = model.predict_proba("edges.csv", "nodes.csv").tolist()
    try:
        geomoe.NodeClassifier().fit("edges.csv", "nodes.csv", label="kind", typo=1)
    except (TypeError, RuntimeError) as error:
        results["fault"] = str(error)
threads = [open(path).read() for path in glob.glob("/proc/self/task/*/comm")]
assert not any("gloo" in name for name in threads), "A Gloo thread can abort the exit."
with open(f"rank{os.environ['RANK']}.json", "w") as file:
    json.dump(results, file)
"""


def start(folder, *arguments, places=("--standalone", "--nproc-per-node=2")):
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.Popen(
        [*TORCHRUN, *places, "--local-addr=127.0.0.1", *arguments],
        cwd=folder,
        env=os.environ | loopback | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(job):
    try:
        return job.communicate(timeout=180)
    finally:
        job.terminate()


@pytest.mark.parametrize(
    "network", [nx.barabasi_albert_graph(3000, 4, seed=0), nx.star_graph(9000)]
)
def test_shares_cover_every_edge_once_at_about_equal_cost(network):
    graph = as_graph(network)
    shares = [np.flatnonzero(assign_shards(graph, graph.edges, 3) == rank) for rank in range(3)]
    assert sorted(np.concatenate(shares)) == list(range(graph.num_edges))
    low, high = np.sort(graph.degrees[graph.edges]).T
    costs = [edge_cost(high, low)[share].sum() for share in shares]
    assert max(costs) < 1.02 * min(costs)


def test_shares_do_not_depend_on_the_size_of_a_chunk(monkeypatch):
    graph = as_graph(nx.barabasi_albert_graph(300, 4, seed=0))
    expected = assign_shards(graph, graph.edges, 3)
    monkeypatch.setattr("geomoe._util.chunks._ROWS_AT_ONCE", 37)
    np.testing.assert_array_equal(assign_shards(graph, graph.edges, 3), expected)


def test_ranks_agree_on_a_new_prefix_whatever_earlier_ranks_left():
    store, prefixes = HashStore(), []
    for order in permutations(range(3)):
        with ThreadPoolExecutor(3) as pool:
            asked = []
            for rank in order:
                asked.append(pool.submit(_fresh_prefix, store, rank, 3))
                time.sleep(0.03)
        (prefix,) = {answer.result() for answer in asked}
        prefixes.append(prefix)
        store.set("geomoe-asks-1", "a rank that died while it waited")
    assert len(set(prefixes)) == 6


def test_two_ranks_give_what_one_does(tmp_path):
    (tmp_path / "script.py").write_text(EVERY_USE)
    job = start(tmp_path, "script.py", json.dumps(STEADY))
    errors = finish(job)[1]
    assert job.returncode == 0, errors
    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    for method in ("exact", "sinkhorn", "jaccard"):
        assert (
            first[method] == ollivier_ricci(samples.villages(), method=method).edge_values.tolist()
        )
    assert first["one edge"] == [1.0]
    # With nothing random in a step, the mean of two halves' gradients is the whole batch's.
    for size in ("full", 18):
        settings = {key: value for key, value in STEADY.items() if key != "recipe"}
        alone = NodeClassifier(recipe="paper", settings=settings | {"batch_size": size})
        expected = alone.fit(samples.data()).embed(samples.data())
        np.testing.assert_allclose(first[str(size)], expected, atol=1e-4)
    assert (
        LinkPredictor.load(tmp_path / "links").scores_["test"]["roc_auc"] == first["links"] > 0.65
    )
    assert "Ranks 0 and 1 differ" in first["refusal"]


def test_machines_with_two_ranks_and_one_give_what_one_process_does(tmp_path):
    files = samples.write_tables(tmp_path)
    (tmp_path / "script.py").write_text(FROM_FILES)
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"
    jobs = [
        start(
            tmp_path,
            "script.py",
            places=(*meeting, f"--node-rank={n}", f"--nproc-per-node={2 - n}"),
        )
        for n in range(2)
    ]
    for job, (_, errors) in zip(jobs, [*map(finish, jobs)], strict=True):
        assert job.returncode == 0, errors
    alone = NodeClassifier.load(tmp_path / "run").predict_proba(*files)
    for rank in range(3):
        results = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert results["curvature"] == ollivier_ricci(files[0]).edge_values.tolist()
        np.testing.assert_allclose(results["chances"], alone, atol=1e-5)
        assert results.get("mapped") in (rank < 2, None)
        assert "typo" in results["fault"]


def test_the_curvature_command_prints_once(tmp_path):
    edges, _ = samples.write_tables(tmp_path)
    printed, _ = finish(start(tmp_path, "-m", "geomoe", "curvature", "edges.csv"))
    values = [float(line.rsplit(",", 1)[1]) for line in printed.splitlines()[1:]]
    assert values == ollivier_ricci(edges).edge_values.tolist()


def test_two_ranks_train_trees_alone_and_predict_once(tmp_path):
    files = samples.write_tables(tmp_path)
    job = start(tmp_path, *TRAIN.split(), "--model=trees", "--set=max_epochs=3", "--store=store")
    errors = finish(job)[1]
    assert job.returncode == 0, errors
    command = "-m geomoe predict run edges.csv --nodes nodes.csv --store store"
    printed, errors = finish(start(tmp_path, *command.split()))
    predictions = [line.split(",")[1] for line in printed.splitlines()[1:]]
    assert predictions == NodeClassifier.load(tmp_path / "run").predict(*files).tolist(), errors


def test_a_dead_rank_ends_the_job_and_a_restart_resumes_it(tmp_path):
    samples.write_tables(tmp_path)
    settings = "--set preset=deep --set batch_size=16 --set max_epochs=30 --set patience=30"
    job = start(tmp_path, "--max-restarts=1", *TRAIN.split(), *settings.split())
    while not (tmp_path / "run" / "run.json").exists() and job.poll() is None:
        time.sleep(0.01)
    psutil.Process(job.pid).children()[-1].send_signal(signal.SIGKILL)
    printed, errors = finish(job)
    assert job.returncode == 0, errors
    assert "lost touch" in errors or "SIGTERM" in errors
    assert "gloo" not in errors.lower().replace("[gloo] rank", "")
    assert errors.count("Resuming after epoch") == 1
    assert json.loads(printed) == read_run(tmp_path / "run").scores
    assert json.loads(printed)["epochs"] == 30
