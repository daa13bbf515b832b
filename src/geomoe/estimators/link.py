"""Link prediction."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from geomoe.errors import InputError, counted, examples
from geomoe.estimators.base import GraphEstimator, Pass, PathLike, Saving, choose_device
from geomoe.graph import Graph, listed_pairs
from geomoe.tables.edges import read_edges
from geomoe.tables.reading import as_text, is_table
from geomoe.training.links import split_links
from geomoe.training.sources import read_source
from geomoe.training.tasks import LinkTask, link_logits

_PAIRS_AT_ONCE = 1 << 16
_DISTANCES_AT_ONCE = 1 << 22
_SHORTLIST = 64  # Candidates beyond those asked for, which the model's own distance then ranks.


class LinkPredictor(GraphEstimator):
    """Learns which pairs of nodes are linked, to score pairs and to suggest missing links.

    It takes the arguments and the kinds of data that :class:`NodeClassifier` does, and needs no
    labels or features.
    """

    _task = "link"

    def fit(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> Self:
        """Trains on 85% of the edges, validates on 5% and tests on 10%.

        Messages, curvature and structural features all come from the training edges alone.
        """
        saving = Saving(out, resume, overwrite)
        source = read_source(data, nodes, id)
        settings = self._resolve(source)
        split = split_links(source.graph, self.seed)
        task = LinkTask(split, choose_device(self.device))
        return self._fit(replace(source, graph=split.train), settings, task, saving, (), split.val)

    def score_pairs(
        self, data: Any, nodes: Any = None, *, pairs: Any, id: str | None = None
    ) -> pd.DataFrame:
        """``source``, ``target`` and ``probability`` for each of ``pairs``, given like edges.

        The probability supposes that links and non-links are equally common, as in training.
        """
        seen = self._apply(data, nodes, id)
        positions = _positions(seen.graph, pairs)
        return _frame(seen.graph, positions, self._logits(seen, positions))

    def suggest(
        self, data: Any, nodes: Any = None, *, top: int = 5, id: str | None = None
    ) -> pd.DataFrame:
        """For each node in turn, its ``top`` likeliest links that the graph lacks, best first."""
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}.")
        seen = self._apply(data, nodes, id)
        graph, found = seen.graph, []
        rows = max(1, _DISTANCES_AT_ONCE // graph.num_nodes)
        for start in range(0, graph.num_nodes, rows):
            pairs, is_open = _shortlist(seen, start, min(start + rows, graph.num_nodes), top)
            logits = self._logits(seen, pairs.reshape(-1, 2)).reshape(is_open.shape)
            order = np.argsort(np.where(is_open, -logits, np.inf), axis=1, kind="stable")[:, :top]
            best = np.arange(len(order))[:, None], order
            found.append((pairs[best][is_open[best]], logits[best][is_open[best]]))
        return _frame(graph, *map(np.concatenate, zip(*found, strict=True)))

    @torch.no_grad()
    def _logits(self, seen: Pass, positions: NDArray[Any]) -> NDArray[Any]:
        pairs = torch.from_numpy(positions).to(seen.output.embedding.device)
        chunks = [link_logits(self.network_, seen.output, c.T) for c in pairs.split(_PAIRS_AT_ONCE)]
        return torch.cat(chunks).cpu().numpy()


def _shortlist(seen: Pass, start: int, end: int, top: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """For some nodes, the pairs with the nearest embeddings, and which of them are not edges."""
    graph, embedding = seen.graph, seen.output.embedding
    apart = torch.addmm(embedding.square().sum(1), embedding[start:end], embedding.T, alpha=-2)
    rows = np.arange(end - start)
    linked = graph.indices[graph.indptr[start] : graph.indptr[end]].astype(np.int64)
    apart[np.repeat(rows, graph.degrees[start:end]), linked] = torch.inf
    apart[rows, rows + start] = torch.inf
    nearest = apart.topk(min(top + _SHORTLIST, graph.num_nodes), largest=False)
    pairs = np.broadcast_arrays(rows[:, None] + start, nearest.indices.cpu().numpy())
    return np.stack(pairs, axis=2), nearest.values.isfinite().cpu().numpy()


def _positions(graph: Graph, pairs: Any) -> NDArray[np.int64]:
    position = {text: index for index, text in enumerate(as_text(graph.ids))}
    if is_table(pairs):
        read = read_edges(pairs, position)
        ends = read.ids[read.pairs].ravel()
    else:
        ends = np.fromiter((end for pair in listed_pairs(pairs) for end in pair), object)
    texts = as_text(ends)
    if unknown := dict.fromkeys(text for text in texts if text not in position):
        raise InputError(
            f"The pairs name {counted(len(unknown), 'node')} that the graph lacks: "
            f"{examples(unknown)}."
        )
    return np.array([position[text] for text in texts], np.int64).reshape(-1, 2)


def _frame(graph: Graph, positions: NDArray[Any], logits: NDArray[Any]) -> pd.DataFrame:
    source, target = graph.ids[positions].T
    probability = torch.from_numpy(logits).sigmoid().numpy()
    return pd.DataFrame({"source": source, "target": target, "probability": probability})
