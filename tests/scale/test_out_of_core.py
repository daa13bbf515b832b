"""Building a graph through temporary files, against plain Python."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from geomoe._util import chunks
from geomoe._util.sorting import external_sort
from geomoe.data.reading import read_dataset
from geomoe.graph import Graph
from geomoe.io.reading import read_table


@pytest.fixture(autouse=True)
def small_portions(monkeypatch):
    monkeypatch.setattr(chunks, "_ROWS_AT_ONCE", 13)
    monkeypatch.setattr(chunks, "_MIN_ON_DISK", 1)


@pytest.mark.parametrize("rows", [0, 1, 52, 53, 1000])
@pytest.mark.parametrize("kinds", [1, 3, 10**6])
def test_ranges_hold_every_record_in_order_and_split_no_key(rows, kinds):
    records = np.random.default_rng(0).integers(kinds, size=(rows, 2))
    ranges = list(external_sort(lambda chunk: records[chunk].copy(), records))
    merged = np.concatenate(ranges)
    assert merged[:, 0].tolist() == sorted(records[:, 0].tolist())
    assert sorted(merged.tolist()) == sorted(records.tolist())
    assert sum(len(set(part[:, 0])) for part in ranges) == len(set(records[:, 0]))


@pytest.mark.parametrize("arranged", [np.sort, np.flip, np.random.default_rng(0).permutation])
def test_no_range_is_much_larger_than_a_run(arranged):
    keys = arranged(np.arange(2000) ** 2)
    assert max(map(len, external_sort(lambda chunk: keys[chunk].copy(), keys))) < 3 * 52


@pytest.mark.parametrize("nodes", [1, 2, 12, 300])
def test_the_graph_has_each_edge_as_first_listed_at_its_shortest(nodes, caplog):
    rng = np.random.default_rng(nodes)
    pairs, lengths = rng.integers(nodes, size=(500, 2)), rng.random(500) + 1
    links = [(a, b, length) for (a, b), length in zip(pairs, lengths, strict=True) if a != b]
    first, shortest = {}, {}
    for a, b, length in links:
        first.setdefault(edge := frozenset((a, b)), [a, b])
        shortest[edge] = min(length, shortest.get(edge, np.inf))
    graph = Graph.from_positions(pairs, np.arange(nodes), lengths)
    assert graph.edges.tolist() == list(first.values())
    assert graph.lengths.tolist() == list(shortest.values())
    arcs = sorted(arc for a, b in first.values() for arc in ([a, b], [b, a]))
    assert graph.edge_index().T.tolist() == arcs
    if nodes == 12:
        ways = len({(a, b) for a, b, _ in links})
        assert (
            f"dropped {500 - len(links)} self-loops, dropped {len(links) - ways} repeated edges, "
            f"merged the two directions of {ways - len(first)} edges"
        ) in caplog.text
        assert caplog.text.count("several lengths") == 1


@pytest.mark.parametrize("kind", ["int64", "uint16", "float64"])
def test_ids_are_in_order_of_appearance(kind, tmp_path):
    pairs = np.random.default_rng(0).permutation(9000)[:800].reshape(-1, 2) % [500, 499]
    edges = pd.DataFrame(pairs.astype(kind), columns=["source", "target"])
    edges.to_parquet(tmp_path / "edges.parquet", row_group_size=90)
    graph = read_dataset(tmp_path / "edges.parquet").graph
    assert graph.ids.tolist() == list(dict.fromkeys(pairs.ravel().tolist()))
    assert set(map(frozenset, graph.ids[graph.edges])) == {
        frozenset(pair) for pair in pairs if pair[0] != pair[1]
    }


def test_a_late_blank_in_a_long_column_is_a_blank(tmp_path):
    counts = [*range(99), None]
    pd.DataFrame({"count": pd.array(counts, "Int64")}).to_parquet(tmp_path / "long.parquet")
    assert read_table(tmp_path / "long.parquet").column(0).tolist() == counts


@pytest.mark.parametrize("bipartite", [False, True])
def test_memory_does_not_grow_with_the_edges(bipartite, monkeypatch, tmp_path):
    monkeypatch.setattr(chunks, "_ROWS_AT_ONCE", 4096)
    nodes = None if bipartite else pd.DataFrame({"id": range(2000), "size": 1.0})

    def peak(edges):
        pairs = np.random.default_rng(0).integers(2000, size=(edges, 2))
        rows = pd.DataFrame(pairs, columns=["source", "target"]).assign(id=range(edges))
        rows.to_parquet(tmp_path / "edges.parquet")
        tracemalloc.start()
        try:
            graph = read_dataset(tmp_path / "edges.parquet", nodes, bipartite=bipartite).graph
            assert graph.num_edges > 0.8 * edges
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(50_000)  # Imports would count.
    # The list of edges alone takes 16 bytes for each.
    assert peak(500_000) - peak(100_000) < 3 * 400_000
