"""The tables of docs/benchmarks/nodes.md. `tables.py` writes them into the page."""

import numpy as np
import pandas as pd
from nodes import OURS, RIVALS, SPLITS, TASKS, VARIANTS, WIDTHS, read_results

from geomoe.experiments.summary import paired_difference

RIVAL_TITLES = {"trees": "Trees", "gcn": "GCN", "sage": "SAGE", "gat": "GAT"}
SCORES = {"accuracy": "Accuracy", "roc_auc": "ROC AUC", "r2": "R²"}
COMPARISONS = [
    ("The default", "default", "One Euclidean expert", "flat"),
    ("The default", "default", "Shuffled curvature", "shuffled"),
    *((f"Width {w}", f"width {w}", "Three Euclidean experts", f"width {w}, flat") for w in WIDTHS),
    ("Few labels", "few labels", "One Euclidean expert", "few labels, flat"),
    ("Few labels, curvature as weights", "few labels, weighted", "No weights", "few labels"),
    (
        "Few labels, curvature as weights",
        "few labels, weighted",
        "Overlap as weights",
        "few labels, weighted by overlap",
    ),
]


def means(name):
    """Return a model's mean results by task, and check that no split is missing."""
    is_rival = name in RIVAL_TITLES
    runs = pd.DataFrame(read_results(RIVALS if is_rival else OURS))
    by_task = runs[runs["rival" if is_rival else "variant"] == name].groupby("task")
    tasks = [*(TASKS if is_rival else VARIANTS[name].tasks)]
    unfinished = {task for task in tasks if by_task.size().get(task) != SPLITS}
    assert unfinished <= ({"github"} if name == "gat" else set()), (name, unfinished)
    return by_task.mean(numeric_only=True).reindex(tasks)


def gap(first, second):
    """Format the paired difference of two sets of scores, in bold if its interval excludes zero."""
    difference, margin = paired_difference(first, second)
    text = f"{round(difference, 1) + 0.0:+.1f} ± {margin:.1f}"
    return f"**{text}**" if abs(difference) > margin else text


def _format(value, form=".1f"):
    return "" if np.isnan(value) else format(value, form)


def _test_scores():
    return means("default")["test"], pd.DataFrame({r: means(r)["test"] for r in RIVAL_TITLES})


def node_tasks():
    ours, rivals = _test_scores()
    best = rivals.max(axis=1)
    rows = [["Task", "Score", "GeoMoE", *RIVAL_TITLES.values(), "Lead over the best other model"]]
    for task, (_, metric) in TASKS.items():
        scores = map(_format, (ours[task], *rivals.loc[task]))
        rows.append([f"`{task}`", SCORES[metric], *scores, f"{ours[task] - best[task]:+.1f}"])
    overall = map(_format, (ours.mean(), *rivals.mean(skipna=False)))
    return [*rows, ["Mean", "", *overall, gap(ours.to_dict(), best.to_dict())]]


def node_summary():
    ours, rivals = _test_scores()
    others = [rivals["trees"], rivals.drop(columns="trees").max(axis=1)]
    return [
        ["", "GeoMoE", "Boosted trees", "The best of tuned GCN, SAGE and GAT"],
        ["Mean test score", *(_format(scores.mean()) for scores in (ours, *others))],
        ["Tasks where GeoMoE is ahead", "", *(str((ours > scores).sum()) for scores in others)],
    ]


def ensemble_parts():
    table = pd.concat([means("default"), means("acm")])
    parts = {
        "Without trees": "test_without_trees",
        "Our trees alone": "test_of_trees",
        "The candidate that validates best": "test_of_best_candidate",
    }
    scores = table[["test", *parts.values()]]
    rows = [[f"`{task}`", *map(_format, row)] for task, row in scores.iterrows()]
    gaps = (gap(table["test"].to_dict(), table[part].to_dict()) for part in parts.values())
    return [
        ["Task", "The default", *parts],
        *rows,
        ["Mean of the twelve tasks", *map(_format, scores.loc[[*TASKS]].mean())],
        ["The default's lead, over all thirteen", "", *gaps],
    ]


def validation_optimism():
    runs = means("default")
    kinds = {"In sample": "val_in_sample", "Out of fold, as printed": "val"}
    return [
        ["Validation score", "Mean", "Above the test score by"],
        *(
            [title, _format(runs[key].mean()), gap(runs[key].to_dict(), runs["test"].to_dict())]
            for title, key in kinds.items()
        ),
    ]


def node_costs():
    ours, trees = means("default"), means("trees")
    table = pd.DataFrame(
        {
            "Calibration error": ours["calibration_error"],
            "Coverage of the 90% interval": ours["coverage"],
            "Predictions that change with one expert": ours["changed_without_experts"],
            "CPU seconds: GeoMoE": ours["cpu_seconds"],
            "CPU seconds: trees": trees["cpu_seconds"] + trees["feature_seconds"],
        }
    ).rename(index="`{}`".format)
    table.loc["Mean"] = table.mean()
    forms = ".3f", ".1%", ".1%", ".0f", ".0f"
    return [
        ["Task", *table],
        *([task, *map(_format, row, forms)] for task, row in table.iterrows()),
    ]


def geometry():
    rows = [["Model", "Control", "Tasks", "Model's score", "Control's score", "Difference"]]
    for title, name, control_title, control_name in COMPARISONS:
        control = means(control_name)["test"]
        model = means(name)["test"][control.index]
        scores = (f"{side.mean():.1f}" for side in (model, control))
        difference = gap(model.to_dict(), control.to_dict())
        rows.append([title, control_title, str(len(model)), *scores, difference])
    return rows
