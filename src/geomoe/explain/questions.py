"""A user's two questions of a fitted model, asked on data that they pass."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.console import progress_bar
from geomoe._util.errors import InputError, examples
from geomoe.data.graph_data import GraphData
from geomoe.data.links.split import HeldOut
from geomoe.explain.bench import Bench
from geomoe.explain.changes import Nodes
from geomoe.explain.contradictions import refuse_contradicting_labels
from geomoe.explain.findings import Account
from geomoe.explain.held_out import answers_in, held_out_links
from geomoe.explain.importance import importance
from geomoe.explain.pair_probe import PairProbe
from geomoe.explain.probe import Probe
from geomoe.explain.reasons import account
from geomoe.graph import Graph
from geomoe.io.cells import as_text, folded
from geomoe.io.pairs import find_nodes, find_pairs
from geomoe.io.split_words import TEST, VAL
from geomoe.tasks.base import Inference
from geomoe.tasks.labelled import LabelledTask
from geomoe.tasks.link.decoding import Ranker
from geomoe.tasks.link.existing_edges import rankers_for
from geomoe.training.blend import Blend
from geomoe.training.runtime import Runtime

MOST_EXPLAINED = 1000

_MOST_EXAMPLES, _MOST_IN_LARGE, _LARGE = 5000, 1500, 50_000  # The last counts nodes.


def importance_table(
    blend: Blend, data: GraphData, runtime: Runtime, top: int, repeats: int, checks_labels: bool
) -> pd.DataFrame:
    top, repeats = _count(top, "top"), _count(repeats, "repeats")
    if issubclass(blend.task, LabelledTask):
        bench = Bench(blend, *blend.scene(data, runtime, "trained"))
        if checks_labels:
            refuse_contradicting_labels(blend, data, bench.remembered_rows)
        answers = answers_in(blend, data, bench.remembered_rows)
        nodes = answers.held_out(VAL, TEST)
        probe, truth = node_probe(bench, nodes, answers.label[nodes])
    else:
        data, held_out = held_out_links(blend, data)
        bench = Bench(blend, *blend.scene(data, runtime, "trained"))
        probe, truth = pair_probe(bench, held_out, Ranker(bench.inference))
    table = pd.DataFrame([row.model_dump() for row in importance(probe, truth, top, repeats)])
    metric, before, _ = blend.task.credit(probe.unchanged, truth)
    metric = blend.readout.learned_metric(metric)
    table.attrs = {"metric": metric, "score": float(before.mean()), "examples": len(truth)}
    return table


def accounts(
    bench: Bench, node: Any, pairs: Any, top: int, for_class: Any
) -> list[tuple[NDArray[Any], Account]]:
    """Each with the ids of its node or pair, in their own type."""
    top, place, graph = _count(top, "top"), _place(bench.blend, for_class), bench.graph
    if issubclass(bench.blend.task, LabelledTask):
        if pairs is not None or node is None:
            raise InputError("Name the nodes with `node=`. Only a link run takes `pairs=`.")
        ranker, asked = None, find_nodes(graph, node, "`node=`")[:, None]
    else:
        asked = _asked_pairs(ranker := Ranker(bench.inference), node, pairs)
    if len(asked) > MOST_EXPLAINED:
        raise InputError(f"That is {len(asked):,} predictions; the limit is {MOST_EXPLAINED:,}.")
    found: dict[int, tuple[NDArray[Any], Account]] = {}
    with progress_bar("Explaining", len(asked), bench.scene.runtime.progress) as update:
        for position, probe in _probes(bench, asked, ranker):
            update(len(found), "")
            found[position] = graph.ids[asked[position]], account(probe, top, place)
    return [found[position] for position in range(len(asked))]


def temporary_bench(blend: Blend, runtime: Runtime, data: GraphData) -> Bench:
    """Return a bench on an edited graph, whose curvature is not worth caching or a progress bar."""
    scene, rows = blend.scene(data, replace(runtime, progress=False), "trained")
    return Bench(blend, replace(scene, caches_curvature=False), rows)


def _probes(bench: Bench, asked: Nodes, ranker: Ranker | None) -> Iterator[tuple[int, Probe]]:
    """Yield each position in ``asked`` with its probe. A pair's graph lacks that pair's edge."""
    if ranker is None:
        yield from ((position, Probe(bench, node[None])) for position, node in enumerate(asked))
        return
    latest = bench

    def infer(data: GraphData) -> Inference:
        nonlocal latest
        latest = temporary_bench(bench.blend, bench.scene.runtime, data)
        return latest.inference

    for positions, ranker_without in rankers_for(ranker, asked, infer):
        for position in positions.tolist():
            yield position, PairProbe(latest, asked[[position]], ranker_without)


def reasons_table(found: list[tuple[NDArray[Any], Account]]) -> pd.DataFrame:
    rows = [_heading(told, ids) | dict(reason) for ids, told in found for reason in told.reasons]
    return pd.DataFrame(rows)


def node_probe(bench: Bench, nodes: Nodes, truth: NDArray[Any]) -> tuple[Probe, NDArray[Any]]:
    """Return a probe of a random sample of labelled nodes, and the labels of that sample."""
    chosen = np.sort(bench.generator().permutation(len(nodes))[: _most_examples(bench.graph)])
    labels = bench.blend.task.on_learned_scale(truth[chosen], bench.blend.readout)
    return Probe(bench, nodes[chosen, None]), labels


def pair_probe(bench: Bench, held_out: HeldOut, ranker: Ranker) -> tuple[Probe, NDArray[Any]]:
    rng, most = bench.generator(), _most_examples(bench.graph) // 2
    chosen = HeldOut(*(rng.permutation(own)[:most] for own in held_out))
    return PairProbe(bench, chosen.pairs, ranker), chosen.truth


def _most_examples(graph: Graph) -> int:
    return _MOST_EXAMPLES if graph.num_nodes <= _LARGE else _MOST_IN_LARGE


def _asked_pairs(ranker: Ranker, node: Any, pairs: Any) -> Nodes:
    graph = ranker.graph
    if (node is None) == (pairs is None):
        raise InputError("Give either `pairs=`, or `node=` for the best suggestion of each.")
    if pairs is None:
        sources = find_nodes(graph, node, "`node=`")
        targets, logits = (own[:, 0] for own in ranker.shortlists(sources, 1))
        if len(without := sources[~np.isfinite(logits)]):
            raise InputError(f"No link can be suggested for {examples(graph.ids[without])}.")
        return np.stack([sources, targets], axis=1)
    found = find_pairs(graph, pairs, ranker.inference.data.options)
    first, second = graph.side_of_each[found].T
    if len(odd := found[(found[:, 0] == found[:, 1]) | ((first == second) & (first >= 0))]):
        raise InputError(f"The pair {examples(graph.ids[odd[0]])} is one node, or on one side.")
    if not len(found):
        raise InputError("`pairs=` lists no pair.")
    return found


def _heading(told: Account, ids: NDArray[Any]) -> dict[str, Any]:
    if len(ids) > 1:
        return {"source": ids[0], "target": ids[1], "probability": told.predicted}
    if told.subject is None:
        return {"id": ids[0], "prediction": told.predicted}
    return {"id": ids[0], "prediction": told.subject, "probability": told.predicted}


def _place(blend: Blend, name: Any) -> int | None:
    if name is None:
        return None
    if not blend.classes:
        raise InputError(f"`for_class=` does not apply to a {blend.task.name} run.")
    asked, *names = as_text(np.array([name, *blend.classes], object))
    alike = [place for place, own in enumerate(names) if folded(own) == folded(asked)]
    if not alike:
        raise InputError(f"There is no class {asked!r}. There are {examples(names, 20)}.")
    return names.index(asked) if asked in names else alike[0]


def _count(value: Any, argument: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"`{argument}=` must be a whole number of at least 1, not {value!r}.")
    return int(value)
