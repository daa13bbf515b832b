"""Make every run behind the published figures on the paper's graphs, as `geomoe benchmark` would.

    python benchmarks/accuracy.py [--jobs N] [--graphs A,B] [--models A,B] [SECTION]...

Runs that are already in results/accuracy are skipped. `tables.py` and `figures.py` copy the results
into the docs. Table and figure numbers refer to the paper.
"""

import argparse
import logging
from dataclasses import replace
from functools import partial

import torch
from common import CORES, RESULTS, commit_name
from torch_geometric.transforms import LargestConnectedComponents, RandomNodeSplit

from geomoe.datasets import load_dataset
from geomoe.experiments.benchmark import Case, Results, run_benchmark
from geomoe.tasks import load_task

RECORDED = Results(RESULTS / "accuracy")
DATASETS = ("cora", "citeseer", "pubmed", "photo", "airport")
BASELINES = (
    *("mlp", "gcn", "gat", "sgc", "graphcon", "nodeformer", "acmp", "sgformer", "rncgln", "dgmae"),
    *("hgnn", "hgcn", "gil", "hgat", "lgcn", "hybonet", "motifrgc", "lresnet", "graphmore"),
    "kappa-gcn",
)
TOO_SLOW = {("pubmed", "rncgln")}  # These cells of table 1 are not run.
TABLE_1_TRIALS = 5
CITATIONS = DATASETS[:3]
# With few labels and their authors' dropout of 0.9, these need hundreds of epochs to improve.
SLOW_STARTERS = ("hybonet", "lresnet")

NO_ALIGNMENT, NO_CONTRAST = {"alignment_weight": 0}, {"contrastive_weight": 0}
# The variants of table 2, under the paper's letters.
ABLATIONS = {
    "a": {"experts": "euclidean"},
    "b": {"experts": "hyperbolic"},
    "c": {"experts": "spherical"},
    "d": {"experts": "euclidean,hyperbolic"},
    "e": {"experts": "euclidean,spherical"},
    "f": {"experts": "hyperbolic,spherical"},
    "g": NO_ALIGNMENT | NO_CONTRAST,
    "h": NO_CONTRAST,
    "i": NO_ALIGNMENT,
}
# Each of these undoes one choice of the recipe `paper`, except that the two values of the
# smoothing are Photo's and Cora's.
CHOICES = {
    "A linear head after two layers": {"graph_head": False, "num_layers": 2},
    "Weight decay and dropout on the gate": {"regularise_gate": True},
    "A gate with one hidden layer": {"deep_gate": False},
    "No warm-up of the gate": {"gate_warmup": 0},
    "Smoothing of 0.01": {"curvature_smoothing": 0.01},
    "Smoothing of 2": {"curvature_smoothing": 2.0},
}
CHOICES_ON = ("cora", "photo")
SHUFFLED = {"shuffle_curvature": True}
CONTROLS = {
    "three Euclidean experts": {"hyperbolic_layer": "gat", "spherical_layer": "gcn"},
    "shuffled curvature": SHUFFLED,
}
IN_BATCHES = {"batch_size": 1024, "max_epochs": 40, "validation_interval": 2}
AIRPORT_CHECKS = {
    "an MLP on the same bins, with no edges": {
        **{"model": "mlp", "feature_bins": 128, "hidden_channels": 32, "input_dropout": 0},
        **{"dropout": 0.2, "weight_decay": 0.001, "max_epochs": 300, "monitor": "loss"},
    },
    "GeoMoE without bins, in four residual layers": {
        **{"preset": "deep", "num_layers": 4, "structural_features": False, "dropout": 0.1},
        **{"learning_rate": 0.005, "weight_decay": 1e-4},
        **{"max_epochs": 600, "patience": 200, "monitor": "score"},
    },
}
APPROXIMATIONS = ("sinkhorn", "jost-liu", "jaccard")
SHAPES = ("demo-grid", "demo-tree", "demo-ring", "demo")
# The datasets and values of figures 4 and 5.
SWEPT = ("pubmed", "photo")
SWEEPS = {"curvature_threshold": (1e-5, 1e-4, 1e-3, 1e-2, 1e-1), "negatives": (2, 3, 4, 10, 20)}


def paper(dataset, settings=None, seeds=5):
    return Case(dataset, "paper", settings or {}, seeds)


def with_choice(dataset, settings, seeds=5):
    """Return the recipe `paper` with these settings, sharing its runs if they change nothing."""
    smoothing, negatives = (2.0, 10) if dataset in CITATIONS else (0.01, 4)
    shipped = {
        "curvature_smoothing": smoothing,
        "negatives": negatives,
        "curvature_threshold": 1e-4,
    }
    return paper(dataset, {} if settings.items() <= shipped.items() else settings, seeds)


def auto(dataset):
    return Case(dataset, seeds=5)


def tuned(dataset, settings=None, seeds=10):
    return Case(dataset, "tuned", settings or {}, seeds)


def at_width_16(dataset, model):
    """Return a case of table 1: the paper's width and grid, and one attention head."""
    if model == "geomoe":
        return paper(dataset, seeds=10)
    max_epochs, patience = (1000, 100) if dataset == "airport" else (400, 60)
    if model in SLOW_STARTERS and dataset in CITATIONS:
        max_epochs, patience = 1000, 400
    fixed = {"model": model, "hidden_channels": 16, "heads": 1}
    epochs = {"max_epochs": max_epochs, "patience": patience, "validation_interval": 4}
    return Case(dataset, "paper", fixed | epochs, trials=TABLE_1_TRIALS)


