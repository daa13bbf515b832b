"""The tables of link prediction, for `tables.py`."""

import pandas as pd
from common import recorded
from links import CONTROLLED, RUNS, SEAL, SPLITS, VARIANTS
from nodes import read_results

from geomoe.experiments.summary import paired_difference

TITLES = {"cora": "Cora", "airport": "Airport", "bitcoin-otc": "Bitcoin OTC"}
AUC = "roc_auc_uniform"  # As in the papers that these figures stand beside.
HEURISTICS = ("resource allocation", "popularity")
COMPARISONS = [
    ("The edge's curvature", "curvature", "Pair features alone", "pairs"),
    ("The experts", "default", "Pair features with that curvature", "curvature"),
    ("Both, as the default has", "default", "Pair features alone", "pairs"),
    ("Three experts", "default", "One flat expert", "flat"),
]


def _runs(name, splits=None):
    """A variant's runs by graph. It must have all that are planned."""
    runs, splits = pd.DataFrame(read_results(RUNS)), splits or VARIANTS[name].splits
    runs = runs[(runs["variant"] == name) & (runs["split"] < runs["graph"].map(splits))]
    assert runs["graph"].value_counts().to_dict() == splits, name
    return runs.groupby("graph")


def _means(name, splits=None):
    return _runs(name, splits).mean(numeric_only=True)


def _title(graph):
    return TITLES.get(graph, graph if graph in SEAL else f"`{graph}`")


def seal():
    auc = _runs("default")["seal_auc"]
    ours, deviation = (100 * own[list(SEAL)] for own in (auc.mean(), auc.std()))
    return [
        ["ROC AUC", *SEAL, "Mean"],
        ["GeoMoE", *(f"{ours[g]:.1f} ± {deviation[g]:.1f}" for g in SEAL), f"{ours.mean():.1f}"],
        ["SEAL", *map(str, SEAL.values()), f"{pd.Series(SEAL).mean():.1f}"],
    ]


def link_ranking():
    rows = [
        [
            *("", "ROC AUC", "MRR", "Hits at 10", "Recall at 10"),
            *("Resource allocation's recall", "Popularity's", "Over the better"),
        ]
    ]
    means = 100 * _means("default")
    for graph in (graph for graph in SPLITS if graph not in SEAL):
        own = means.loc[graph]
        rivals = [own[f"{name}: recall_at_10"] for name in HEURISTICS]
        scores = [*own[[AUC, "mrr", "hits_at_10", "recall_at_10"]], *rivals]
        ratio = own["recall_at_10"] / max(rivals)
        rows.append([_title(graph), *(f"{score:.1f}" for score in scores), f"{ratio:.2f} times"])
    return rows


def link_controls():
    def gap(first, second, metric):
        """In bold where the interval excludes zero."""
        scores = ((100 * _means(name, CONTROLLED)[metric]).to_dict() for name in (first, second))
        difference, margin = paired_difference(*scores)
        text = f"{round(difference, 2) + 0.0:+.2f} ± {margin:.2f}"
        return f"**{text}**" if abs(difference) > margin else text

    return [
        ["Added", "To", "ROC AUC", "Recall at 10"],
        *(
            [title, to, *(gap(name, control, metric) for metric in (AUC, "recall_at_10"))]
            for title, name, to, control in COMPARISONS
        ),
    ]


def link_times():
    first = VARIANTS["distance"].splits
    ours, plain = (_means(name, first).loc[list(first)] for name in ("default", "distance"))
    rows = [
        ["", "CPU seconds", "The distance decoder's", "Ratio", "Its ROC AUC", "Its recall at 10"]
    ]
    for graph, own in plain.iterrows():
        seconds = ours.loc[graph, "cpu_seconds"], own["cpu_seconds"]
        scores = (f"{100 * own[metric]:.1f}" for metric in (AUC, "recall_at_10"))
        ratio = f"{seconds[0] / seconds[1]:.1f}"
        rows.append([_title(graph), *(f"{each:.0f}" for each in seconds), ratio, *scores])
    return rows


def link_scale():
    rows = [["The top ten for every node", "Suggestions", "`train`", "`predict`"]]
    for graph, own in recorded("links", "suggestions").items():
        costs = (
            f"{own[c]['seconds']:.0f} s, {own[c]['mb'] / 1024:.1f} GB" for c in ("train", "predict")
        )
        rows.append([f"`{graph}`", f"{own['rows']:,}", *costs])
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
