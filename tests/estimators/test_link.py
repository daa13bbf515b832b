from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from geomoe import InputError, LinkPredictor
from geomoe.curvature import ollivier_ricci
from geomoe.data.labels import TaskOptions
from geomoe.data.links.split import split_links
from geomoe.graph import as_graph
from geomoe.nn.network import Network
from geomoe.tasks import load_task
from tests import samples

SHARES = [0.8, 0.1, 0.1]


def unordered(pairs):
    return {frozenset(pair) for pair in pairs.tolist()}


@pytest.fixture(scope="module")
def fitted():
    return LinkPredictor(settings=samples.QUICK).fit(*samples.tables())


@pytest.mark.parametrize("decoder", ["learned", "distance"])
def test_held_out_edges_change_nothing_that_is_learned(decoder):
    edges = pd.DataFrame(samples.villages().edges, columns=["source", "target"])
    edges["part"] = np.random.default_rng(0).choice(["train", "val", "test"], len(edges), p=SHARES)
    moved, is_test = edges.copy(), edges["part"] == "test"
    moved.loc[is_test, "target"] = (edges["target"][is_test] + 31) % 90
    nodes, settings = pd.DataFrame({"id": range(90)}), {"max_epochs": 4, "link_decoder": decoder}
    seen, run = [], Network.run_batch
    with mock.patch.object(Network, "run_batch", lambda n, b: seen.append(b) or run(n, b)):
        first, second = (
            LinkPredictor(settings=settings).fit(table, nodes, split="part")
            for table in (edges, moved)
        )
    trained = unordered(edges.query("part == 'train'")[["source", "target"]].values)
    assert seen
    assert all(unordered(batch.graph.edge_index.T) <= trained for batch in seen)
    assert first.scores_["test"] != second.scores_["test"]
    if decoder == "learned":  # The other bars held-out pairs from its negatives.
        assert first.history_ == second.history_


def test_an_edge_that_is_learned_is_out_of_messages_curvature_and_pair_features():
    task, prepared = load_task("link", np.array(samples.villages().edges))
    trainer = samples.start_trainer(task, prepared, samples.first_preset(task, prepared))
    learned = []
    for loader in trainer.loaders:
        examples, batch = loader.training_set, loader.batch
        shown = nx.empty_graph(90)
        shown.add_edges_from(batch.graph.edge_index.T.tolist())
        pairs = examples.pairs.T.tolist()
        assert not any(shown.has_edge(*pair) for pair in pairs)
        curvature = ollivier_ricci(shown, 0).node_values
        np.testing.assert_allclose(batch.curvature, curvature, atol=1e-6)
        shared = [len(nx.common_neighbors(shown, *pair)) for pair in pairs]
        np.testing.assert_allclose(examples.features[:, 0].expm1(), shared, atol=1e-4)
        learned += examples.pairs.T[examples.is_positive > 0].tolist()
    assert sorted(map(sorted, learned)) == sorted(task.split.train.edges.tolist())


def test_a_random_graph_scores_a_half():
    edges = np.array(nx.gnm_random_graph(1000, 8000, seed=0).edges)
    scores = LinkPredictor(settings={"max_epochs": 40}).fit(edges).scores_["test"]
    assert scores["roc_auc"] == pytest.approx(0.5, abs=0.04)
    assert scores["recall_at_10"] < 0.03


def test_a_sparse_random_graph_scores_a_half_and_the_edges_do_not_help():
    edges = pd.DataFrame(nx.gnm_random_graph(3000, 2500, seed=1).edges, columns=["from", "to"])
    model = LinkPredictor(settings={"max_epochs": 30}).fit(edges)
    assert model.scores_["test"]["roc_auc_uniform"] > 0.6
    assert model.scores_["test"]["roc_auc"] == pytest.approx(0.5, abs=0.06)
    assert model.score(edges) == pytest.approx(0.5, abs=0.06)
    assert model.scores_["roc_auc_without_isolated"] == pytest.approx(0.5, abs=0.08)
    assert "Yes" not in model._repr_html_()


