"""Search the paper's grid, and the choices that it leaves open, for the recipe `paper`.

    python benchmarks/paper_search.py [KIND]...

Each kind of graph gets one set of settings, so the recipe never needs a graph's name. Optuna
proposes the trials, and each trial has another seed. The best few are then trained again with new
seeds, because the best of many noisy trials owes much to luck. Only validation nodes are scored.
The runs are recorded in results/paper-search, and a search that was stopped carries on.
"""

import argparse
import json
from functools import cache
from statistics import mean
from typing import NamedTuple

import optuna
import torch
from common import RESULTS

from geomoe._util.console import quietly
from geomoe._util.errors import DivergenceError
from geomoe.config.models.mixtures import LEFT_OPEN_WITH_DEEP_GATE
from geomoe.config.settings import Settings
from geomoe.config.space import PAPER_GRID
from geomoe.experiments.benchmark import Case
from geomoe.nn.regions import regions
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.runtime import Runtime

# `accuracy.py paper-choices` measures what each of these adds.
FIXED = {"graph_head": True, "regularise_gate": False, "deep_gate": True, "validation_interval": 4}
SPACE = {
    **PAPER_GRID,
    **LEFT_OPEN_WITH_DEEP_GATE,
    "task_weight": [1.0, 2.0, 4.0],
    "negatives": [3, 4, 6, 10],
    "negatives_from": ["other-geometries", "all"],
    "hyperbolic_curvature": [-1.0, -0.3, -0.1],
    "spherical_curvature": [0.1, 0.3, 1.0],
    "same_initial_weights": [False, True],
}
# A run loses a point of accuracy for each 5 points by which its routing falls short of this.
WANTED_AGREEMENT, SHORTFALL_COST = 0.92, 0.2
FINAL_SEEDS = (1000, 1001, 1002)

# The first trials change these values. Most come from a prototype for Cora, whose settings were
# tried with test scores in view.
START = {
    **{"learning_rate": 0.02, "dropout": 0.6, "weight_decay": 1e-4, "num_layers": 1},
    **{"task_weight": 1.0, "alignment_weight": 100.0, "contrastive_weight": 0.1},
    **{"contrastive_temperature": 1.0, "negatives": 4, "negatives_from": "other-geometries"},
    **{"curvature_smoothing": 1.0, "gate_temperature": 1.0, "idleness": 0.5},
    **{"hyperbolic_curvature": -1.0, "spherical_curvature": 1.0, "same_initial_weights": True},
}
SOFT = {"weight_decay": 5e-4, "curvature_smoothing": 2.0, "gate_temperature": 20.0}
SOFT |= {"alignment_weight": 10000.0, "hyperbolic_curvature": -0.1}
SHARP = {"learning_rate": 0.01, "curvature_smoothing": 0.01, "contrastive_weight": 0.01}


class Kind(NamedTuple):
    """A kind of graph, with its search.

    Attributes:
        graphs: The graphs that every trial trains on.
        final_graphs: The graphs that only the finalists also train on, because they are slow.
        fixed: The settings that are not searched, besides `FIXED`.
        starts: The first trials, as changes to `START`.
        trials: The number of trials.
        finalists: The number of best trials that are trained again.
    """

    graphs: tuple[str, ...]
    final_graphs: tuple[str, ...]
    fixed: dict
    starts: list[dict]
    trials: int
    finalists: int


KINDS = {
    "few-labels": Kind(
        ("cora", "citeseer"),
        ("pubmed",),
        {"feature_scaling": "row", "gate_warmup": 400, "max_epochs": 500, "patience": 100}
        | {"calibrate": True},  # This rescales the probabilities, and changes no accuracy.
        [
            {"learning_rate": 0.01},
            SOFT,
            SOFT | {"negatives_from": "all", "negatives": 10, "contrastive_temperature": 0.5},
            SOFT | {"contrastive_weight": 0.03, "contrastive_temperature": 0.1, "task_weight": 2.0},
        ],
        trials=100,
        finalists=5,
    ),
    "many-labels": Kind(
        ("photo",),
        (),
        {"gate_warmup": 200, "max_epochs": 300, "patience": 60},
        [SHARP | {"dropout": 0.2, "weight_decay": 0.0}, SHARP | {"dropout": 0.4}],
        trials=30,
        finalists=3,
    ),
    "few-features": Kind(
        ("airport",),
        (),
        {"gate_warmup": 3000, "max_epochs": 800, "patience": 200},
        [
            SHARP | {"dropout": 0.0, "num_layers": 3, "curvature_smoothing": 0.001},
            SHARP | {"dropout": 0.0, "num_layers": 2, "learning_rate": 0.02},
        ],
        trials=30,
        finalists=3,
    ),
}


