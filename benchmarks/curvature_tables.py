"""The tables of docs/benchmarks/curvature.md. `tables.py` writes them into the page."""

from functools import partial

import numpy as np
from common import recorded

COMMUNITY_METHODS = {
    "ours": "**`geomoe communities`**",
    "leiden": "Leiden",
    "peer": "GraphRicciCurvature",
    "cut": "GeoMoE, the cut alone (`--no-tidy`)",
    "shuffled": "GeoMoE, with the lengths shuffled",
}


_results = partial(recorded, "curvature_features")


def _format_seconds(seconds):
    return (
        f"{1000 * seconds:.2g} ms" if seconds < 0.0995 else f"{seconds:.{2 + (seconds >= 10)}g} s"
    )


def _beside_peer(cases):
    rows = [["", "GraphRicciCurvature", "GeoMoE", "Speed-up", "Largest difference"]]
    for title, result in cases.items():
        peer, ratio, difference = ["", "", ""]
        if "ratio" in result:
            peer, ratio = _format_seconds(result["peer_seconds"]), f"{result['ratio']:.0f}"
            difference = f"{result['largest_difference']:.0e}".replace("0e+00", "0")
        rows.append([title, peer, _format_seconds(result["seconds"]), ratio, difference])
    return rows


def curvature_beside_peer():
    return _beside_peer(
        {name.title(): result for name, result in recorded("curvature", "peer").items()}
    )


def curvature_of_files():
    titles = {
        "arxiv": "[arxiv](scale.md#arxiv), read from its file",
        "github": "GitHub, which has a hub of degree 9,458, read from its file",
    }
    rows = [
        [titles[name], f"{_format_seconds(result['seconds'])}, {result['peak_mb']:.0f} MB"]
        for name, result in recorded("curvature", "large").items()
    ]
    speed_up = recorded("curvature", "threads")["photo_ratio"]
    threads = f"{speed_up:.2f} times as fast, with identical values"
    return [["Measurement", "Result"], *rows, ["Two threads against one, on Photo", threads]]


def approximations_at_scale():
    results, ratio = recorded("curvature", "scaling"), "Ratio to 1M edges"
    rows = [
        ["10M random edges", "On a prepared graph", ratio, "Including building the graph", ratio]
    ]
    for method in ("jaccard", "jost-liu"):
        runs = (results[f"{method} from {start}"] for start in ("a Graph", "an array"))
        cells = [(_format_seconds(run["10M"]), f"{run['ratio']:.1f}") for run in runs]
        rows.append([f"`{method}`", *cells[0], *cells[1]])
    return rows


def curvature_stages():
    titles = {
        "graph": "Building the graph",
        "twins": "Finding twins",
        "index": "Renumbering, indexing the hubs and ordering the edges",
        "kernel": "Masks and maximum flows",
        "rest": "Everything else",
        "total": "**The whole call**",
        "reading": "Counting common neighbours",
    }
    graphs = recorded("curvature", "stages")
    rows = [
        [title, *(f"{1000 * times[stage]:.1f} ms" for times in graphs.values())]
        for stage, title in titles.items()
    ]
    ratios = (f"{times['total'] / times['reading']:.1f}" for times in graphs.values())
    return [["", *map(str.title, graphs)], *rows, ["The whole call, relative to counting", *ratios]]


def curvature_methods():
    results = recorded("curvature", "methods")
    rows = [["Graph", "Method", "Time relative to `exact`", "Error", "Agreement"]]
    for graph in ("Cora", "CiteSeer", "PubMed", "Airport", "Photo"):
        for method in ("sinkhorn", "jost-liu", "jaccard"):
            result, exact = (results[f"{graph.lower()} {name}"] for name in (method, "exact"))
            ratio = result["seconds"] / exact["seconds"]
            error, agreement = f"{result['mean_error']:.2g}", f"{result['same_routing']:.1%}"
            rows.append([graph, f"`{method}`", f"{ratio:.2g}", error, agreement])
    return rows


