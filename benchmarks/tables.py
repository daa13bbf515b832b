"""Rewrite the manual's generated tables from the raw results, without training anything.

    python benchmarks/tables.py

A table stands between `<!-- table: NAME -->` and `<!-- end -->`, where NAME is a function here
or in one of the `*_tables.py` modules. The function returns the rows, with the header first.
The defaults and descriptions in the tables of settings are copied from the code.
"""

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import accuracy as plan
import curvature_tables
import embedding_tables
import explanation_tables
import gate
import graphs
import link_tables
import linked
import live
import long_tail
import node_tables
import numpy as np
import pandas as pd
import retraining
import scale_tables
from common import RESULTS
from node_tables import gap
from quoted import TABLE_1

from geomoe.config.settings import Settings
from geomoe.experiments.summary import mean_and_deviation, percentages

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [DOCS.parent / "README.md", *DOCS.rglob("*.md")]
SCALE = json.loads((RESULTS / "scale.json").read_text())
TITLES = {
    **{"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed", "photo": "Photo"},
    "airport": "Airport",
}
HEADER = ["", *(TITLES[dataset] for dataset in plan.DATASETS)]
VARIANTS = {
    **{"a": "Euclidean", "b": "Hyperbolic", "c": "Spherical", "d": "Euclidean, hyperbolic"},
    **{"e": "Euclidean, spherical", "f": "Hyperbolic, spherical", "g": "All three, neither loss"},
    **{"h": "All three, alignment only", "i": "All three, contrast only"},
}


def scores(case, *path):
    """Return a case's scores in percent by seed, and check that no seed is missing."""
    main_metric = "roc_auc_uniform" if case.task == "link" else "accuracy"
    by_seed = percentages(case, plan.RECORDED, *path or ("test", main_metric))
    assert len(by_seed) == case.seeds, f"{case.data}, {case.key}: {len(by_seed)} runs"
    return by_seed


def spread(case, *path):
    return mean_and_deviation(scores(case, *path))


def mean(case, *path):
    return f"{np.mean([*scores(case, *path).values()]):.1f}"


def mean_and_gap(case, reference):
    return f"{mean(case)} ({gap(scores(case), scores(reference))})"


def dataset_row(title, cell):
    return [title, *map(cell, plan.DATASETS)]


def headline():
    def precisely(case):
        return mean_and_deviation(scores(case), digits=2)

    return [
        HEADER,
        ["The paper claims", *(f"{claim:.2f}" for claim in TABLE_1["geomoe"])],
        dataset_row("`--recipe paper`", lambda d: precisely(plan.paper(d, seeds=10))),
        dataset_row("**The default**, `auto`", lambda d: precisely(plan.auto(d))),
        dataset_row("`--recipe tuned`", lambda d: precisely(plan.tuned(d))),
    ]


def routing():
    def agreement(dataset):
        return mean(plan.paper(dataset, seeds=10), "routing", "agreement")

    def commonest_region(dataset):
        shares = plan.RECORDED.runs(plan.paper(dataset))[0].scores["routing"]["by_curvature"]
        return f"{100 * max(shares.values()):.1f}"

    def largest_weight(dataset):
        bins = pd.read_json(gate.WEIGHTS).query("graph == @dataset")
        return f"{100 * np.average(bins['largest'], weights=bins['nodes']):.1f}"

    return [
        HEADER,
        dataset_row("Agreement with curvature", agreement),
        dataset_row("Agreement of the best constant choice of expert", commonest_region),
        dataset_row("Mean weight of the heaviest expert, at seed 0", largest_weight),
    ]


def other_scores():
    def row(title, case, *path):
        return dataset_row(title, lambda d: mean(case(d), *path))

    changed = "The default: predictions that change if the Euclidean expert serves every node"
    return [
        HEADER,
        row("`--recipe paper`: macro-F1", partial(plan.paper, seeds=10), "test", "macro_f1"),
        row("The default: macro-F1", plan.auto, "test", "macro_f1"),
        row(changed, plan.auto, "routing", "changed_without_experts"),
    ]


