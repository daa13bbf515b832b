"""The unlabelled nodes whose labels would probably teach a model most."""

import numpy as np

from geomoe.explain.telling import shown_number
from geomoe.graph import adjacency
from geomoe.report.summaries import Summaries
from geomoe.tasks.base import Task

_LISTED = 10


def worth_labelling(summaries: Summaries, task: type[Task]) -> list[list[str]]:
    """Doubtful nodes with many unlabelled neighbours. Each makes its own worth less."""
    outcome = summaries.outcome
    results, count = outcome.results, len(outcome.ids)
    label = results["label"].reshape(count, -1)[:, 0]
    is_blank = np.isnan(label) if task.predicts_numbers else label < 0
    indptr, indices = adjacency(outcome.edges.astype(np.int64), count)
    degrees, blank_around = (
        np.diff(indptr),
        np.diff(np.append(0, is_blank[indices].cumsum())[indptr]),
    )
    # A regression has no confidence, so its doubt is taken to be a lack of nearby labels.
    doubt = (
        1 - results["confidence"] if "confidence" in results else 1 / (1 + degrees - blank_around)
    )
    worth, chosen = np.where(is_blank, doubt * np.log2(2 + blank_around), -np.inf), []
    for _ in range(min(_LISTED, is_blank.sum())):
        chosen.append(node := int(worth.argmax()))
        worth[indices[indptr[node] : indptr[node + 1]]] /= 2
        worth[node] = -np.inf
    columns = {"Id": [outcome.ids[node] for node in chosen]}
    if (predictions := results.get("prediction")) is not None:
        names, own = summaries.run.classes, predictions[chosen].tolist()
        columns["Prediction"] = [
            str(names[value]) if names else shown_number(value) for value in own
        ]
    if "confidence" in results:
        columns["Confidence"] = [f"{value:.1%}" for value in results["confidence"][chosen]]
    columns["Unlabelled neighbours"] = [f"{blank_around[n]:,} of {degrees[n]:,}" for n in chosen]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]
