"""The tables of docs/benchmarks/explanations.md. `tables.py` writes them into the page."""

import json

from common import RESULTS


def _results():
    return json.loads((RESULTS / "explanations.json").read_text())


def faithfulness():
    header = (
        "Change for the top-ranked input",
        "Change for a random input",
        "Nodes where the top-ranked change is larger",
    )
    rows = [["Graph", "Edited", *header, "Correlation with `effect`"]]
    for graph, by_kind in _results()["faithful"].items():
        for kind in ("neighbour", "column"):
            if result := by_kind.get(kind):
                changes = (f"{result[key]:.2f}" for key in ("named", "other"))
                shares = f"{result['ahead']:.0%}", f"{result['correlation']:.2f}"
                rows.append([f"`{graph}`", kind, *changes, *shares])
    return rows


def explanation_times():
    results = _results()
    titles = {
        "predict": "arxiv: `geomoe predict`, for comparison",
        "one_node": "arxiv: `geomoe explain --node`",
        "one_node_in_python": "arxiv: `why` in a running process, including reading files",
        "further_node": "arxiv: each further node in that call",
        "overall": "arxiv: `geomoe explain`, overall",
    }
    shares = [result["diagnosis_over_fit"] for result in results["faithful"].values()]
    return [
        [results["commits"]["arxiv"]["machine"].partition(", Python")[0], "Time"],
        *([title, f"{results['arxiv'][key]:.1f} s"] for key, title in titles.items()),
        [
            "The report's diagnostics, on the graphs of the first table",
            f"{min(shares):.0%} to {max(shares):.0%} of `fit`",
        ],
    ]
