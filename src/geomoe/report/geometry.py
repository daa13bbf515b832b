"""The part of a model's page about the graph's geometry, and about what routing by it added."""

import pandas as pd

from geomoe.explain.formatting import format_gain, metric_in_sentence
from geomoe.report import charts
from geomoe.report.charts import Figure, figure
from geomoe.report.layout import force_layout
from geomoe.report.summaries import Summaries
from geomoe.report.task_sections import TaskSections


def routing_sentences(summaries: Summaries) -> list[str]:
    """Return sentences that say what the model gains by routing nodes among its experts."""
    routing, diagnosis = summaries.scores["routing"], summaries.run.diagnosis
    if not routing or len(summaries.outcome.experts) < 2:
        return ["This model does not route nodes by curvature, so routing added nothing."]
    sentences = []
    if diagnosis and (one_expert := diagnosis.without_routing):
        metric, helps = metric_in_sentence(diagnosis.verdict.metric), one_expert.gain.low > 0
        sentences = [
            "This model leans on its routing." if helps else "Routing added nothing sure.",
            f"Held-out {metric} is {one_expert.score:z.1%} when the {one_expert.name} expert "
            f"serves every node, so routing gains {format_gain(one_expert.gain)}.",
        ]
        if helps:
            sentences.append(
                "That overstates what the geometry buys, as this expert never learned to work "
                "alone. The fair test is to train again with the setting "
                f"experts={one_expert.name}."
            )
    if (changed := routing.get("changed_without_experts")) is not None:
        sentences.append(f"With one expert for all, {changed:.1%} of predictions change.")
    if summaries.run.preprocessor.collection:
        return sentences
    sentences.append(
        f"The gate follows curvature at {routing['agreement']:.1%} of nodes, which says nothing of "
        "whether the predictions are right."
    )
    return sentences


def geometry_figures(summaries: Summaries, sections: TaskSections) -> list[Figure]:
    """Return the figures of the graph, its curvature, the gate, the regions and the embedding."""
    is_one_graph = summaries.run.preprocessor.collection is None
    figures = [*([_graph_figure(summaries)] if is_one_graph else []), _curvature_figure(summaries)]
    if summaries.outcome.experts:
        caption = (
            "How much each expert counts at each curvature. Lines that cross at zero mean that the "
            "gate follows the geometry; level lines mean that it does not."
        )
        chart = charts.gate(summaries.gate_weights())
        figures.append(figure("gate", "Gate weights against curvature", caption, chart))
    figures += sections.region_figures()
    groups, group_meaning = sections.embedding_groups()
    points = summaries.embedding(groups)
    caption = (
        f"What the model sees in {len(points):,} {sections.sample}s, flattened to its two widest "
        f"directions and drawn by {group_meaning}. Those that lie close look alike to it."
    )
    chart = charts.embedding(points)
    # The graph fills a row, and the others go in pairs.
    is_alone_in_row = (len(figures) - is_one_graph) % 2 == 0
    return [
        *figures,
        figure("embedding", "The embedding", caption, chart, 300, wide=is_alone_in_row),
    ]


def _graph_figure(summaries: Summaries) -> Figure:
    outcome, edges = summaries.outcome, summaries.outcome.training_graph.edges
    layout = force_layout(edges, len(outcome.ids))
    details = pd.DataFrame(
        {
            "id": [outcome.ids[node] for node in layout.nodes],
            "expert": summaries.heaviest_experts[layout.nodes],
            "curvature": outcome.curvature[layout.nodes].round(4),
        }
    )
    colour = "the expert that it relies on most" if outcome.experts else "the sign of its curvature"
    caption = f"Each mark is a node, drawn by {colour}. Point at one for its id."
    if len(layout.nodes) < len(outcome.ids):
        caption += f" This is a sample of {len(layout.nodes):,} nodes."
    if len(layout.edges) < len(edges):
        caption += f" The {len(layout.edges):,} edges drawn favour nodes that share neighbours."
    return figure("graph", "The graph", caption, charts.graph(layout, details), 640, wide=True)


def _curvature_figure(summaries: Summaries) -> Figure:
    caption = (
        "Below zero a node's surroundings branch out like a tree; at zero they are flat like a "
        "grid; above zero they close up like a clique."
    )
    if not summaries.settings.leaves_follow_neighbour:
        caption += " A leaf is never below."
    if is_collection := summaries.run.preprocessor.collection is not None:
        caption += " Each graph counts once, with the mean of its nodes."
    chart = charts.histogram(
        summaries.curvature_histogram(), "graphs" if is_collection else "nodes"
    )
    return figure("curvature", "Curvature", caption, chart)
