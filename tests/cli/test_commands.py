import ast
import io
import json
import re
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

from geomoe import NodeClassifier, cli
from geomoe._util.files import locked_file, locked_folder
from geomoe.cli import app, with_flags
from tests import samples

QUICK = "--set max_epochs=20"
FILES = "edges.csv --nodes nodes.csv"


@pytest.fixture
def files(tmp_path):
    samples.write_tables(tmp_path)
    return tmp_path


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def test_evaluate_and_warm_start(geomoe, tmp_path):
    geomoe(f"train {FILES} --label kind --model gcn --out run {QUICK}")
    nodes = samples.tables()[1]
    nodes.assign(size=nodes["size"] + 100).to_csv(tmp_path / "moved.csv", index=False)
    printed = geomoe("evaluate run edges.csv --nodes moved.csv").out
    assert "Scored 15 nodes: 0 new" in printed
    assert re.search("size +higher values", printed)
    evaluated = json.loads(geomoe(f"evaluate run {FILES} --json").out)
    continued = json.loads(geomoe(f"train {FILES} --warm-start run --json").out)
    assert continued["warm_start"]["test"] == evaluated["test"]
    assert "--nodes" in geomoe("evaluate run edges.csv", 2).err
    assert "holds a node run" in geomoe(f"train {FILES} --warm-start run --task link", 2).err


def test_train_predict_and_report(geomoe, tmp_path):
    trained = geomoe(f"train {FILES} --label kind --out run {QUICK}")
    assert "majority class" in trained.out
    assert "Column 'colour': categories (3)" in trained.err
    assert not geomoe(f"predict run {FILES} --out predictions.csv").out
    written = (tmp_path / "predictions.csv").read_text()
    assert written == geomoe(f"predict run {FILES}").out
    assert frame(written)["id"][:5].tolist() == ["007", "7", "NA", "'=1+1", "-3"]
    assert "embedding_0" in frame(geomoe(f"predict run {FILES} --embeddings").out)
    assert (tmp_path / geomoe("report run").out.strip()).is_file()


def test_a_matrix_of_features_follows_the_node_table(geomoe, tmp_path):
    # Labels that only the matrix tells, and rows in another order than the edges give.
    nodes = samples.tables()[1][["id"]].sample(frac=1, random_state=0)
    kinds = np.random.default_rng(0).integers(3, size=len(nodes))
    nodes.assign(kind=kinds).to_csv(tmp_path / "nodes.csv", index=False)
    np.save(tmp_path / "x.npy", np.eye(3)[kinds])
    np.save(tmp_path / "short.npy", np.eye(3))
    geomoe(f"train {FILES} --features x.npy --label kind --model mlp --out run")
    predicted = frame(geomoe(f"predict run {FILES} --features x.npy").out)
    assert predicted["prediction"].astype(int).tolist() == kinds.tolist()
    compared = geomoe(f"benchmark {FILES} --features x.npy --label kind --model mlp --jobs 1")
    assert "100.0 ± 0.0" in compared.out
    assert "needs 3 features" in geomoe(f"predict run {FILES}", 2).err
    assert "has 3 rows" in geomoe(f"predict run {FILES} --features short.npy", 2).err
    assert "as a whole .npy" in geomoe(f"predict run {FILES} --features nodes.csv", 2).err


def test_json_is_all_that_goes_to_standard_output(geomoe):
    scores = json.loads(geomoe(f"train DEMO --json --recipe paper {QUICK}").out)
    assert scores["epochs"] == 20
    assert scores["val"].keys() == scores["test"].keys() == {"accuracy", "macro_f1"}
    assert 0 < scores["routing"]["agreement"] <= 1


def test_version(geomoe):
    assert geomoe("--version").out == f"geomoe {version('geomoe')}\n"


def test_links(geomoe):
    scores = json.loads(geomoe(f"train edges.csv --task link --out run --json {QUICK}").out)
    assert scores["test"].keys() == {
        "roc_auc",
        "average_precision",
        "roc_auc_uniform",
        "average_precision_uniform",
        "mrr",
        "hits_at_10",
        "recall_at_10",
    }
    assert scores["baseline"]["name"] == "common neighbours"
    assert len(frame(geomoe("predict run edges.csv --top 2").out)) == 2 * 90
    selected = frame(geomoe("predict run edges.csv --top 2 --only 007 --only n9").out)
    assert selected["source"].tolist() == ["007", "007", "n9", "n9"]
    assert list(selected) == ["source", "target", "probability", "chance", "reason"]
    embedded = frame(geomoe("predict run edges.csv --embeddings").out)
    assert embedded.filter(regex="^id$|embedding").shape == (90, 17)
    scored = frame(geomoe("predict run edges.csv --pairs edges.csv").out)
    assert scored.shape == (len(samples.tables()[0]), 3)


