"""What is saved with an embedding besides its points: its scores, and the data for its report."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from geomoe._jit import Array
from geomoe._util.errors import InputError, counted
from geomoe.embedding.metrics import Evaluation
from geomoe.embedding.selection import Objective, Selection
from geomoe.embedding.spaces import Kind
from geomoe.graph import Graph, is_instance
from geomoe.io.cells import as_text, blank
from geomoe.io.nodes import NodeTable
from geomoe.io.numbers import read_numbers

MAX_DRAWN_NODES, _MAX_DRAWN_EDGES = 2000, 4000
MAX_COLOURS = 20  # A numeric column with more distinct values is drawn on a continuous scale.


class Metrics(BaseModel):
    """The two scores of a fit. Each has a 95% interval, which is `None` if the score is exact."""

    distortion: float
    distortion_interval: tuple[float, float] | None
    mean_average_precision: float
    mean_average_precision_interval: tuple[float, float] | None


class Part(BaseModel):
    """One part of the chosen space, with its learned curvature in the graph's units."""

    kind: Kind
    coordinates: int
    curvature: float


class Trial(BaseModel):
    """The objective's score after a short fit, for the best space of one name.

    `space` and `numbers` describe that space, as they do in `Scores`.
    """

    space: str
    numbers: str
    score: float


class Scores(Metrics):
    """The content of `GraphEmbedder.scores_`.

    Attributes:
        space: The name of the chosen space, such as `product+height`.
        numbers: What a node's numbers are, such as `5 hyperbolic + 4 spherical + height`.
        euclidean: The scores of the Euclidean baseline.
        trials: The names that were tried, best first.
    """

    space: str
    numbers: str
    dimensions: int
    objective: Objective
    parts: list[Part]
    is_metric: bool
    has_lengths: bool
    euclidean: Metrics
    trials: list[Trial]
    nodes: int
    edges: int
    components: int

    @classmethod
    def from_selection(cls, graph: Graph, selection: Selection, objective: Objective) -> Self:
        points, trials = selection.best.points, dict[str, Trial]()
        for space, loss in sorted(selection.trial_losses.items(), key=lambda trial: trial[1]):
            score = loss if objective == "distance" else 1 - loss
            trials.setdefault(space.name, Trial(space=space.name, numbers=str(space), score=score))
        parts = zip(points.space.parts, points.curvatures(), strict=True)
        return cls(
            **_metric_fields(selection.best),
            space=points.space.name,
            numbers=str(points.space),
            dimensions=points.space.dimensions,
            objective=objective,
            parts=[Part(kind=kind, coordinates=n, curvature=k) for (kind, n), k in parts],
            is_metric=points.space.is_metric,
            has_lengths=graph.lengths is not None,
            euclidean=Metrics(**_metric_fields(selection.euclidean)),
            trials=list(trials.values()),
            nodes=graph.num_nodes,
            edges=graph.num_edges,
            components=int(selection.components.original_labels.max()) + 1,
        )

    def rows(self) -> list[list[str]]:
        """Return a table of text: a header, the chosen space, and the Euclidean baseline."""
        rows = [["Space", "Distortion", "Mean average precision"]]
        for name, fit in ({self.space: self} | {"euclidean": self.euclidean}).items():
            precision = _percent(fit.mean_average_precision, fit.mean_average_precision_interval)
            rows.append([name, _percent(fit.distortion, fit.distortion_interval), precision])
        return rows

    def remarks(self) -> list[str]:
        """Return the sentences that are printed below the table of `rows`."""
        was_selected = len(self.trials) > 1
        remarks = [f"Each node has {counted(self.dimensions, 'number')}: {self.numbers}."]
        if self.space != "euclidean":
            metric = "distortion" if self.objective == "distance" else "mean_average_precision"
            difference = getattr(self, metric) - getattr(self.euclidean, metric)
            winner = f"The space {self.space} won, of {len(self.trials)} that were tried. "
            remarks.append(
                f"{winner if was_selected else ''}Its {metric.replace('_', ' ')} is "
                f"{100 * abs(difference):.2f} points {'below' if difference < 0 else 'above'} the "
                "Euclidean one."
            )
        elif was_selected:
            remarks.append("No space that was tried did clearly better.")
        if self.distortion_interval:
            remarks.append("The scores are estimates from a fresh sample, with 95% intervals.")
        if self.objective == "ranking":
            remarks.append("Only the order of near nodes was fitted, so distances may be far off.")
        if self.has_lengths:
            remarks.append("For precision, a node's neighbours are only its nearest by length.")
        if not self.is_metric:
            remarks.append("A mixture is no metric: it can break the triangle inequality.")
        if self.components > 1:
            remarks.append(
                f"The graph has {self.components:,} components. Each is embedded on its own, and "
                "the distance between two is infinite."
            )
        return remarks


@dataclass(frozen=True)
class ReportData:
    """What an embedding's report draws, which is saved because the graph is not.

    Attributes:
        errors: Each node's mean relative error or, for a ranking, 1 minus its average precision.
            It is NaN for a node that was not scored.
        pairs: The true and the embedded distance of each pair in a random sample.
        edges: All of the graph's edges if they are few enough to draw, and otherwise none.
        colours: Each node's value from `read_colours`. The list is empty if none was asked for.
    """

    errors: Array
    pairs: Array
    edges: Array
    colours: list[str]

    @classmethod
    def from_selection(
        cls, graph: Graph, selection: Selection, objective: Objective, colours: list[str]
    ) -> Self:
        best, errors = selection.best, np.full(graph.num_nodes, np.nan, np.float32)
        by_node = best.distortion.by_node if objective == "distance" else 1 - best.precision.by_node
        errors[selection.components.nodes] = by_node
        is_small = graph.num_nodes <= MAX_DRAWN_NODES and graph.num_edges <= _MAX_DRAWN_EDGES
        edges = graph.edges if is_small else graph.edges[:0]
        return cls(errors, best.sampled_pairs, edges.astype(np.int32), colours)


def read_colours(data: Any, nodes: NodeTable | None, name: str) -> list[str]:
    """Return a column of the node table, or an attribute of a PyG `Data`, as text for each node.

    A blank cell gives an empty string.
    """
    if nodes is not None:
        cells = nodes.table.column(nodes.table.pick(name))
        numbers = read_numbers(cells, name, nodes.table)
        if np.isfinite(numbers[~blank(cells)]).all() and len(np.unique(numbers)) > MAX_COLOURS:
            cells = numbers  # This gives the report plain numbers, whatever the file's notation.
    elif is_instance(data, "torch_geometric.data", "Data") and name in data:
        cells = np.ravel(data[name].tolist() if hasattr(data[name], "tolist") else data[name])
        if len(cells) != data.num_nodes:
            raise InputError(f"`colour=` needs one value for each node, which {name!r} lacks.")
    else:
        raise InputError(f"`colour=` needs a node table (`nodes=`) or an attribute named {name!r}.")
    texts = zip(as_text(cells), blank(cells), strict=True)
    return ["" if is_blank else text for text, is_blank in texts]


def _metric_fields(evaluation: Evaluation) -> dict[str, Any]:
    return {
        "distortion": evaluation.distortion.value,
        "distortion_interval": evaluation.distortion.interval,
        "mean_average_precision": evaluation.precision.value,
        "mean_average_precision_interval": evaluation.precision.interval,
    }


def _percent(value: float, interval: tuple[float, float] | None) -> str:
    return f"{value:.2%}" + (f" ± {100 * (interval[1] - value):.2f}" if interval else "")
