"""The tables of docs/benchmarks/embedding.md. `tables.py` writes them into the page."""

import pandas as pd
from common import recorded
from embedding import CONTROLS, DIMENSIONS, GRAPHS, PUBLISHED, RUNS, SEEDS
from nodes import read_results

from geomoe.embedding.spaces import NAMES
from geomoe.experiments.summary import mean_and_deviation

_HEADER = [f"`{graph}`" for graph in GRAPHS]


def _runs(section, **case):
    """Return the matching runs of each graph, and check that no seed is missing."""
    runs = pd.DataFrame(read_results(RUNS))
    for name, value in {"section": section, **case}.items():
        runs = runs[runs[name] == value]
    by_graph = [runs[runs["graph"] == graph] for graph in GRAPHS]
    assert all(sorted(graph_runs["seed"]) == list(SEEDS) for graph_runs in by_graph), (
        section,
        case,
    )
    return by_graph


def _mean_and_deviation(values, digits=2):
    return mean_and_deviation(dict(enumerate(100 * pd.Series(values))), digits)


def _chosen_spaces(runs):
    return ", ".join(runs["space"].value_counts().index)


def _published(index, form):
    return [format(PUBLISHED[graph][index], form) if graph in PUBLISHED else "" for graph in GRAPHS]


def embedding_records():
    distance, ranking = (_runs("records", objective=name) for name in ("distance", "ranking"))
    return [
        ["10 dimensions, in percent", *_HEADER],
        ["**Distortion**: the best published", *_published(0, ".2f")],
        ["The default", *(_mean_and_deviation(runs["distortion"]) for runs in distance)],
        ["Chosen space", *map(_chosen_spaces, distance)],
        [
            "New nodes, placed after the fit",
            *(_mean_and_deviation(runs["distortion"]) for runs in _runs("placing")),
        ],
        [
            "Old nodes, once the new ones are added",
            *(_mean_and_deviation(runs["old_distortion"]) for runs in _runs("placing")),
        ],
        ["**Mean average precision**: the best published", *_published(1, ".1f")],
        ["`--objective ranking`", *(_mean_and_deviation(runs["precision"], 1) for runs in ranking)],
        ["Chosen space", *map(_chosen_spaces, ranking)],
        [
            "`--objective ranking` in Euclidean space",
            *(_mean_and_deviation(r["euclidean_precision"], 1) for r in ranking),
        ],
        [
            "`--objective distance`",
            *(_mean_and_deviation(runs["precision"], 1) for runs in distance),
        ],
    ]


def embedding_spaces():
    rows = [["Dimensions", "Space", *_HEADER]]
    for dimensions in DIMENSIONS:
        variants = [*NAMES[:5], *CONTROLS, *NAMES[5:]]
        runs = {name: _runs("spaces", variant=name, dimensions=dimensions) for name in variants}
        lowest = [
            min(by_graph[i]["distortion"].mean() for by_graph in runs.values())
            for i in range(len(GRAPHS))
        ]
        for name, by_graph in runs.items():
            cells = [
                ("**{}**" if graph_runs["distortion"].mean() == best else "{}").format(
                    _mean_and_deviation(graph_runs["distortion"])
                )
                for graph_runs, best in zip(by_graph, lowest, strict=True)
            ]
            rows.append([str(dimensions), f"mixture, {name}" if name in CONTROLS else name, *cells])
        if dimensions < 10:
            chosen = _runs("spaces", variant="auto", dimensions=dimensions)
            rows.append(
                [
                    str(dimensions),
                    "auto",
                    *(_mean_and_deviation(graph_runs["distortion"]) for graph_runs in chosen),
                ]
            )
    return rows


def embedding_speed():
    titles = {
        "auto": "The default",
        "euclidean": "`--space euclidean`",
        "classical_mds": "scikit-learn's `MDS`, from classical scaling",
        "random": "scikit-learn's `MDS`, from a random start",
    }
    means = {
        name: pd.DataFrame(runs).mean() for name, runs in recorded("embedding", "speed").items()
    }
    rows = [["`inf-power`, 10 dimensions", "Seconds", "Time relative to the default", "Distortion"]]
    for name, title in titles.items():
        seconds, distortion = means[name][["seconds", "distortion"]]
        ratio = seconds / means["auto"]["seconds"]
        rows.append([title, f"{seconds:.0f}", f"{ratio:.1f}", f"{distortion:.2%}"])
    return rows


def embedding_arxiv():
    def estimate(scores, name):
        return (
            f"{100 * scores[name]:.2f} ± {100 * (scores[f'{name}_interval'][1] - scores[name]):.2f}"
        )

    rows = [
        ["arxiv", "Seed", "Space", "Score", "Score in Euclidean space", "Seconds", "Peak memory"]
    ]
    for objective, name in [("distance", "distortion"), ("ranking", "mean_average_precision")]:
        for seed, run in enumerate(recorded("embedding", "arxiv")[objective]):
            scores = estimate(run, name), estimate(run["euclidean"], name)
            cost = f"{run['seconds']:.0f}", f"{run['mb'] / 1024:.1f} GB"
            rows.append(
                [name.replace("_", " ").capitalize(), str(seed), run["space"], *scores, *cost]
            )
    return rows
