"""Importance and explanations for whole graphs, by editing the graphs and predicting again.

Everything is computed again for an edited graph, including its curvature and its subtrees. Only
its own columns, such as a molecule's descriptors, stay as they were.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe._util.console import quietly
from geomoe._util.errors import InputError, counted
from geomoe.data.collections.reading import dataset_of_graphs
from geomoe.data.prepared import PreparedGraph
from geomoe.explain.findings import Drawing, Estimate, Explanation, Importance, Reason
from geomoe.explain.formatting import shorten
from geomoe.explain.held_out import HeldOutSamples
from geomoe.explain.perturbations import Nodes, Perturbation
from geomoe.explain.runner import NodeRunner
from geomoe.explain.session import InferenceSession
from geomoe.io.arrays import take
from geomoe.io.cells import as_text
from geomoe.io.collections import EDGES, GRAPHS, NODES, Collection
from geomoe.io.collections.collection import find_graphs
from geomoe.io.table import Table

MAX_EXPLAINED_SIZE = 2000  # In nodes plus edges. Each is removed from a copy of the graph.

_MAX_SAMPLES, _MAX_SAMPLED_SIZE = 500, 30_000
_SCREENED_GRAPHS, _MAX_SCREENED_COLUMNS = 24, 64
_SIZE_PER_CHUNK, _MAX_DRAWN_NODES = 200_000, 150
_MIN_SUBGRAPHS, _KEPT_SHARE = 256, 0.8  # The share was chosen on validation graphs.

Mask = NDArray[np.bool_]
Edit = Callable[[Collection, np.random.Generator], Collection]


class GraphRunner(NodeRunner):
    """The runner for the graph level. `graphs` holds the samples."""

    def __init__(self, session: InferenceSession, samples: Nodes) -> None:
        self.session, self.samples = session, samples
        self.graphs = session.prepared.graphs.collection.take(samples[:, 0])

    @classmethod
    def from_held_out(
        cls, session: InferenceSession, held_out: HeldOutSamples
    ) -> tuple[Self, NDArray[Any]]:
        order = session.new_rng().permutation(len(held_out.nodes))[:_MAX_SAMPLES]
        sizes = graph_sizes(session.prepared.graphs.collection)[held_out.nodes[order, 0]]
        rows = np.sort(
            order[: max(_SCREENED_GRAPHS, sizes.cumsum().searchsorted(_MAX_SAMPLED_SIZE))]
        )
        truth = session.calibration.to_learned_scale(held_out.truth[rows])
        return cls(session, held_out.nodes[rows]), truth

    @classmethod
    def find_samples(cls, session: InferenceSession, node: Any, pairs: Any) -> Nodes:
        graphs = session.prepared.graphs.collection
        if pairs is not None:
            raise InputError("Name the graphs with `graph=`. Only a link run takes `pairs=`.")
        if node is None:
            return np.flatnonzero(~graphs.is_empty)[:, None]
        rows = find_graphs(graphs.ids, node)
        if len(empty := rows[graphs.is_empty[rows]]):
            problem = "is not a valid molecule" if graphs.smiles_column else "has no nodes"
            raise InputError(f"The graph {as_text(graphs.ids[empty])[0]} {problem}.")
        return rows[:, None]

    def logits(self, perturbation: Perturbation) -> NDArray[np.float64]:
        """Return the samples' logits. Of the perturbation, only `without_routing` applies."""
        return self.logits_of(self.graphs, routing=not perturbation.without_routing)

    def logits_of(self, graphs: Collection, routing: bool = True) -> NDArray[np.float64]:
        """Return the calibrated logits of any graphs."""
        pipeline = self.session.pipeline
        with quietly():
            prepared = PreparedGraph.for_training(dataset_of_graphs(graphs), pipeline.preprocessor)
            logits = pipeline.ensemble.output(
                replace(prepared, threads=1, is_reusable=False), routing
            ).logits
        return self.session.calibration.double_logits(logits).cpu().numpy()

    def columns(self) -> list[tuple[str, str]]:
        """Return the table and the name of each column that the model uses."""
        preprocessor, plan = self.session.pipeline.preprocessor, self.session.prepared.graphs.plan
        encodings = {name: part.encodings for name, part in plan.parts.items()}
        encodings[GRAPHS] = preprocessor.columns
        return [(table, e.name) for table, columns in encodings.items() for e in columns]


def graph_sizes(graphs: Collection) -> NDArray[np.int64]:
    """Return each graph's number of nodes plus its number of edges."""
    return np.diff(graphs.node_starts) + np.diff(graphs.edge_starts)


