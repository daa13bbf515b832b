"""Two torchrun agents that share only a store and a cable, each in its own network namespace."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

from geomoe import NodeClassifier
from tests import samples
from tests.scale.small_chunks import use_small_chunks

ADDRESSES = "10.9.0.1", "10.9.0.2"  # They exist only inside the two namespaces.
SCRIPT = """
import json, os, signal
import pandas as pd
import pytest
import geomoe
from geomoe.curvature import measuring
from geomoe.data.message_graphs import ChunkedGraph
from geomoe.distributed.groups import Group
from tests.scale.small_chunks import use_small_chunks

use_small_chunks(patch := pytest.MonkeyPatch())
rank, seen = os.environ["RANK"], {"shards": [], "rows": [], "reduced": [], "refusals": []}

def watch(owner, name, note):
    function = getattr(owner, name)
    patch.setattr(owner, name, lambda *a, **k: (note(*a), function(*a, **k))[1])

def note_shard(graph, pairs):
    if rank == "1" and len(seen["shards"]) == 1 and not os.path.exists("killed"):
        open("killed", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    seen["shards"].append(len(pairs))

watch(measuring, "_solve", note_shard)
watch(Group, "all_reduce", lambda _, values: seen["reduced"].append([*values.shape]))
with geomoe.all_ranks():
    model = geomoe.NodeClassifier(settings={"max_epochs": 2, "batch_size": 32}, store="store")
    model.fit("edges.csv", "nodes.csv", label="kind", out="run", overwrite=True)
    watch(ChunkedGraph, "_chunk", lambda _, rows: seen["rows"].extend(range(90)[rows]))
    nodes = pd.read_csv("nodes.csv", dtype={"id": str}, keep_default_na=False)
    for store, table in {f"own{rank}": nodes, "store": nodes.assign(active=rank == "0")}.items():
        with pytest.raises(geomoe.InputError) as refusal:
            model.set_params(store=store).predict("edges.csv", table)
        seen["refusals"].append(str(refusal.value))
    seen["probabilities"] = model.predict_proba("edges.csv", "nodes.csv").tolist()
with open(f"rank{rank}.json", "w") as file:
    json.dump(seen, file)
"""


@pytest.fixture
def machines():
    """Yield the prefix of a command for each machine. The host's own network is left alone."""
    with ExitStack() as cleanup:

        def new_namespace(*prefix):
            command = [*prefix, "--net", "sh", "-c", "echo ready; read line"]
            holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            if not cleanup.enter_context(holder).stdout.readline():
                pytest.skip("this system allows no network namespaces")
            return holder.pid, ["nsenter", f"--target={holder.pid}", "--user", "--net"]

        try:
            _, first = new_namespace("unshare", "--user", "--map-root-user")
            first.append("--preserve-credentials")
            pid, second = new_namespace(*first, "unshare")
            second.append("--preserve-credentials")
            cable = f"ip link add name cable type veth peer name cable netns {pid}"
            subprocess.run([*first, *cable.split()], check=True)
        except (FileNotFoundError, subprocess.CalledProcessError):
            pytest.skip("needs unshare, nsenter, ip and virtual Ethernet")
        for prefix, address in zip((first, second), ADDRESSES, strict=True):
            steps = f"addr add {address}/24 dev cable", "link set cable up", "link set lo up"
            for step in steps:
                subprocess.run([*prefix, "ip", *step.split()], check=True)
        yield first, second


def run_on(machines, folder):
    """Run the script on both machines, and return each agent's exit status and messages."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    variables = {"GLOO_SOCKET_IFNAME": "cable", "PYTHONPATH": os.pathsep.join(sys.path)}
    logs, agents = [folder / f"log{rank}" for rank in range(2)], []
    for rank, prefix in enumerate(machines):
        place = f"--master-addr={ADDRESSES[0]}", f"--local-addr={ADDRESSES[rank]}"
        command = [*prefix, *torchrun, *place, f"--node-rank={rank}", "script.py"]
        with logs[rank].open("w") as log:
            environment = os.environ | variables | {"CUDA_VISIBLE_DEVICES": ""}
            agents.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=log))
    deadline = time.monotonic() + 240
    try:
        statuses = [agent.wait(deadline - time.monotonic()) for agent in agents]
    finally:
        for agent in agents:
            agent.terminate()
    return statuses, "".join(log.read_text() for log in logs)


def test_each_machine_does_its_own_nodes_and_a_killed_one_resumes(machines, monkeypatch, tmp_path):
    files = samples.write_tables(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    statuses, messages = run_on(machines, tmp_path)
    assert all(statuses), messages
    statuses, messages = run_on(machines, tmp_path)
    assert statuses == [0, 0], messages

    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert len([*(tmp_path / "store").glob("edge-curvature-*/rows-*.json")]) == 6
    assert len(second["shards"]) == 2  # It had finished the first of its three.
    # Each machine tries the first row, to learn what a layer returns.
    assert set(first["rows"]) & set(second["rows"]) == {0}
    assert set(first["rows"]) | set(second["rows"]) == set(range(90))
    assert {len(shape) for shape in first["reduced"]} == {1}  # Only losses and triangle counts.
    assert "have different folders" in second["refusals"][0]
    assert "differ in their node features" in second["refusals"][1]
    assert not [*(tmp_path / "store").glob(".*")]
    use_small_chunks(monkeypatch)
    alone = NodeClassifier.load(tmp_path / "run").predict_proba(*files)
    np.testing.assert_array_equal(first["probabilities"], second["probabilities"])
    np.testing.assert_allclose(first["probabilities"], alone, atol=1e-6)