def test_a_random_two_sided_graph_listed_both_ways_scores_a_half_and_is_suggested_across():
    one_way = np.array(nx.bipartite.gnmk_random_graph(120, 80, 1500, seed=0).edges)
    edges = pd.DataFrame([*one_way, *one_way[:, ::-1]], columns=["source", "target"])
    model = LinkPredictor(settings={"max_epochs": 30}).fit(edges)
    assert model.scores_["test"]["roc_auc"] == pytest.approx(0.5, abs=0.07)
    assert model.score(edges) == pytest.approx(0.5, abs=0.07)
    suggested = model.suggest(edges, top=30)
    assert ((suggested["source"] < 120) != (suggested["target"] < 120)).all()


def test_half_precision_words_and_a_datas_weights_go_with_time():
    data = samples.data()
    data.x = (torch.rand(90, 300, generator=torch.Generator().manual_seed(0)) < 0.03).half()
    data.when, data.edge_weight = data.edge_index.sum(0) % 50, data.edge_index.prod(0) + 1.0
    train = load_task("link", data, time="when")[0].split.train
    np.testing.assert_array_equal(train.weights, train.ids[train.edges].prod(axis=1) + 1)
    assert LinkPredictor(settings={"max_epochs": 1}).fit(data, time="when").settings_.edge_weights


def test_probabilities_span_their_range_and_chances_roughly_come_true():
    edges = np.array(nx.random_geometric_graph(500, 0.08, seed=0).edges)
    model, split = (
        LinkPredictor(settings={"max_epochs": 100}).fit(edges),
        split_links(as_graph(edges), 0),
    )
    shown, hidden = split.train, split.test.positives
    suggested, missing = model.suggest(shown, top=2), unordered(hidden)
    right = [frozenset(pair) in missing for pair in suggested[["source", "target"]].values]
    assert suggested["chance"].mean() == pytest.approx(np.mean(right), rel=0.25)
    assert model.score_pairs(shown, pairs=hidden)["probability"].median() > 0.95
    far = np.random.default_rng(1).integers(500, size=(200, 2))
    assert model.score_pairs(shown, pairs=far)["probability"].median() < 0.01