def graph_importance(
    runner: GraphRunner, truth: NDArray[Any], top: int, repeats: int
) -> list[Importance]:
    """Measure how far the score falls when an input is shuffled, as `permutation_importance` does.

    A column is shuffled among all the rows of its table. The structure is destroyed by giving each
    edge a random second end in its own graph.
    """
    session, columns = runner.session, runner.columns()
    measured = _strongest_columns(runner, columns, top) if len(columns) > top + 1 else columns
    edits: list[tuple[str, str, Edit]] = [
        (
            "column",
            name if table == GRAPHS else f"{table}.{name}",
            partial(_shuffled, [(table, name)]),
        )
        for table, name in measured
    ]
    if rest := [column for column in columns if column not in measured]:
        edits.append(("rest", counted(len(rest), "other column"), partial(_shuffled, rest)))
    for table in (NODES, EDGES, GRAPHS):
        if own := [column for column in columns if column[0] == table]:
            edits.append(("source", f"{table}' features", partial(_shuffled, own)))
    edits.append(("source", "structure", _rewired))

    def scores(logits: NDArray[Any]) -> NDArray[np.float64]:
        return session.target.per_sample_score(logits, truth).values

    before, importances = scores(runner.unperturbed), []
    for kind, name, edit in edits:
        rng = session.new_rng()
        after = np.mean(
            [scores(runner.logits_of(edit(runner.graphs, rng))) for _ in range(repeats)], 0
        )
        fall = Estimate.from_mean(before - after)
        importances.append(
            Importance(
                kind=kind,
                name=name,
                importance=round(fall.value, 10) + 0.0,
                spread=round(fall.high - fall.value, 10),
            )
        )
    return sorted(importances, key=lambda row: (row.kind, -row.importance))


def _strongest_columns(
    runner: GraphRunner, columns: list[tuple[str, str]], top: int
) -> list[tuple[str, str]]:
    """Return the columns whose shuffle moves the logits of a few graphs most. No label is read."""
    graphs, rng = (
        runner.graphs.take(np.arange(len(runner.graphs))[:_SCREENED_GRAPHS]),
        runner.session.new_rng(),
    )
    before, screened = runner.unperturbed[: len(graphs)], columns[:_MAX_SCREENED_COLUMNS]
    moves = [np.abs(runner.logits_of(_shuffled([c], graphs, rng)) - before).sum() for c in screened]
    return [screened[index] for index in np.argsort(moves, kind="stable")[::-1][:top]]


def _shuffled(
    columns: list[tuple[str, str]], graphs: Collection, rng: np.random.Generator
) -> Collection:
    tables = graphs.tables
    for name, table in tables.items():
        chosen = [column for owner, column in columns if owner == name and len(table)]
        tables[name] = _with_cells(table, chosen, table, rng.permutation(len(table)))
    return graphs.with_tables(tables)


def _with_cells(table: Table, columns: list[str], donors: Table, rows: Nodes) -> Table:
    """Return a table in which some columns hold those of the given rows of `donors`."""
    arrays = [*table.arrays]
    for index in map(table.find, columns):
        arrays[index] = take(donors.arrays[index], rows)
    return replace(table, arrays=arrays)


def _rewired(graphs: Collection, rng: np.random.Generator) -> Collection:
    starts, owners = graphs.node_starts, graphs.graph_of_edge
    targets = rng.integers(starts[owners], starts[owners + 1])
    with quietly():
        return replace(graphs, pairs=np.stack([graphs.pairs[:, 0], targets], 1)).tidied()


def explain_graph(
    runner: GraphRunner, top: int, class_index: int | None = None, max_draws: int = 8
) -> Explanation:
    """Find the nodes, edges and columns that moved one prediction most. See `explain_sample`."""
    session, graph, [logits] = runner.session, runner.graphs, runner.unperturbed
    calibration, classes, [id] = session.calibration, session.target.classes, as_text(graph.ids)
    if (size := graph_sizes(graph)[0]) > MAX_EXPLAINED_SIZE:
        raise InputError(
            f"The graph {id} has {size:,} nodes and edges together, and one that is explained can "
            f"have at most {MAX_EXPLAINED_SIZE:,}."
        )
    column = calibration.predicted_column(logits) if class_index is None else class_index

    def margins(rows: NDArray[Any]) -> NDArray[Any]:
        return np.array([float(calibration.margin(torch.from_numpy(row), column)) for row in rows])

    [margin] = margins(logits[None])
    predicted = calibration.from_margin(margin)

    ids, labels = as_text(graph.node_ids), _display_names(runner, NODES, len(graph.node_ids))
    bonds = _display_names(runner, EDGES, len(graph.pairs))
    parts = [("node", id, label) for id, label in zip(ids, labels, strict=True)]
    parts += [
        ("edge", f"{ids[i]} - {ids[j]}", _edge_text(labels[i], bond, labels[j]))
        for (i, j), bond in zip(graph.pairs, bonds, strict=True)
    ]

    def outcomes(has_part: Mask) -> NDArray[Any]:
        """Return the log odds, or the predicted number, of each subgraph."""
        values = margins(np.concatenate([*map(runner.logits_of, _subgraphs(graph, has_part))]))
        return values if classes else np.array([*map(calibration.from_margin, values)])

    effects = _mean_effects(graph, outcomes, session.new_rng()).round(6).tolist()
    without_each = outcomes(~np.eye(size, dtype=bool))
    reasons = [
        Reason(
            kind=kind,
            name=name,
            value=value,
            effect=effect,
            without=calibration.from_margin(without) if classes else without,
        )
        for (kind, name, value), effect, without in zip(parts, effects, without_each, strict=True)
    ]
    for name, value, copies in _copies_with_other_cells(runner, max_draws):
        without = calibration.from_margin(other := margins(runner.logits_of(copies)).mean())
        effect = margin - other if classes else predicted - without
        reasons.append(
            Reason(kind="column", name=name, value=value, effect=effect, without=without)
        )
    ranked = sorted((r for r in reasons if abs(r.effect) > 1e-6), key=lambda r: -abs(r.effect))
    drawing = Drawing(
        ids=ids,
        labels=[label or id for id, label in zip(ids, labels, strict=True)],
        pairs=graph.pairs.tolist(),
        node_effects=effects[: len(ids)],
        edge_effects=effects[len(ids) :],
    )
    return Explanation(
        ids=[id],
        class_name=classes[column] if classes else None,
        predicted=predicted,
        reasons=[
            r
            for kind in ("node", "edge", "column")
            for r in [r for r in ranked if r.kind == kind][:top]
        ],
        drawing=drawing if len(ids) <= _MAX_DRAWN_NODES else None,
    )


