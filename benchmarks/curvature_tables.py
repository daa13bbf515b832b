"""The tables of docs/curvature.md, communities.md and changes.md."""

from functools import partial

import numpy as np
from common import recorded

FINDERS = {
    "ours": "**`geomoe communities`**",
    "leiden": "Leiden",
    "peer": "GraphRicciCurvature",
    "cut": "Ours, the cut alone (`--no-tidy`)",
    "shuffled": "Ours, with the lengths shuffled",
}


_results = partial(recorded, "curvature_features")


def _time(seconds):
    return (
        f"{1000 * seconds:.2g} ms" if seconds < 0.0995 else f"{seconds:.{2 + (seconds >= 10)}g} s"
    )


def _beside_peer(cases):
    rows = [["", "Peer", "Ours", "Ratio", "Largest difference"]]
    for title, own in cases.items():
        peer, ratio, difference = ["", "", ""]
        if "ratio" in own:
            peer, ratio = _time(own["peer_seconds"]), f"{own['ratio']:.0f}"
            difference = f"{own['largest_difference']:.0e}".replace("0e+00", "0")
        rows.append([title, peer, _time(own["seconds"]), ratio, difference])
    return rows


def curvature_beside_peer():
    return _beside_peer({name.title(): own for name, own in recorded("curvature", "peer").items()})


def curvature_on_airport():
    titles = {
        "lengths": "Lengths",
        "exponential": "Lengths, and exponential masses",
        "weights": "Weights, which the peer lacks",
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
    found = _results("twins")
    rows = [["", "From an array", "`geomoe curvature`", "Over the first"]]
    for key, title in titles.items():
        ratio = found[key]["command"] / found["own leaves"]["command"]
        rows.append(
            [title, *(_time(found[key][way]) for way in ("call", "command")), f"{ratio:.1f}"]
        )
    return rows


def _communities(score, title):
    graphs = _results("communities")
    rows = [[title, *graphs, "Mean"]]
    for finder, name in FINDERS.items():
        scores = [own[finder][score] for own in graphs.values()]
        rows.append([name, *(f"{value:.3f}" for value in [*scores, np.mean(scores)])])
    return rows


def communities_rand():
    return _communities("rand", "Adjusted Rand index")


def communities_modularity():
    return _communities("modularity", "Modularity")


def updates_on_arxiv():
    fresh, seconds = _results("updates")["fresh_seconds"], _results("updates")["seconds"]
    titles = {
        "median": "An update: the median",
        "first": "The first, which indexes the ids",
        "mean": "The mean",
        "slowest": "The slowest",
    }
    rows = [[t, _time(seconds[k]), f"1/{fresh / seconds[k]:,.0f}"] for k, t in titles.items()]
    return [["", "Time", "Of a fresh run"], ["A fresh run", _time(fresh), ""], *rows]


def first_curvature():
    rows = [["The whole command", "The first time", "Later", "Ratio"]]
    for name, own in recorded("curvature", "startup").items():
        times = (f"{own[key]:.1f} s" for key in ("first_seconds", "later_seconds"))
        rows.append([name.title(), *times, f"{own['ratio']:.1f}"])
    return rows