def swept(dataset, setting, value):
    """Return one point of a sweep."""
    return with_choice(dataset, {setting: value}, seeds=3)


def as_released(model, **settings):
    """Return a baseline on Cora, with the settings that its authors released."""
    return Case("cora", "auto", {"model": model, **settings})


class OnLargestComponent(Case):
    """The split of ACMP's authors: 20 random nodes of each class train, and 1,360 validate."""

    @property
    def key(self):
        return f"{super().key} largest-component"

    def read(self, seed):
        torch.manual_seed(seed)
        split = RandomNodeSplit("test_rest", num_train_per_class=20, num_val=1360)
        data = split(LargestConnectedComponents()(load_dataset(self.data)))
        return load_task("node", data, split_seed=seed)


def baseline_checks():
    """Return, by title, the cases that test why some baselines score below the paper's figures."""
    classifier = {"hidden_channels": 32, "dropout": 0.7, "weight_decay": 0.0}
    longer = {"model": "dgmae", "pretrain_epochs": 1000}
    longest = {"model": "dgmae", "pretrain_epochs": 2000, "feature_scaling": "row"}
    return {
        "`acmp`, under its authors' split": OnLargestComponent("cora", "auto", {"model": "acmp"}),
        "`acmp`, with `input_dropout=0.8`": as_released("acmp", input_dropout=0.8),
        "`graphmore`, with `freeze_experts=false`": as_released("graphmore", freeze_experts=False),
        "A GCN like `graphmore`'s classifier, with no experts": as_released("gcn", **classifier),
        "`dgmae`, with five times the pre-training": Case("cora", "auto", longer, seeds=2),
        "`dgmae`, with ten times, and row scaling": Case("cora", "auto", longest, seeds=2),
    }


def narrow_checks():
    """Return, by title, the cases that test why three cells of table 1 stay low."""

    def changed(dataset, model, **settings):
        case = at_width_16(dataset, model)
        return replace(case, settings=case.settings | settings, trials=0)

    sgc, dgmae = partial(changed, "airport", "sgc"), partial(changed, "airport", "dgmae")
    hgnn = partial(changed, "citeseer", "hgnn")
    return {
        "`sgc` on Airport": sgc(num_layers=1),
        "The same, with each feature cut into 32 bins": sgc(num_layers=1, feature_bins=32),
        "`dgmae` on Airport": dgmae(),
        "The same, with its encoder trained on the labels": dgmae(pretrain_epochs=0),
        "`hgnn` on CiteSeer": hgnn(),
        "The same, unscaled and with weight decay of 0.02": hgnn(
            feature_scaling="none", weight_decay=0.02
        ),
    }


def links(dataset, model):
    """Return a link prediction case with the distance decoder, which the baselines use too."""
    decoder = {"link_decoder": "distance"} if model == "geomoe" else {}
    return Case(dataset, "auto", {"model": model} | decoder, task="link")


def sections():
    """Return all cases, by the section name that the command line takes."""
    return {
        "paper": [paper(d, seeds=10) for d in DATASETS],
        "auto": [auto(d) for d in DATASETS],
        "tuned": [tuned(d) for d in DATASETS],
        "controls": [tuned(d, control, 5) for d in DATASETS for control in CONTROLS.values()],
        "airport": [tuned("airport", check, 5) for check in AIRPORT_CHECKS.values()],
        "table-1": [
            at_width_16(d, model)
            for d in DATASETS
            for model in (*BASELINES, "geomoe")
            if (d, model) not in TOO_SLOW
        ],
        "single-experts": [paper(d, ABLATIONS[v], seeds=10) for d in DATASETS for v in "abc"],
        "table-2": [
            paper(d, variant)
            for d in DATASETS
            for variant in (*(ABLATIONS[v] for v in "defghi"), SHUFFLED)
        ],
        "paper-choices": [with_choice(d, c) for d in CHOICES_ON for c in CHOICES.values()],
        "shapes": [paper(d, s) for d in SHAPES for s in [{}, *(ABLATIONS[v] for v in "abc")]],
        "sweeps": [swept(d, key, v) for d in SWEPT for key in SWEEPS for v in SWEEPS[key]],
        "approximations": [
            paper(d, {"curvature_method": m}, seeds=3) for d in DATASETS for m in APPROXIMATIONS
        ],
        "batches": [tuned("photo", IN_BATCHES, 5)],
        "as-released": [as_released(model) for model in BASELINES[1:]],
        "baseline-checks": [*baseline_checks().values()],
        "narrow-checks": [*narrow_checks().values()],
        "links": [links(d, m) for d in ("cora", "airport") for m in ("geomoe", "gcn", "hgcn")],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(sections()))
    parser.add_argument("--jobs", type=int, default=CORES)
    parser.add_argument("--graphs", help="run only these graphs, separated by commas")
    parser.add_argument("--models", help="run only these models, separated by commas")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    planned = sections()
    for name in options.sections or planned:
        cases = [c for c in planned[name] if c.data in (options.graphs or c.data).split(",")]
        if options.models:
            models = options.models.split(",")
            cases = [c for c in cases if c.settings.get("model", "geomoe") in models]
        run_benchmark(cases, Results(RECORDED.folder, commit_name()), options.jobs)