def _edge_text(source: str, kind: str, target: str) -> str:
    """Return a text like `N - O (double)` from the categories of an edge's ends and its own."""
    if not (source or target):
        return kind
    return f"{source} - {target} ({kind})" if kind else f"{source} - {target}"


def _display_names(runner: GraphRunner, part: str, count: int) -> list[str]:
    """Return what to call each node or edge: its first category, such as an atom's element."""
    table, encodings = (
        runner.graphs.tables[part],
        runner.session.prepared.graphs.plan.parts[part].encodings,
    )
    name = next((encoding.name for encoding in encodings if encoding.kind == "category"), None)
    if name is None or not count:
        return [""] * count
    return [shorten(text, 3) for text in as_text(table.column(table.find(name)))]


def _mean_effects(
    graph: Collection, outcomes: Callable[[Mask], NDArray[Any]], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return what each node, and then each edge, adds on average to a random subgraph.

    This is a weighted Banzhaf value, estimated by ridge regression. Removing one part from the
    whole graph would instead give full credit to every edge of a ring, and none to either of two
    groups that would each suffice.
    """
    num_nodes, num_edges = len(graph.node_ids), len(graph.pairs)
    has_node, has_edge = (
        rng.random((max(_MIN_SUBGRAPHS, 2 * count), count)) < _KEPT_SHARE
        for count in (num_nodes, num_edges)
    )
    # A node that loses all its edges goes with them.
    keeps_node = np.tile(graph.union.degrees == 0, (len(has_edge), 1))
    subgraphs, edges = has_edge.nonzero()
    keeps_node[subgraphs[:, None], graph.pairs[edges]] = True
    all_edges, effects = np.ones((len(has_node), num_edges), bool), []
    for drawn, parts in [(has_node, [has_node, all_edges]), (has_edge, [keeps_node, has_edge])]:
        x, y = drawn - drawn.mean(axis=0), outcomes(np.hstack(parts))
        effects.append(np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ (y - y.mean())))
    return np.concatenate(effects)


def _subgraphs(graph: Collection, has_part: Mask) -> Iterator[Collection]:
    """Yield a subgraph for each row of a mask over the nodes and then the edges, in chunks."""
    for rows in np.array_split(has_part, has_part.size // _SIZE_PER_CHUNK + 1):
        nodes, edges = map(np.flatnonzero, np.split(~rows, [len(graph.node_ids)], axis=1))
        yield graph.take(np.zeros(len(rows), np.int64)).without(nodes, edges)


def _copies_with_other_cells(
    runner: GraphRunner, draws: int
) -> Iterator[tuple[str, str, Collection]]:
    """Yield each own column's name and value, with copies of the graph that have other values."""
    others, graph = runner.session.prepared.graphs.collection, runner.graphs
    rows = runner.session.new_rng().permutation(np.flatnonzero(~others.is_empty))[:draws]
    copies = graph.take(np.zeros_like(rows))
    for name in [name for table, name in runner.columns() if table == GRAPHS][
        :_MAX_SCREENED_COLUMNS
    ]:
        [value] = as_text(graph.graphs.column(graph.graphs.find(name)))
        table = _with_cells(copies.graphs, [name], others.graphs, rows)
        yield name, shorten(value), replace(copies, graphs=table)