def test_a_link_benchmark_lists_the_heuristics(geomoe):
    printed = geomoe(f"benchmark edges.csv --task link --seeds 1 --jobs 1 --out kept {QUICK}").out
    scores = json.loads(geomoe(f"train edges.csv --task link --json {QUICK}").out)
    recall = scores["heuristics"]["popularity"]["test"]["recall_at_10"]
    assert printed.splitlines()[-1].split()[1::6] == ["popularity", f"{100 * recall:.1f}"]


def test_results_join_on_the_users_own_id_and_tell_the_split(geomoe, tmp_path):
    nodes = samples.tables()[1].rename(columns={"id": "site"})[5:]
    nodes.assign(id=range(85)).to_csv(tmp_path / "nodes.csv", index=False)
    samples.tables()[0].query("source in @nodes.site and target in @nodes.site").to_csv(
        tmp_path / "edges.csv", index=False
    )
    geomoe(f"train {FILES} --label kind --out run {QUICK}")
    joined = frame(geomoe(f"predict run {FILES}").out).merge(nodes, on="site")
    assert len(joined) == 85
    assert (joined["known_label"] == joined["kind"].fillna("")).all()
    assert ((joined["known_split"] == "") == joined["kind"].isna()).all()
    assert set(joined["known_split"]) == {"train", "val", "test", ""}
    assert "labels in this data" in geomoe(f"predict run {FILES} --known-labels given").err


@pytest.mark.parametrize(
    ("task", "label", "metrics"),
    [
        ("regression", "size", {"r2", "mae", "rmse"}),
        ("multilabel", "kind", {"roc_auc", "micro_f1"}),
    ],
)
def test_the_other_tasks_train_predict_tune_and_compare(geomoe, task, label, metrics):
    data = f"{FILES} --task {task} --label {label} --set max_epochs=4"
    assert json.loads(geomoe(f"train {data} --json").out)["test"].keys() >= metrics
    assert "Test: geomoe" in geomoe(f"train {data} --out run").out
    assert len(frame(geomoe(f"predict run {FILES}").out)) == 90
    assert "of 4 was best" in geomoe(f"tune {data} --trials 4").out
    assert "has no effect" not in geomoe(f"train {data} --recipe tuned.toml").err
    assert "edges.csv  geomoe" in geomoe(f"benchmark {data} --seeds 1 --jobs 1").out


def test_tune_writes_a_recipe_that_train_reads(geomoe, tmp_path):
    data = f"{FILES} --label kind"
    geomoe(f"tune {data} --trials 2 --model gcn {QUICK}")
    resumed = geomoe(f"tune {data} --trials 4 --model gcn {QUICK}")
    assert "Resuming after 2 trials" in resumed.err
    scores = json.loads(geomoe(f"train {data} --recipe tuned.toml --json").out)
    assert f"validation score of {scores['val']['accuracy']:.1%}" in resumed.out
    assert "--overwrite" in geomoe(f"tune {data} --trials 1 {QUICK}", status=2).err
    assert "1 of 1" in geomoe(f"tune {data} --minutes 0 --overwrite {QUICK}").out
    assert ".toml file" in geomoe(f"tune {data} --out nodes.csv", status=2).err


def test_benchmark(geomoe, tmp_path):
    command = f"benchmark {FILES} demo --label kind --model MLP,sgc --seeds 2 --jobs 1 {QUICK}"
    first, again = geomoe(command), geomoe(command)
    rows = [line.split()[:3] for line in first.out.splitlines()[3:]]
    assert rows == [
        [graph, model, "2"] for graph in ("edges.csv", "demo") for model in ("mlp", "sgc")
    ]
    assert again.out == first.out
    assert "seed 1" in first.err
    assert "seed 1" not in again.err


def test_a_search_or_a_benchmark_that_is_running_bars_a_second(geomoe, tmp_path):
    with locked_file(tmp_path / "tuned.toml"), locked_folder(tmp_path / "results"):
        assert "tuned.toml is in use" in geomoe("tune demo", 2).err
        assert "results is in use" in geomoe("benchmark demo", 2).err


