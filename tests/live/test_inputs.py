"""The forms of data and the models that a live model takes."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

from geomoe import EdgeRegressor, InputError, LinkPredictor, NodeClassifier
from geomoe.config.models import MODELS
from tests.live.cases import SETTINGS, append, as_data, attached, graph_frames, shop_frames

ROW = {"id": "new", "size": 1.5, "colour": "red", "founded": "2021-01-01"}
PAIRS = [("new", "n0"), ("n70", "new")]
EDGES = pd.DataFrame(PAIRS, columns=["source", "target"])


def close(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(found, expected, atol=tolerance)


def test_rows_may_be_given_in_any_form(tmp_path):
    (tmp_path / "edges.csv").write_text("Our edges\n\nTarget;Source\nn0;new\nnew;n70\n")
    (tmp_path / "nodes.csv").write_text("ID;Size;Colour;Founded\nnew;1,5;Red;1 Jan 2021\n")
    results = []
    for edges, nodes in [
        (EDGES, pd.DataFrame([ROW])),
        (PAIRS, ROW),
        (np.array(PAIRS), [ROW | {"founded": pd.Timestamp("2021-01-01")}]),
        (EDGES.to_dict("list"), pd.DataFrame([ROW]).set_index("id")),
        (EDGES.set_axis(["from", "to"], axis=1), pd.DataFrame([ROW]).to_dict("list")),
        (tmp_path / "edges.csv", str(tmp_path / "nodes.csv")),
    ]:
        live = attached("plain")[1]
        results.append(live.predict_proba(live.add(edges, nodes)))
    assert all(np.array_equal(result, results[0]) for result in results)


def test_cells_keep_the_meaning_that_they_had_in_their_file(tmp_path):
    edges, nodes = as_data(graph_frames())
    nodes.assign(founded=pd.to_datetime(nodes["founded"]).dt.strftime("%d/%m/%Y")).to_csv(
        tmp_path / "nodes.csv", sep=";", decimal=",", index=False
    )
    model = attached("plain")[0]
    live = model.attach(edges, tmp_path / "nodes.csv")
    live.add(nodes=ROW)
    close(
        [live.predict_proba(id)[0] for id in nodes["id"][:20]],
        model.predict_proba(edges, nodes)[:20],
        2e-3,
    )


def test_added_labels_count_as_given_ones_do():
    model, live, frames = attached("plain")
    edges, nodes = as_data(frames)
    is_new = (model.explain(edges, nodes)["known_split"] != "train").to_numpy()
    before = live.predict_proba(nodes["id"])
    live.add_labels(nodes[is_new].set_index("id")["kind"])
    expected = model.predict_proba(edges, nodes, known_labels="given")
    assert np.abs(before - expected).max() > 0.01
    close(live.predict_proba(nodes["id"]), expected, 2e-3)
    live.add_labels(dict.fromkeys(nodes["id"][is_new]))
    live.refresh()
    close(live.predict_proba(nodes["id"]), before)


@pytest.mark.parametrize("known_labels", ["trained", "given", "none"])
def test_the_label_of_a_new_row_is_seen_only_if_labels_are_given(known_labels):
    model, live, frames = attached("plain", known_labels=known_labels)
    append(live, frames, edges=EDGES, nodes=pd.DataFrame([ROW | {"kind": "mill"}]))
    expected = model.predict_proba(*as_data(frames), known_labels=known_labels, only="n70")
    close(live.predict_proba("n70"), expected, 0.02)
    live.refresh()
    close(live.predict_proba("n70"), expected)


def test_a_node_of_training_that_returns_is_recognised():
    model, live, frames = attached("plain")
    edges, nodes = as_data(frames)
    live.remove(nodes="n5")
    live.add(edges[(edges == "n5").any(axis=1)], nodes[nodes["id"] == "n5"])
    expected, found = model.explain(edges, nodes, only="n5"), live.explain("n5")
    assert found["known_split"].item() == expected["known_split"].item()
    close(found["confidence"], expected["confidence"], 0.01)


def test_with_a_time_a_label_counts_only_after_its_horizon():
    model, live, frames = attached("dated tables")
    order = frames["orders"][-1:].assign(returned=None)
    days = {"first": "2024-06-01", "soon": "2024-06-03", "later": "2024-07-01"}
    append(live, frames, orders=pd.concat(order.assign(id=i, date=d) for i, d in days.items()))
    before = live.predict_proba([*days])
    live.add_labels({"first": "yes"})
    after = live.predict_proba([*days])
    close(after[:2], before[:2])
    assert not np.allclose(after[2], before[2])
    frames["orders"].loc[frames["orders"]["id"] == "first", "returned"] = "yes"
    close(after, model.predict_proba(frames, only=[*days]), 0.02)


def test_a_dangling_reference_is_linked_when_its_row_arrives():
    model, frames = attached("tables")[0], shop_frames()
    customers = frames["customers"]
    live = model.attach(frames | {"customers": customers[5:]})
    live.add(customers=customers[:5])
    live.refresh()
    close(live.predict_proba(frames["orders"]["id"]), model.predict_proba(frames), 1e-4)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_pyg_graph_takes_rows_of_x(is_sparse):
    graph, rng = nx.powerlaw_cluster_graph(121, 3, 0.4, seed=0), np.random.default_rng(0)
    x = torch.from_numpy(rng.random((121, 150)) < 0.05).float()
    edge_index = torch.tensor([*graph.to_directed().edges]).T
    is_old, y = (edge_index < 120).all(0), torch.arange(121) % 3

    def data(count, edge_index):
        rows = x[:count].to_sparse() if is_sparse else x[:count]
        return Data(x=rows, y=y[:count], edge_index=edge_index)

    model = NodeClassifier(settings=SETTINGS).fit(old := data(120, edge_index[:, is_old]))
    live = model.attach(old)
    with pytest.raises(InputError, match="150 numbers"):
        live.add(nodes=[120])
    live.add(edge_index[:, ~is_old], [120], features=x[0])
    live.update([120], features=sparse.csr_array(x[120:].numpy()))
    expected = model.predict_proba(data(121, edge_index))
    close(live.predict_proba(120), expected[120:], 0.03)
    live.refresh()
    close(live.predict_proba(range(121)), expected)


def test_a_networkx_graph_keeps_its_weights_and_attributes():
    graph = nx.karate_club_graph()
    nx.set_edge_attributes(graph, {edge: sum(edge) % 5 for edge in graph.edges}, "years")
    model = NodeClassifier(settings=SETTINGS).fit(graph, label="club", weight="weight")
    live = model.attach(graph)
    live.add({"source": 34, "target": 2, "weight": 3, "years": 1})
    graph.add_edge(34, 2, weight=3, years=1)
    live.refresh()
    close(live.predict_proba([*graph]), model.predict_proba(graph))


@pytest.mark.parametrize("estimator", [LinkPredictor, EdgeRegressor])
def test_two_sides_that_share_ids_stay_apart(estimator):
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(40, size=(400, 2)), columns=["user", "film"])
    fit = {"label": "stars"} if estimator is EdgeRegressor else {}
    edges = edges.drop_duplicates().assign(**dict.fromkeys(fit.values(), rng.normal()))
    edges = edges.assign(**{name: rng.normal(size=len(edges)) for name in fit.values()})
    model = estimator(settings=SETTINGS).fit(edges, bipartite=True, **fit)
    live, new = model.attach(edges), pd.DataFrame({"film": [1, 2, 40], "user": 40})
    ids, edges = live.add(new), pd.concat([edges, new], ignore_index=True)
    if estimator is LinkPredictor:
        assert ids.tolist() == ["user:40", "film:40"]
        assert live.suggest(40)["target"].str.startswith("film:").all()
        live.refresh()
        close(live.suggest(40)["probability"], model.suggest(edges, only=40)["probability"], 0.01)
    else:
        live.refresh()
        close(live.predict(ids), model.predict(edges)[-3:])


def test_why_and_existing_edges_are_answered_as_on_fresh_data():
    model, live, frames = attached("plain")
    append(live, frames, edges=EDGES, nodes=pd.DataFrame([ROW]))
    pd.testing.assert_frame_equal(live.why("new"), model.why(*as_data(frames), node="new"))
    model, live, frames = attached("links")
    append(live, frames, edges=EDGES, nodes=pd.DataFrame([ROW | {"kind": "mill"}]))
    expected = model.score_pairs(*as_data(frames), pairs=PAIRS)
    pd.testing.assert_frame_equal(live.score_pairs(PAIRS), expected)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"motifrgc"}))
def test_every_model_gives_a_few_nodes_their_predictions(name):
    edges, nodes = as_data(graph_frames())
    settings = {"max_epochs": 1}
    model = NodeClassifier(name, recipe="paper" if name == "geomoe" else "auto", settings=settings)
    live = model.fit(edges, nodes, label="kind").attach(edges, nodes)
    live.update(nodes[-1:])
    close(
        live.predict_proba(["n3", "n50"]),
        model.predict_proba(edges, nodes, only=["n3", "n50"]),
        2e-3,
    )


@pytest.mark.parametrize(("name", "column"), [("weighted", "weight"), ("dated links", "when")])
def test_a_weight_or_a_time_tells_parallel_edges_apart(name, column):
    live = attached(name)[1]
    row = {"source": "n1", "target": "n149", "weight": 1, "when": 1000, "rating": 0}
    live.add([row, row | {column: 2000}])
    for value in (row[column], 2000):  # Each call would fail if the first had removed both.
        live.remove({"source": "n1", "target": "n149", column: value})
    with pytest.raises(InputError, match="no row"):
        live.remove(("n1", "n149"))


def test_a_tensor_is_an_edge_index_and_a_tuple_is_one_pair():
    graph = nx.cycle_graph(60)
    live = LinkPredictor("gcn", settings=SETTINGS).fit(graph).attach(graph)
    assert live.add(torch.tensor([[60, 60], [3, 4]])).tolist() == [60]
    live.remove((4, 60))
    live.remove(nx.Graph([(3, 60)]).edges)
    live = attached("edge label")[1]
    with pytest.raises(InputError, match="no row '0', '3'"):
        live.remove((0, 3))


def test_a_refresh_takes_whatever_the_updates_did():
    _, live, frames = attached("plain")
    live.update(frames["nodes"][["id"]].assign(size=None))
    before = live.predict_proba(frames["nodes"]["id"])
    live.refresh()
    close(live.predict_proba(frames["nodes"]["id"]), before, 2e-3)