def curvature_on_airport():
    titles = {
        "lengths": "Lengths",
        "exponential": "Lengths, and exponential masses",
        "weights": "Weights, which GraphRicciCurvature lacks",
        "directed": "Directions",
        "augmented": "Augmented Forman, with weights",
        "balanced": "Balanced Forman",
    }
    return _beside_peer({title: _results("airport")[key] for key, title in titles.items()})


def flow_on_polblogs():
    return _beside_peer({"Ten rounds": _results("flow")})


def curvature_of_twins():
    titles = {
        "own leaves": "Two joined hubs, each with 50,000 leaves of its own",
        "shared leaves": "Two joined hubs that share 50,000 leaves",
        "clique": "A clique of 1,000, which has five times the edges",
    }
    times = _results("twins")
    rows = [["", "From an array", "`geomoe curvature`", "Command's time relative to the first row"]]
    for key, title in titles.items():
        ratio = times[key]["command"] / times["own leaves"]["command"]
        rows.append(
            [
                title,
                *(_format_seconds(times[key][way]) for way in ("call", "command")),
                f"{ratio:.1f}",
            ]
        )
    return rows


def _communities(score, title):
    graphs = _results("communities")
    rows = [[title, *graphs, "Mean"]]
    for method, name in COMMUNITY_METHODS.items():
        scores = [result[method][score] for result in graphs.values()]
        rows.append([name, *(f"{value:.3f}" for value in [*scores, np.mean(scores)])])
    return rows


def communities_rand():
    return _communities("rand", "Adjusted Rand index")


def communities_modularity():
    return _communities("modularity", "Modularity")


def local_distances():
    header = [
        "",
        "Error of the curvature",
        "Correlation of the lengths",
        "Modularity",
        "Rand index",
    ]
    return [header] + [
        [
            name,
            f"{result['mean_error']:.4f}",
            f"{result['correlation']:.4f}",
            *("{1:.3f} (exact: {0:.3f})".format(*result[key]) for key in ("modularity", "rand")),
        ]
        for name, result in _results("local_error").items()
    ]


def growth_of_communities():
    results = _results("growth")
    rows = [["Nodes", "Distances", "Time", "Ratio to 1,000 nodes", "Rand index"]]
    for key, result in results.items():
        nodes, distances = key.split()
        ratio = result["seconds"] / results["1000 auto"]["seconds"]
        seconds, rand = _format_seconds(result["seconds"]), f"{result['rand']:.3f}"
        rows.append([f"{int(nodes):,}", f"`{distances}`", seconds, f"{ratio:.0f}", rand])
    return rows


def large_flows():
    result = _results("large")
    return [
        ["Job", "Time", "Modularity", "Mean error", "Largest error"],
        [
            "Communities of GitHub",
            _format_seconds(result["seconds"]),
            f"{result['modularity']:.3f}",
            *(f"{result[key]:.4f}" for key in ("mean_error", "largest_error")),
        ],
        [
            "A star of 20,000 leaves, with lengths",
            _format_seconds(result["star_seconds"]),
            *[""] * 3,
        ],
    ]


def updates_on_arxiv():
    fresh, seconds = _results("updates")["fresh_seconds"], _results("updates")["seconds"]
    titles = {
        "median": "Median",
        "mean": "Mean",
        "slowest": "Slowest",
        "first": "First, which also indexes the ids",
    }
    rows = [
        [title, _format_seconds(seconds[key]), f"1/{fresh / seconds[key]:,.0f}"]
        for key, title in titles.items()
    ]
    return [["Update", "Time", "Share of the time for the whole graph"], *rows]


def first_curvature():
    rows = [["The whole command", "First run", "Later runs", "Ratio"]]
    for name, result in recorded("curvature", "startup").items():
        times = (f"{result[key]:.1f} s" for key in ("first_seconds", "later_seconds"))
        rows.append([name.title(), *times, f"{result['ratio']:.1f}"])
    return rows
