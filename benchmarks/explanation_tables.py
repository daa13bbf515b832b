"""The tables of docs/explanations.md."""

import json

from common import RESULTS


def _results():
    return json.loads((RESULTS / "explanations.json").read_text())


def faithfulness():
    header = "Change for the one named", "For another", "Nodes where it is larger"
    rows = [["Graph", "Edited", *header, "Correlation with `effect`"]]
    for graph, found in _results()["faithful"].items():
        for kind in ("neighbour", "column"):
            if own := found.get(kind):
                changes = (f"{own[key]:.2f}" for key in ("named", "other"))
                shares = f"{own['ahead']:.0%}", f"{own['correlation']:.2f}"
                rows.append([f"`{graph}`", kind, *changes, *shares])
    return rows


def explanation_times():
    results = _results()
    titles = {
        "predict": "arxiv: `geomoe predict`, for comparison",
        "one_node": "arxiv: `geomoe explain --node`",
        "one_node_in_python": "arxiv: `why` in a running Python, with reading the files",
        "further_node": "arxiv: each further node in that call",
        "overall": "arxiv: `geomoe explain`, overall",
    }
    shares = [own["diagnosis_over_fit"] for own in results["faithful"].values()]
    return [
        [results["commits"]["arxiv"]["machine"].partition(", Python")[0], "Time"],
        *([title, f"{results['arxiv'][key]:.1f} s"] for key, title in titles.items()),
        [
            "The report's diagnosis, on the graphs above",
            f"{min(shares):.0%} to {max(shares):.0%} of `fit`",
        ],
    ]