def settings_of(kind, values):
    return Settings.checked(FIXED | KINDS[kind].fixed | values)


@cache
def read(graph):
    return Case(graph).read(0)


def train(graph, settings, seed):
    """Return one run's validation accuracy, and the share of nodes that it routes by curvature."""
    runtime = Runtime.choose("cpu", threads=1)
    with runtime.in_use(gradients=True), quietly():
        trainer = EnsembleTrainer(*read(graph), [settings], seed, runtime)
        try:
            predictor = trainer.start(settings).train()
        except DivergenceError:
            return {"accuracy": 0.0, "agreement": 0.0}
        by_gate = predictor.predict(trainer.prepared).routing.log_weights.argmax(0)
        curvature = torch.tensor(trainer.prepared.curvature_profile(settings)[:, 0])
    agreement = (by_gate == regions(curvature, settings.curvature_threshold)).float().mean()
    return {"accuracy": round(predictor.best.val_score, 4), "agreement": round(agreement.item(), 4)}


def merit(record):
    return mean(
        run["accuracy"] - SHORTFALL_COST * max(WANTED_AGREEMENT - run["agreement"], 0)
        for run in record["runs"].values()
    )


def journal(kind):
    return RESULTS / "paper-search" / f"{kind}.jsonl"


def records(kind, is_final):
    """Return the recorded trials, or else the finalists' runs."""
    lines = journal(kind).read_text().splitlines() if journal(kind).exists() else []
    return [r for r in map(json.loads, lines) if (r["seed"] in FINAL_SEEDS) == is_final]


def run_and_record(kind, values, seed, graphs):
    runs = {graph: train(graph, settings_of(kind, values), seed) for graph in graphs}
    record = {"seed": seed, "values": values, "runs": runs}
    journal(kind).parent.mkdir(exist_ok=True)
    with journal(kind).open("a") as file:
        file.write(json.dumps(record) + "\n")
    print(f"{kind}, seed {seed}: {merit(record):.2%}", flush=True)


def suggest(trials):
    """Return the values that Optuna's TPE sampler proposes after these trials."""
    # Searching each value's position in its list lets the sampler use their order.
    positions = {n: optuna.distributions.IntDistribution(0, len(v) - 1) for n, v in SPACE.items()}
    sampler = optuna.samplers.TPESampler(seed=len(trials), n_startup_trials=2, multivariate=True)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for trial in trials:
        params = {name: SPACE[name].index(value) for name, value in trial["values"].items()}
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=positions, value=merit(trial))
        )
    return {name: SPACE[name][index] for name, index in study.ask(positions).params.items()}


def finalists(kind):
    ranked = sorted(records(kind, is_final=False), key=merit, reverse=True)
    distinct = {json.dumps(trial["values"], sort_keys=True): trial["values"] for trial in ranked}
    return list(distinct.values())[: KINDS[kind].finalists]


def winner(kind):
    """Return the settings of the finalist that did best with the new seeds."""
    runs = records(kind, is_final=True)
    best = max(finalists(kind), key=lambda v: mean(merit(r) for r in runs if r["values"] == v))
    return settings_of(kind, best)


def search(name):
    kind = KINDS[name]
    while (number := len(trials := records(name, is_final=False))) < kind.trials:
        values = START | kind.starts[number] if number < len(kind.starts) else suggest(trials)
        run_and_record(name, values, 100 + number, kind.graphs)
    done = [(record["values"], record["seed"]) for record in records(name, is_final=True)]
    for values in finalists(name):
        for seed in FINAL_SEEDS:
            if (values, seed) not in done:
                run_and_record(name, values, seed, kind.graphs + kind.final_graphs)
    print(f"{name}: {winner(name).changes}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=", ".join(KINDS))
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for name in parser.parse_args().kinds or KINDS:
        search(name)