def gate_transfer():
    means = 100 * pd.read_json(gate.TRANSFER).groupby("graph").mean()
    titles = {
        "seen": "The half that it trained on",
        "unseen": "The other half",
        "constant": "The best constant choice of expert, on the other half",
    }
    rows = ([t, *(f"{means[key][d]:.1f}" for d in plan.DATASETS)] for key, t in titles.items())
    return [["The gate's agreement with curvature", *HEADER[1:]], *rows]


def paper_choices():
    def cells(dataset, settings):
        case, recipe = plan.with_choice(dataset, settings), plan.paper(dataset)
        accuracy = mean(case) if case == recipe else mean_and_gap(case, recipe)
        return [accuracy, mean(case, "routing", "agreement")]

    kinds = ("accuracy", "agreement")
    rows = [["", *(f"{TITLES[d]}: {kind}" for d in plan.CHOICES_ON for kind in kinds)]]
    for title, settings in ({"The recipe": {}} | plan.CHOICES).items():
        rows.append([title, *(cell for d in plan.CHOICES_ON for cell in cells(d, settings))])
    return rows


def narrow_checks():
    rows = ([title, spread(case)] for title, case in plan.narrow_checks().items())
    return [["At width 16, without tuning", "Test accuracy"], *rows]


def controls():
    rows = [HEADER, dataset_row("`tuned`", lambda d: mean(plan.tuned(d, seeds=5)))]
    for title, control in plan.CONTROLS.items():
        cells = (mean_and_gap(plan.tuned(d, control, 5), plan.tuned(d)) for d in plan.DATASETS)
        rows.append([f"With {title}", *cells])
    return rows


def airport():
    checks = {"`tuned`": {}} | plan.AIRPORT_CHECKS
    rows = [[title, spread(plan.tuned("airport", check, 5))] for title, check in checks.items()]
    return [["Airport, seeds 0 to 4", "Accuracy"], *rows]


def table_1():
    def cell(model, dataset):
        is_empty = (dataset, model) in plan.TOO_SLOW
        ours = "not run" if is_empty else spread(plan.at_width_16(dataset, model))
        claims = dict(zip(plan.DATASETS, TABLE_1.get(model, ()), strict=False))
        return ours + (f" ({claims[dataset]:.1f})" if claims else "")

    return [HEADER, *(dataset_row(f"`{m}`", partial(cell, m)) for m in (*plan.BASELINES, "geomoe"))]


def against_the_paper_recipe(title, variants, seeds):
    def cell(settings, dataset):
        return mean_and_gap(plan.paper(dataset, settings, seeds), plan.paper(dataset, seeds=seeds))

    rows = (dataset_row(name, partial(cell, settings)) for name, settings in variants.items())
    return [HEADER, dataset_row(title, lambda d: mean(plan.paper(d, seeds=seeds))), *rows]


def ablations(letters):
    return {f"({letter}) {VARIANTS[letter]}": plan.ABLATIONS[letter] for letter in letters}


def single_experts():
    return against_the_paper_recipe("GeoMoE, seeds 0 to 9", ablations("abc"), seeds=10)


def table_2():
    variants = ablations("defghi") | {"Shuffled curvature": plan.SHUFFLED}
    return against_the_paper_recipe("GeoMoE, seeds 0 to 4", variants, seeds=5)


def approximations():
    variants = {f"`{method}`": {"curvature_method": method} for method in plan.APPROXIMATIONS}
    return against_the_paper_recipe("`exact`", variants, seeds=3)


def as_released():
    rows = [["Model", "Cora test accuracy", "The GeoMoE paper's table 1"]]
    for model in plan.BASELINES[1:]:
        claim = f"{TABLE_1[model][0]:.2f}" if model in TABLE_1 else "not listed"
        rows.append([f"`{model}`", spread(plan.as_released(model)), claim])
    return rows


