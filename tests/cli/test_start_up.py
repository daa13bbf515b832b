"""What a command imports and compiles. Each test needs a process that has done nothing else."""

import subprocess
import sys
from pathlib import Path

from geomoe import NodeClassifier

EXAMPLES = Path(__file__).parents[2] / "examples"
FILES = f"{EXAMPLES / 'edges.csv'} --nodes {EXAMPLES / 'nodes.csv'}"


def run_in_new_process(script, folder):
    start = (
        "import sys; from geomoe.cli import app\n"
        "def run(command): app(command.split(), standalone_mode=False)\n"
    )
    done = subprocess.run([sys.executable, "-c", start + script], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_predict_imports_nothing_that_is_only_for_other_jobs(tmp_path):
    model = NodeClassifier(settings={"max_epochs": 1})
    model.fit(EXAMPLES / "edges.csv", EXAMPLES / "nodes.csv", label="kind").save(tmp_path / "run")
    unused = {"torch_geometric", "networkx", "sympy", "altair", "optuna", "sklearn.ensemble"}
    run_in_new_process(
        f"run('predict run {FILES}')\nassert not (found := {unused} & sys.modules.keys()), found",
        tmp_path,
    )


def test_after_compile_no_job_needs_another_kernel(tmp_path):
    script = f"""
from numba.core.dispatcher import Dispatcher
def signatures():
    modules = [m for name, m in sys.modules.items() if name.startswith("geomoe")]
    kernels = {{v for m in modules for v in vars(m).values() if isinstance(v, Dispatcher)}}
    return {{(kernel, signature) for kernel in kernels for signature in kernel.signatures}}
run("compile")
compiled = signatures()
run("train {FILES} --label kind --set max_epochs=2 --out run")
run("train {FILES} --task link --set max_epochs=2")
run("train {EXAMPLES / "shop"} --label orders.returned --time date --set max_epochs=2")
run("communities {EXAMPLES / "edges.csv"}")
assert len(compiled) > 50 and signatures() == compiled, signatures() - compiled
"""
    run_in_new_process(script, tmp_path)
