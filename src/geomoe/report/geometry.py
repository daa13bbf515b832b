"""The part of a model's page that is about the graph's shape, and what routing by it added."""

import pandas as pd

from geomoe.explain.telling import in_sentence
from geomoe.explain.verdict import shown_gain
from geomoe.report import charts
from geomoe.report.charts import Figure
from geomoe.report.layout import draw
from geomoe.report.summaries import Summaries
from geomoe.tasks.base import Task

_COLOURED_CLASSES = 10


def what_it_added(summaries: Summaries, task: type[Task]) -> list[str]:
    run = summaries.run
    routing, diagnosis = (run.scores or {})["routing"], run.diagnosis
    if not routing or len(summaries.outcome.experts) < 2:
        return ["This model does not route nodes by curvature, so routing added nothing."]
    said = []
    if diagnosis and (alone := diagnosis.unrouted):
        metric = in_sentence(task.metrics[diagnosis.verdict.metric])
        said = [
            "This model leans on its routing."
            if alone.gain.low > 0
            else "Routing added nothing sure.",
            f"Held-out {metric} is {alone.score:z.1%} when the {alone.name} expert serves every "
            f"node, so routing gains {shown_gain(alone.gain)}.",
        ]
        if alone.gain.low > 0:
            said.append(
                "That overstates what the geometry buys, as this expert never learned to work "
                f"alone. The fair test is to train again with the setting experts={alone.name}."
            )
    if (changed := routing.get("changed_without_experts")) is not None:
        said.append(f"With one expert for all, {changed:.1%} of predictions change.")
    agreement = f"The gate follows curvature at {routing['agreement']:.1%} of nodes"
    return [*said, agreement + ", which says nothing of whether the predictions are right."]


def geometry_figures(summaries: Summaries, has_classes: bool) -> list[Figure]:
    figures, groups, colour = (
        _shape_figures(summaries),
        summaries.region,
        "the sign of their curvature",
    )
    if has_classes:
        groups = summaries.class_names(_COLOURED_CLASSES)[summaries.outcome.results["prediction"]]
        colour = "predicted class"
        reading = (
            f"Accuracy on the {summaries.scored_nodes[0]} nodes of each region, with their number. "
            "The thin lines are 95% intervals: where they overlap, a difference may be chance."
        )
        spec = charts.specification(charts.accuracy_by_region(summaries.accuracy_by_region()), 300)
        figures.append(Figure("regions", "Accuracy by geometric region", reading, spec))
    points = summaries.embedding(groups)
    reading = (
        f"What the model sees in {len(points):,} nodes, flattened to its two widest directions and "
        f"drawn by {colour}. Nodes that lie close together look alike to it."
    )
    spec = charts.specification(charts.embedding(points), 300)
    return [*figures, Figure("embedding", "The embedding", reading, spec, len(figures) % 2 == 1)]


def _shape_figures(summaries: Summaries) -> list[Figure]:
    outcome = summaries.outcome
    drawing = draw(outcome.edges, len(outcome.ids))
    details = pd.DataFrame(
        {
            "id": [outcome.ids[node] for node in drawing.nodes],
            "expert": summaries.expert[drawing.nodes],
            "curvature": outcome.curvature[drawing.nodes].round(4),
        }
    )
    colour = "the expert that it relies on most" if outcome.experts else "the sign of its curvature"
    reading = f"Each mark is a node, drawn by {colour}. Point at one for its id."
    if len(drawing.nodes) < len(outcome.ids):
        reading += f" This is a sample of {len(drawing.nodes):,} nodes."
    if len(drawing.edges) < len(outcome.edges):
        reading += f" The {len(drawing.edges):,} edges drawn favour nodes that share neighbours."
    leaves = "" if summaries.run.settings.leaves_follow_neighbour else " A leaf is never below."
    figures = [
        Figure(
            "graph",
            "The graph",
            reading,
            charts.specification(charts.graph(drawing, details), 640),
            True,
        ),
        Figure(
            "curvature",
            "Curvature",
            "Below zero a node's surroundings branch out like a tree; at zero they are flat like "
            "a grid; above zero they close up like a clique." + leaves,
            charts.specification(charts.histogram(summaries.histogram())),
        ),
    ]
    if outcome.experts:
        reading = (
            "How much each expert counts at each curvature. Lines that cross at zero mean that the "
            "gate follows the geometry; level lines mean that it does not."
        )
        spec = charts.specification(charts.gate(summaries.gate()))
        figures.append(Figure("gate", "Gate weights against curvature", reading, spec))
    return figures
