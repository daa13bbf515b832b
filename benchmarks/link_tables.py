"""The tables of docs/benchmarks/links.md. `tables.py` writes them into the page."""

import pandas as pd
from common import recorded
from links import CONTROLLED, RUNS, SEAL, SPLITS, VARIANTS
from nodes import read_results

from geomoe.experiments.summary import paired_difference

TITLES = {"cora": "Cora", "airport": "Airport", "bitcoin-otc": "Bitcoin OTC"}
AUC = "roc_auc_uniform"  # The papers that we compare with use uniform negative pairs.
HEURISTICS = ("resource allocation", "popularity")
COMPARISONS = [
    ("The edge's curvature", "curvature", "Pair features alone", "pairs"),
    ("The experts", "full", "Pair features with that curvature", "curvature"),
    ("Both", "full", "Pair features alone", "pairs"),
    ("Three experts", "full", "One Euclidean expert", "flat"),
]


def _runs(name, splits=None):
    """Return a variant's runs, grouped by graph, and check that no split is missing."""
    runs, splits = pd.DataFrame(read_results(RUNS)), splits or VARIANTS[name].splits
    runs = runs[(runs["variant"] == name) & (runs["split"] < runs["graph"].map(splits))]
    assert runs["graph"].value_counts().to_dict() == splits, name
    return runs.groupby("graph")


def _means(name, splits=None):
    return _runs(name, splits).mean(numeric_only=True)


def _title(graph):
    return TITLES.get(graph, graph if graph in SEAL else f"`{graph}`")


def seal():
    auc = _runs("full")["seal_auc"]
    ours, deviation = (100 * statistic[list(SEAL)] for statistic in (auc.mean(), auc.std()))
    return [
        ["ROC AUC", *SEAL, "Mean"],
        ["GeoMoE", *(f"{ours[g]:.1f} ± {deviation[g]:.1f}" for g in SEAL), f"{ours.mean():.1f}"],
        ["SEAL", *map(str, SEAL.values()), f"{pd.Series(SEAL).mean():.1f}"],
    ]


def link_ranking():
    rows = [
        [
            *("", "ROC AUC", "MRR", "Hits at 10", "Recall at 10"),
            *(
                "Recall of resource allocation",
                "Recall of popularity",
                "Recall relative to the better heuristic",
            ),
        ]
    ]
    means = 100 * _means("full")
    for graph in (graph for graph in SPLITS if graph not in SEAL):
        result = means.loc[graph]
        heuristics = [result[f"{name}: recall_at_10"] for name in HEURISTICS]
        scores = [*result[[AUC, "mrr", "hits_at_10", "recall_at_10"]], *heuristics]
        ratio = result["recall_at_10"] / max(heuristics)
        rows.append([_title(graph), *(f"{score:.1f}" for score in scores), f"{ratio:.2f} times"])
    return rows


def link_controls():
    def gap(first, second, metric):
        """Format the paired difference of two variants, in bold if its interval excludes zero."""
        scores = ((100 * _means(name, CONTROLLED)[metric]).to_dict() for name in (first, second))
        difference, margin = paired_difference(*scores)
        text = f"{round(difference, 2) + 0.0:+.2f} ± {margin:.2f}"
        return f"**{text}**" if abs(difference) > margin else text

    return [
        ["What is added", "Compared with", "ROC AUC", "Recall at 10"],
        *(
            [title, to, *(gap(name, control, metric) for metric in (AUC, "recall_at_10"))]
            for title, name, to, control in COMPARISONS
        ),
    ]


def link_times():
    splits = VARIANTS["distance"].splits
    ours, distance = (_means(name, splits).loc[list(splits)] for name in ("full", "distance"))
    rows = [
        [
            "",
            "Learned decoder: CPU seconds",
            "Distance decoder: CPU seconds",
            "Ratio",
            "Distance decoder: ROC AUC",
            "Distance decoder: recall at 10",
        ]
    ]
    for graph, result in distance.iterrows():
        seconds = ours.loc[graph, "cpu_seconds"], result["cpu_seconds"]
        scores = (f"{100 * result[metric]:.1f}" for metric in (AUC, "recall_at_10"))
        ratio = f"{seconds[0] / seconds[1]:.1f}"
        rows.append([_title(graph), *(f"{value:.0f}" for value in seconds), ratio, *scores])
    return rows


def link_scale():
    rows = [["Graph", "Suggestions", "`train`", "`predict`"]]
    for graph, result in recorded("links", "suggestions").items():
        costs = (
            f"{result[c]['seconds']:.0f} s, {result[c]['mb'] / 1024:.1f} GB"
            for c in ("train", "predict")
        )
        rows.append([f"`{graph}`", f"{result['rows']:,}", *costs])
    return rows


def link_chance():
    figures = recorded("links", "chance")
    titles = {"chance": "Mean `chance`", "came_true": "Share that came true"}
    return [
        ["In percent", *SEAL],
        *(
            [title, *(f"{100 * figures[g][key]:.1f}" for g in SEAL)]
            for key, title in titles.items()
        ),
    ]