def string_literals(source):
    """Return the strings in some code that can reach a message, which docstrings cannot."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant))
    return [c.value for c in constants if isinstance(c.value, str) and c not in docstrings]


def test_only_the_command_line_knows_flags_and_every_argument_named_is_one():
    commands = get_command(app).commands.values()
    options = [option for command in commands for option in command.params]
    flags = {flag for option in options for flag in (option.opts[0], *option.secondary_opts)}
    for path in (Path(cli.__file__).parents[1]).rglob("*.py"):
        if path.parent.name != "cli":
            text = path.read_text("utf-8")
            assert not re.search(r"(?<![\w-])--[a-z]", text), path
            messages = "\n".join(string_literals(text))
            assert set(re.findall(r"(?<![\w-])--[a-z-]+", with_flags(messages))) <= flags, path


def test_curvature(geomoe, tmp_path):
    (tmp_path / "star.csv").write_text("from,to,km\nhub,a,1\nhub,b,1\nhub,c,4\n")
    assert geomoe("curvature star.csv").out.splitlines()[:2] == [
        "source,target,curvature,km",
        "hub,a,0.3333333333333333,1",
    ]
    by_node = frame(geomoe("curvature star.csv --level node --idleness lin-lu-yau").out)
    assert by_node.values[0].tolist() == ["hub", "0.6666666666666666"]
    with_lengths = frame(geomoe("curvature star.csv --length km").out)
    assert float(with_lengths["curvature"][0]) == pytest.approx(-1 / 6)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere.csv", "nowhere.csv does not exist"),
        ("train corra", "neither a file nor a dataset"),
        ("train edges.csv", "--nodes"),
        (f"train {FILES}", "--label"),
        (f"train {FILES} --label knd", "no column 'knd'"),
        (f"train {FILES} --label kind --id size", "probably column 'id'"),
        ("train demo --set dropout", "KEY=VALUE"),
        ("train demo --recipe best", "not auto or paper"),
        ("train demo --task cluster", "--task must be one of node, regression"),
        ("train demo --task link --label kind", "kind"),
        ("train demo --time when", "No table has a column 'when', which --time names"),
        ("train demo --threads 0", "--threads must be"),
        ("train demo --out edges.csv/run", "Cannot write edges.csv/run"),
        ("benchmark demo --out edges.csv/results", "Cannot write edges.csv/results"),
        ("train demo --device tpu", "not available"),
        ("train demo --out .", "other files"),
        ("train demo --resume", "--out"),
        ("predict . demo", "not a saved run"),
        ("report nowhere", "does not exist"),
        ("curvature edges.csv --idleness 2", "idleness"),
        ("curvature edges.csv --out edges.csv", "is an input"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(geomoe, command, message):
    printed = geomoe(command, status=2)
    assert not printed.out
    assert message in printed.err.splitlines()[-1]


@pytest.mark.parametrize(
    "arguments",
    [
        "usa-airports.edgelist --nodes labels-usa-airports.txt --label label",
        "PTBR_edges.csv --nodes PTBR_target.csv --label mature",
    ],
)
def test_real_tables_beat_the_majority_class(geomoe, shared, monkeypatch, arguments):
    monkeypatch.chdir(shared / "tables")
    scores = json.loads(geomoe(f"train {arguments} --json --set max_epochs=30").out)
    assert scores["test"]["accuracy"] > scores["baseline"]["test"]["accuracy"]


def test_curvature_of_a_file_loads_no_torch(tmp_path):
    edges, _ = samples.write_tables(tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "geomoe", "curvature", edges]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "numba" in imported
    assert "torch" not in imported


def test_a_killed_run_opens_and_resumes(geomoe, tmp_path):
    train = f"train {FILES} --label kind --out run"
    endless = f"{train} --set max_epochs=1000000 --set patience=1000000"
    with subprocess.Popen([sys.executable, "-m", "geomoe", *endless.split()]) as process:
        while process.poll() is None and not (tmp_path / "run" / "run.json").exists():
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    epochs = len(NodeClassifier.load("run").history_)
    assert len(frame(geomoe(f"predict run {FILES}").out)) == 90
    resumed = geomoe(f"{train} --resume --json --set max_epochs={epochs + 2}")
    assert json.loads(resumed.out)["epochs"] == epochs + 2
