"""Every source of a collection gives the same graphs, and faults are named."""

from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from geomoe import InputError
from geomoe.data.collections.plan import CollectionPlan
from geomoe.features.columns import ColumnChoices
from geomoe.io.collections import read_chunks, read_collection
from tests.graphs.samples import as_pyg, as_tables, marked_trees

GRAPHS, LABELS = marked_trees(12)


def edge_sets(collection):
    local = collection.pairs - collection.node_starts[collection.graph_of_edge, None]
    return [
        set(map(tuple, pairs.tolist())) for pairs in np.split(local, collection.edge_starts[1:-1])
    ]


def write_tu(folder, graphs, labels):
    union = nx.disjoint_union_all(graphs)
    files = {
        "A": [f"{i + 1}, {j + 1}" for i, j in union.to_directed().edges],
        "graph_indicator": [number for number, g in enumerate(graphs, 1) for _ in g],
        "graph_labels": labels,
        "node_labels": ["cno".index(kind) for _, kind in union.nodes(data="kind")],
    }
    for name, rows in files.items():
        (folder / f"TOY_{name}.txt").write_text("".join(f"{row}\n" for row in rows))
    return folder


def test_every_source_gives_the_same_edges(tmp_path):
    running = as_tables(GRAPHS, LABELS, ids_restart=False)
    sources = [
        GRAPHS,
        as_pyg(GRAPHS, LABELS),
        as_tables(GRAPHS, LABELS),
        running | {"edges": running["edges"].drop(columns="graph")[::-1]},
        write_tu(tmp_path, GRAPHS, LABELS),
    ]
    expected = [{tuple(sorted(edge)) for edge in graph.edges} for graph in GRAPHS]
    for source in sources:
        assert edge_sets(read_collection(source, None, {})) == expected
        chunks = list(read_chunks(source, None, {}, 5))
        assert [len(chunk) for chunk in chunks] == [5, 5, 2]
        assert [edges for chunk in chunks for edges in edge_sets(chunk)] == expected


def test_rows_may_come_in_any_order_and_nodes_may_be_left_out():
    tables = as_tables(GRAPHS, LABELS)
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in tables.items()}
    for data in (shuffled, {name: shuffled[name] for name in ("graphs", "edges")}):
        graphs = read_collection(data, None, {})
        ends = np.sort(graphs.node_ids[graphs.pairs].astype(int), axis=1)
        found = set(zip(graphs.ids[graphs.graph_of_edge], *ends.T, strict=True))
        assert found == {(g, min(i, j), max(i, j)) for g, i, j in tables["edges"].to_numpy()}


@pytest.mark.parametrize(
    ("ids_restart", "table", "change", "message"),
    [
        (
            False,
            "edges",
            lambda t: t.assign(target=t["target"].replace({3: 103})),
            "leaves its graph",
        ),
        (
            False,
            "edges",
            lambda t: t.drop(columns="graph").replace({"target": {3: 103}}),
            "leaves its",
        ),
        (True, "edges", lambda t: t.drop(columns="graph"), "start again in each graph"),
        (True, "edges", lambda t: t.replace({"target": {3: 99}}), "the end '99', which is no node"),
        (True, "nodes", lambda t: pd.concat([t, t[:1]]), "two nodes with the id '0'"),
        (True, "nodes", lambda t: t.drop(columns="graph"), "which graph each node is in"),
        (True, "graphs", lambda t: t[1:], "not in the table of graphs, such as 'g0'"),
        (True, "graphs", lambda t: pd.concat([t, t[:1]]), "more than one row"),
    ],
)
def test_a_fault_in_the_tables_is_named(ids_restart, table, change, message):
    tables = as_tables(GRAPHS, LABELS, ids_restart)
    with pytest.raises(InputError, match=message):
        read_collection(tables | {table: change(tables[table])}, None, {})


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (Data(x=torch.ones(2, 3), edge_index=torch.tensor([[0], [2]])), "pairs of its 2 nodes"),
        (Data(x=torch.ones(2, 4)), r"The x of graph 12 must have the shape \(2, 3\)"),
        (nx.path_graph(3), "number 12 is a Graph"),
    ],
)
def test_a_fault_in_a_list_is_named(graph, message):
    with pytest.raises(InputError, match=message):
        read_collection([*as_pyg(GRAPHS, LABELS), graph], None, {})


@pytest.mark.filterwarnings("ignore:The hashes produced")
def test_colours_group_the_nodes_as_networkx_does():
    graphs, _ = marked_trees(40)
    for graph in graphs:
        nx.set_edge_attributes(graph, {e: "ab"[sum(e) % 2] for e in graph.edges}, "bond")
    collection = read_collection(graphs, None, {})
    plan, _ = CollectionPlan.fit(collection, dict.fromkeys(["nodes", "edges"], ColumnChoices()))
    encoded, union = plan.encode(collection, False), nx.disjoint_union_all(graphs)
    hashes = nx.weisfeiler_lehman_subgraph_hashes(union, "bond", "kind", iterations=3)
    _, *rounds = colours = list(encoded.colours())
    for ours, theirs in zip(rounds, zip(*hashes.values(), strict=True), strict=True):
        np.testing.assert_array_equal(pd.factorize(ours)[0], pd.factorize(np.array(theirs))[0])
    first = Counter(np.concatenate([c[: len(graphs[0])] for c in colours]).tolist())
    assert encoded.subtree_counts().toarray()[0].tolist() == [first[c] for c in plan.subtrees]
