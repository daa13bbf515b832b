"""`Dataset` in its general form, and the edges that it keeps from reading."""

import pandas as pd
import pytest

from geomoe.data.dataset import EDGES
from geomoe.data.reading import read_dataset

# Ann and Bob are listed three times, in both directions.
CALLS = pd.DataFrame(
    [("bob", "ann", 2.0), ("cy", "ann", 1.0), ("ann", "bob", 5.0), ("bob", "ann", 3.0)],
    columns=["source", "target", "minutes"],
)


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
