"""`Dataset` in its general form, and the edges that it keeps from reading."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from geomoe.data.dataset import EDGES, Dataset, NodeSet, Relation
from geomoe.data.reading import read_dataset

# Ann and Bob are listed three times, in both directions.
CALLS = pd.DataFrame(
    [("bob", "ann", 2.0), ("cy", "ann", 1.0), ("ann", "bob", 5.0), ("bob", "ann", 3.0)],
    columns=["source", "target", "minutes"],
)


def test_relations_among_two_node_sets_merge_as_in_networkx():
    rng = np.random.default_rng(0)
    # The two sets share the ids 0 to 4. The last user and the last shop have no edges.
    node_sets = {"user": NodeSet(rng.permutation(12)), "shop": NodeSet(np.arange(5)[::-1])}
    relations = {
        "visits": Relation("user", "shop", rng.integers([11, 4], size=(30, 2)), directed=True),
        "bills": Relation("shop", "user", rng.integers([4, 11], size=(10, 2)), directed=True),
        "knows": Relation("user", "user", np.array([[0, 1], [1, 0], [2, 2], [9, 3]])),
    }
    expected = nx.Graph()
    for name, nodes in node_sets.items():
        expected.add_nodes_from(f"{name}:{id}" for id in nodes.ids)
    for relation in relations.values():
        source_ids, target_ids = node_sets[relation.source].ids, node_sets[relation.target].ids
        expected.add_edges_from(
            (f"{relation.source}:{source_ids[source]}", f"{relation.target}:{target_ids[target]}")
            for source, target in relation.pairs
        )
    expected.remove_edges_from(list(nx.selfloop_edges(expected)))

    dataset = Dataset.from_relations(node_sets, relations)
    graph = dataset.graph
    assert graph.ids.tolist() == list(expected)
    assert graph.num_edges == expected.number_of_edges()
    assert set(map(frozenset, graph.ids[graph.edges])) == set(map(frozenset, expected.edges))
    assert graph.degrees.tolist() == [degree for _, degree in expected.degree]
    assert [len(relation.pairs) for relation in dataset.relations.values()] == [30, 10, 4]


@pytest.mark.parametrize("weight", [None, "minutes"])
@pytest.mark.parametrize("has_node_table", [False, True])
@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_a_relation_keeps_the_edges_as_they_were_listed(form, has_node_table, weight, tmp_path):
    CALLS.to_csv(tmp_path / "calls.csv", index=False)
    CALLS.to_parquet(tmp_path / "calls.parquet")
    edges = CALLS if form == "frame" else tmp_path / f"calls.{form}"
    nodes = pd.DataFrame({"id": ["cy", "dee", "ann", "bob"]}) if has_node_table else None
    dataset = read_dataset(edges, nodes, weight=weight)
    relation = dataset.relations[EDGES]
    assert dataset.nodes.ids[relation.pairs].tolist() == CALLS.iloc[:, :2].to_numpy().tolist()
    assert dataset.graph.num_edges == 2
    if weight:
        assert relation.weights.tolist() == CALLS["minutes"].tolist()
    else:
        assert relation.weights is None
