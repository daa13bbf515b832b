"""What a fit says of itself: its scores, and the samples that its report draws."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from geomoe._jit import Array
from geomoe._util.errors import counted
from geomoe.embedding.search import Found, Objective, Scored
from geomoe.embedding.spaces import Kind
from geomoe.graph import Graph

MOST_DRAWN_NODES, _MOST_DRAWN_EDGES = 2000, 4000


class Fidelity(BaseModel):
    """An interval is at 95%, and is ``None`` where the score is exact."""

    distortion: float
    distortion_interval: tuple[float, float] | None
    mean_average_precision: float
    mean_average_precision_interval: tuple[float, float] | None


class Part(BaseModel):
    kind: Kind
    coordinates: int
    curvature: float


class Trial(BaseModel):
    space: str
    numbers: str
    score: float


class Scores(Fidelity):
    """``trials`` has the objective's score after a short fit, for the best space of each name."""

    space: str
    numbers: str
    dimensions: int
    objective: Objective
    parts: list[Part]
    is_metric: bool
    has_lengths: bool
    euclidean: Fidelity
    trials: list[Trial]
    nodes: int
    edges: int
    components: int

    @classmethod
    def of(cls, graph: Graph, found: Found, objective: Objective) -> Self:
        points, trials = found.best.points, dict[str, Trial]()
        for space, loss in sorted(found.trials.items(), key=lambda trial: trial[1]):
            score = loss if objective == "distance" else 1 - loss
            trials.setdefault(space.name, Trial(space=space.name, numbers=str(space), score=score))
        parts = zip(points.space.parts, points.curvatures(), strict=True)
        return cls(
            **_fidelity(found.best),
            space=points.space.name,
            numbers=str(points.space),
            dimensions=points.space.dimensions,
            objective=objective,
            parts=[Part(kind=kind, coordinates=n, curvature=k) for (kind, n), k in parts],
            is_metric=points.space.is_metric,
            has_lengths=graph.lengths is not None,
            euclidean=Fidelity(**_fidelity(found.euclidean)),
            trials=list(trials.values()),
            nodes=graph.num_nodes,
            edges=graph.num_edges,
            components=int(found.components.label.max()) + 1,
        )

    def rows(self) -> list[list[str]]:
        """A table of the chosen space and the Euclidean one."""
        return [
            ["Space", "Distortion", "Mean average precision"],
            *(
                [
                    name,
                    _shown(own.distortion, own.distortion_interval),
                    _shown(own.mean_average_precision, own.mean_average_precision_interval),
                ]
                for name, own in ({self.space: self} | {"euclidean": self.euclidean}).items()
            ),
        ]

    def remarks(self) -> list[str]:
        """What a reader of the table needs to know."""
        flat, was_chosen = self.euclidean, len(self.trials) > 1
        remarks = [f"Each node has {counted(self.dimensions, 'number')}: {self.numbers}."]
        if self.space == "euclidean":
            remarks += ["No space that was tried did clearly better."] * was_chosen
        else:
            ours, theirs, score = self.distortion, flat.distortion, "distortion"
            if self.objective == "ranking":
                ours, theirs = self.mean_average_precision, flat.mean_average_precision
                score = "mean average precision"
            remarks.append(
                f"The space {self.space} won, of {len(self.trials)} that were tried. "
                * was_chosen
                + f"Its {score} is {100 * abs(ours - theirs):.2f} points "
                f"{'below' if ours < theirs else 'above'} the Euclidean one."
            )
        if self.distortion_interval:
            remarks.append("The scores are estimates from a fresh sample, with 95% intervals.")
        if self.objective == "ranking":
            remarks.append("Only the order of near nodes was fitted, so distances may be far off.")
        if self.has_lengths:
            remarks.append("For precision, a node's neighbours are only its nearest by length.")
        if not self.is_metric:
            remarks.append("A mixture is no metric: a detour may come out shorter than the way.")
        if self.components > 1:
            remarks.append(
                f"The graph has {self.components:,} components. Each is embedded on its own, and "
                "the distance between two is infinite."
            )
        return remarks


@dataclass(frozen=True)
class Evidence:
    """The errors, sampled pairs, edges and colours that an embedding's report draws.

    Attributes:
        errors: Each node's mean relative error or, in a ranking, what its average precision lacks
            of 1. NaN if it was not measured.
        pairs: The true and the embedded distance of a sample of pairs.
        edges: All of them if they are few enough to draw, or else none.
        colours: Each node's cell in the user's column, as text, and empty where it is blank.
    """

    errors: Array
    pairs: Array
    edges: Array
    colours: list[str]

    @classmethod
    def of(cls, graph: Graph, found: Found, objective: Objective, colours: list[str]) -> Self:
        errors = np.full(graph.num_nodes, np.nan, np.float32)
        own = found.best.distortion.by_node, 1 - found.best.precision.by_node
        errors[found.components.nodes] = own[objective == "ranking"]
        are_few = graph.num_nodes <= MOST_DRAWN_NODES and graph.num_edges <= _MOST_DRAWN_EDGES
        edges = graph.edges[: None if are_few else 0].astype(np.int32)
        return cls(errors, found.best.distortion.pairs, edges, colours)


def _fidelity(scored: Scored) -> dict[str, Any]:
    return {
        "distortion": scored.distortion.mean.value,
        "distortion_interval": scored.distortion.mean.interval,
        "mean_average_precision": scored.precision.mean.value,
        "mean_average_precision_interval": scored.precision.mean.interval,
    }


def _shown(value: float, interval: tuple[float, float] | None) -> str:
    return f"{value:.2%}" + (f" ± {100 * (interval[1] - value):.2f}" if interval else "")