def baseline_checks():
    rows = [["Cora", "Seeds", "Test accuracy", "The model as it ships, on those seeds"]]
    for title, case in plan.baseline_checks().items():
        model = re.search("`(.+?)`", title)[1]
        shipped = replace(plan.as_released(model), seeds=case.seeds)
        rows.append([title, str(case.seeds), spread(case), spread(shipped)])
    return rows


def links():
    metrics = {"roc_auc_uniform": "ROC AUC", "average_precision_uniform": "average precision"}
    columns = [(dataset, metric) for dataset in ("cora", "airport") for metric in metrics]
    rows = [["Test, in percent", *(f"{TITLES[d]} {metrics[m]}" for d, m in columns)]]
    for title, model, *path in [
        ("GeoMoE", "geomoe"),
        ("GCN", "gcn"),
        ("HGCN", "hgcn"),
        ("Common neighbours", "gcn", "baseline"),
    ]:
        rows.append([title, *(spread(plan.links(d, model), *path, "test", m) for d, m in columns)])
    return rows


def batches():
    full, one = (scores(plan.tuned("photo", settings, 5)) for settings in ({}, plan.IN_BATCHES))
    accuracies = SCALE["ranks_accuracy"]
    two = {seed: 100 * value for seed, value in enumerate(accuracies)}
    return [
        ["Photo, seeds 0 to 4", "Test accuracy", "Difference from the row above"],
        ["Full batch", mean_and_deviation(full), ""],
        ["Mini-batches of 1,024", mean_and_deviation(one), gap(one, full)],
        ["The same on two ranks", mean_and_deviation(two), gap(two, one)],
    ]


def arxiv():
    titles = {"geomoe": "GeoMoE", "gcn": "GCN, two layers", "deeper_gcn": "GCN, three layers"}
    rows = [
        ["arxiv", "Test accuracy", "Epochs", "Peak memory in `train`", "Peak memory in `predict`"]
    ]
    for model, title in titles.items():
        run = ({"geomoe": SCALE["arxiv"]} | SCALE["arxiv_gcns"])[model]
        peaks = [f"{run[k] / 1024:.1f} GB" if k in run else "" for k in ("train_mb", "predict_mb")]
        rows.append([title, f"{100 * run['test_accuracy']:.1f}", str(run["epochs"]), *peaks])
    return rows


def setting_row(match):
    """Return the table row of the setting that `match` names, as the code defines that setting."""
    field = Settings.model_fields[match[1]]
    default = (
        ",".join(map(str, field.default))
        if isinstance(field.default, tuple | list)
        else field.default
    )
    description = " ".join(field.description.split())
    return f"| `{match[1]}` | {str(default).lower()} | {description} |"


def with_current_tables(page):
    """Return the Markdown text of a page, with all of its generated tables brought up to date."""
    before, heading, settings = page.partition("\n## Every setting\n")
    page = before + heading + re.sub(r"(?m)^\| `(\w+)` \|.*", setting_row, settings)

    def markdown(match):
        others = vars(curvature_tables) | vars(embedding_tables) | vars(link_tables)
        others |= vars(scale_tables) | vars(long_tail) | vars(linked) | vars(graphs)
        others |= vars(live) | {"warm_starts": retraining.warm_starts}
        table = (others | vars(explanation_tables) | vars(node_tables) | globals())[match[1]]()
        header, *rows = (f"| {' | '.join(row)} |" for row in table)
        rule = "|---" * (header.count("|") - 1) + "|"
        return "\n".join([f"<!-- table: {match[1]} -->", header, rule, *rows, "<!-- end -->"])

    return re.sub(r"<!-- table: (\w+) -->.*?<!-- end -->", markdown, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(with_current_tables(path.read_text("utf-8")), "utf-8")