def test_chances_come_true_where_links_are_very_predictable(tmp_path):
    edges = np.random.default_rng(0).permutation(
        nx.relaxed_caveman_graph(60, 8, 0.05, seed=0).edges
    )
    hidden, shown = np.split(edges, [len(edges) // 10])
    LinkPredictor(settings={"max_epochs": 60}).fit(shown).save(tmp_path)
    suggested, missing = LinkPredictor.load(tmp_path).suggest(shown, top=3), unordered(hidden)
    right = [frozenset(pair) in missing for pair in suggested[["source", "target"]].values]
    # Without the calibration, the mean chance is a third of the true rate.
    assert suggested["chance"].mean() == pytest.approx(np.mean(right), rel=0.3)


def test_chances_come_true_although_the_graph_is_denser_than_in_training():
    edges = np.array(nx.watts_strogatz_graph(1000, 8, 0.1, seed=2).edges)
    hidden, shown = np.split(np.random.default_rng(0).permutation(edges), [len(edges) // 10])
    model = LinkPredictor(settings={"max_epochs": 60}).fit(shown)
    suggested, missing = model.suggest(shown, top=5), unordered(hidden)
    right = [frozenset(pair) in missing for pair in suggested[["source", "target"]].values]
    assert suggested["chance"].mean() == pytest.approx(np.mean(right), rel=0.2)
    for_one = model.suggest(shown, top=2, only=7)["chance"]
    np.testing.assert_allclose(for_one, suggested.query("source == 7")["chance"][:2], rtol=1e-4)


def test_ranking_scores_are_those_of_the_real_suggestions_and_of_networkx():
    whole = nx.powerlaw_cluster_graph(150, 4, 0.6, seed=0)
    model = LinkPredictor(settings=samples.QUICK).fit(as_graph(whole))
    split = split_links(as_graph(whole), 0)
    shown, hidden = nx.empty_graph(150), nx.Graph(split.test.positives.tolist())
    shown.add_edges_from(split.train.edges.tolist())
    suggested = model.suggest(split.train, top=10).groupby("source")["target"].agg(set)
    hits = [len(suggested[node] & set(hidden[node])) for node in hidden]
    assert model.scores_["test"]["hits_at_10"] == pytest.approx(np.mean(np.array(hits) > 0))
    assert model.scores_["test"]["recall_at_10"] == sum(hits) / (2 * len(hidden.edges))

    for name, index in [
        ("resource allocation", nx.resource_allocation_index),
        ("popularity", nx.preferential_attachment),
    ]:
        ranks = []
        for node in hidden:
            others = list(nx.non_neighbors(shown, node))
            values = [round(v, 6) for *_, v in index(shown, [(node, other) for other in others])]
            ranks.append(pd.Series(values, others).rank(ascending=False)[list(hidden[node])])
        scores = model.scores_["heuristics"][name]["test"]
        assert scores["mrr"] == pytest.approx(np.mean([1 / r.min() for r in ranks]))
        assert scores["recall_at_10"] == pytest.approx((pd.concat(ranks) <= 10).mean())


def test_it_says_when_a_heuristic_wins(caplog):
    settings = {"max_epochs": 1, "link_decoder": "distance"}
    LinkPredictor(settings=settings).fit(nx.ring_of_cliques(20, 6))
    assert "resource allocation beats the model in" in caplog.text


@pytest.mark.parametrize("decoder", ["learned", "distance"])
def test_a_bipartite_graph_gets_pairs_across_its_sides(decoder):
    graph = nx.bipartite.gnmk_random_graph(40, 30, 200, seed=0)
    model = LinkPredictor(settings={"max_epochs": 3, "link_decoder": decoder}).fit(graph)
    graph.add_node(70, bipartite=1)
    suggested = model.suggest(graph, top=10)
    assert len(suggested) == 710
    if decoder == "learned":
        assert model.score_pairs(graph, pairs=[(0, 1)])["probability"].item() == 0
    edges = pd.DataFrame(graph.edges, columns=["user", "item"])
    unknown = model.suggest(edges, pd.DataFrame({"id": range(71), "bipartite": 0}), top=50)
    assert 70 not in unknown[["source", "target"]].values
    assert ((suggested["source"] < 40) != (suggested["target"] < 40)).all()


def test_reasons_are_true_and_some_nodes_get_what_all_do(fitted):
    edges, nodes = samples.tables()
    graph, suggested = nx.from_pandas_edgelist(edges), fitted.suggest(edges, nodes, top=3)
    for source, target, reason in suggested[["source", "target", "reason"]].values:
        shared = nx.common_neighbors(graph, source, target)
        assert reason.startswith(f"{len(shared)} shared") == bool(shared)
        if shared:
            named = reason.split(";")[0].split(": ")[1].split(", ")
            assert graph.degree(named[0]) == min(map(graph.degree, shared))
            assert set(named) - {"..."} <= shared
    selected = fitted.suggest(edges, nodes, top=3, only=["007", "n9"])
    expected = suggested.query("source in ['007', 'n9']").reset_index(drop=True)
    pd.testing.assert_frame_equal(selected, expected, atol=1e-5)
    with pytest.raises(InputError, match="1 node that the graph lacks: 'nobody'"):
        fitted.suggest(edges, nodes, only="nobody")


def test_a_users_own_split_and_non_links_are_what_is_scored():
    rows = pd.DataFrame(samples.villages().edges, columns=["source", "target"]).assign(link=1)
    rows["part"] = np.where(np.arange(len(rows)) % 8, "train", "test")
    apart = pd.DataFrame(list(nx.non_edges(samples.villages()))[::70], columns=["source", "target"])
    rows = pd.concat([rows, apart.assign(link=0, part="test")], ignore_index=True)
    nodes = pd.DataFrame({"id": range(90)})
    model = LinkPredictor(settings=samples.QUICK).fit(rows, nodes, split="part", label="link")
    train = load_task("link", rows, nodes, TaskOptions("link", "part"))[0].split.train
    test = rows.query("part == 'test'")
    scored = model.score_pairs(train, pairs=test[["source", "target"]].values)
    expected = roc_auc_score(test["link"], scored["probability"])
    assert model.scores_["test"]["roc_auc"] == pytest.approx(expected)
    # The run remembers that rows of 0 are no edges.
    assert len(model.suggest(rows, nodes, top=90)) == 90 * 89 - 2 * rows["link"].sum()


@pytest.mark.parametrize(
    "overrides",
    [{"layerwise": False, "residual": True}, {"model": "gcn", "link_decoder": "learned"}],
)
def test_other_networks_take_the_learned_decoder(overrides, tmp_path):
    data = samples.data()
    model = LinkPredictor(settings=samples.QUICK | overrides).fit(data, out=tmp_path)
    assert model.settings_.link_decoder == "learned"
    assert model.scores_["test"]["roc_auc_uniform"] > 0.7
    pd.testing.assert_frame_equal(LinkPredictor.load(tmp_path).suggest(data), model.suggest(data))


def test_the_loops_auc_is_scikit_learns(fitted):
    best = fitted.history_[fitted.scores_["best_epoch"] - 1]
    assert best.val_score == pytest.approx(fitted.scores_["val"]["roc_auc"])


@pytest.mark.parametrize("model", ["geomoe", "gcn", "hybonet", "graphmore"])
def test_by_distance_suggestions_are_the_best_of_all_missing_pairs(model):
    edges, nodes = samples.tables()
    fitted = LinkPredictor(model, settings=samples.QUICK | {"link_decoder": "distance"}).fit(
        edges, nodes
    )
    graph = nx.from_pandas_edgelist(edges)
    missing = [(u, v) for u in graph for v in nx.non_neighbors(graph, u)]
    scored = fitted.score_pairs(edges, nodes, pairs=missing)
    suggested = fitted.suggest(edges, nodes, top=3)
    assert not any(u == v or graph.has_edge(u, v) for u, v, *_ in suggested.values)
    assert suggested["source"].unique().tolist() == nodes["id"].tolist()
    for node, rows in suggested.groupby("source"):
        best = scored["probability"][scored["source"] == node].nlargest(3)
        np.testing.assert_allclose(rows["probability"], best, atol=1e-6)


def test_a_pair_has_one_probability_however_it_is_asked_for(fitted):
    tables = samples.tables()
    suggested = fitted.suggest(*tables, top=3)
    reverse = fitted.score_pairs(*tables, pairs=suggested[["target", "source"]].values)
    np.testing.assert_allclose(reverse["probability"], suggested["probability"], atol=1e-5)


def test_a_node_gets_no_more_suggestions_than_there_are(fitted):
    edges, nodes = samples.tables()
    assert len(fitted.suggest(edges, nodes, top=500)) == 90 * 89 - 2 * len(edges)


def test_a_saved_run_scores_a_file_of_pairs(fitted, tmp_path):
    fitted.save(tmp_path / "run")
    (tmp_path / "pairs.csv").write_text("NA,n80\nn6,n7\n")
    tables = samples.tables()
    from_file = LinkPredictor.load(tmp_path / "run").score_pairs(
        *tables, pairs=tmp_path / "pairs.csv"
    )
    expected = fitted.score_pairs(*tables, pairs=[("NA", "n80"), ("n6", "n7")])
    pd.testing.assert_frame_equal(from_file, expected)
    with pytest.raises(InputError, match="1 node that the graph lacks: 'nobody'"):
        fitted.score_pairs(*tables, pairs=[("NA", "nobody")])


@pytest.mark.parametrize("model", ["geomoe", "graphmore"])
def test_no_tensor_is_quadratic_in_the_nodes(model):
    nodes = np.arange(8000)
    ring = np.stack([nodes, np.roll(nodes, 1)], axis=1)
    with torch.profiler.profile(profile_memory=True) as profile:
        LinkPredictor(model, settings={"max_epochs": 1, "hidden_channels": 8}).fit(ring)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < len(nodes) ** 2
