import json
import pickle
import subprocess
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import average_precision_score

from geomoe import GraphEmbedder, InputError, NodeClassifier
from geomoe.embedding import landmarks, selection

TREE = nx.balanced_tree(3, 4)
KARATE = nx.karate_club_graph()


def true_and_embedded(model, graph, weight=None):
    true = nx.floyd_warshall_numpy(graph, weight=weight)
    pairs = [(first, second) for first in graph for second in graph]
    return true, model.distance(pairs).reshape(true.shape)


def distortion(model, graph, weight=None):
    true, embedded = true_and_embedded(model, graph, weight)
    joined = np.isfinite(true) & (true > 0)
    return np.abs(embedded[joined] / true[joined] - 1).mean()


def precision(model, graph):
    true, embedded = true_and_embedded(model, graph)
    joined = np.isfinite(true) & (true > 0)
    rows = zip(true, embedded, joined, strict=True)
    return np.mean([average_precision_score(t[k] == 1, -f[k]) for t, f, k in rows if k.any()])


def with_lengths(graph, scale=1):
    places = np.random.default_rng(0).random((len(graph), 2)) * scale
    for first, second, edge in (graph := graph.copy()).edges(data=True):
        edge["km"] = np.hypot(*(places[first] - places[second]))
    return graph


@pytest.mark.parametrize(
    ("graph", "dimensions", "space", "limit"),
    [
        (nx.path_graph(30), 1, "euclidean", 0.001),
        (nx.cycle_graph(30), 1, "spherical", 0.002),
        (nx.grid_2d_graph(7, 7), 2, "manhattan", 0.002),
        # Oblong, since a square's tied axes can start this norm in a local minimum.
        (nx.strong_product(nx.path_graph(5), nx.path_graph(8)), 2, "maximum", 0.002),
        (nx.star_graph(20), 2, "euclidean+height", 0.002),
        (TREE, 2, "hyperbolic", 0.06),
    ],
)
def test_a_graph_fits_the_space_that_it_is_a_part_of(graph, dimensions, space, limit):
    model = GraphEmbedder(dimensions, space=space).fit(graph)
    assert distortion(model, graph) < limit
    assert model.embedding_.shape == (len(graph), dimensions)


def test_the_curvature_of_a_circle_is_learned():
    (part,) = GraphEmbedder(1, space="spherical").fit(nx.cycle_graph(40)).scores_["parts"]
    assert part["curvature"] == pytest.approx((2 * np.pi / 40) ** 2, rel=0.02)


def test_places_around_the_globe_are_found_again():
    places = np.random.default_rng(0).normal(size=(60, 3))
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    graph = nx.from_numpy_array(np.triu(6371 * np.arccos(np.clip(places @ places.T, -1, 1)), 1))
    scores = GraphEmbedder(2).fit(graph, lengths="weight").scores_
    assert (scores["space"], round(scores["distortion"], 3)) == ("spherical", 0)
    assert scores["parts"][0]["curvature"] == pytest.approx(6371**-2, rel=0.01)


def test_the_default_finds_a_trees_space_and_keeps_its_nodes_apart():
    model = GraphEmbedder(2).fit(TREE)
    scores = model.scores_
    assert scores["space"] == "hyperbolic"
    assert scores["distortion"] < scores["euclidean"]["distortion"] / 3
    assert model.distance(list(combinations(TREE, 2))).min() > 0.05


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_places_on_a_plane_are_found_again_in_any_unit(scale):
    graph = with_lengths(nx.complete_graph(25), scale)
    model = GraphEmbedder(2, space="euclidean").fit(graph, lengths="km")
    assert distortion(model, graph, "km") < 1e-3
    assert model.scores_["mean_average_precision"] == 1


def test_the_mixture_beats_the_product_where_trees_hang_from_a_ring():
    graph = nx.cycle_graph(24)
    for root in range(0, 24, 6):
        tree = nx.relabel_nodes(nx.balanced_tree(2, 3), lambda n, r=root: (r, n) if n else r)
        graph.update(tree)
    mixture, product = (
        GraphEmbedder(5, space=s).fit(graph).scores_ for s in ("mixture", "product")
    )
    assert mixture["distortion"] < product["distortion"] < product["euclidean"]["distortion"]
    assert (mixture["is_metric"], product["is_metric"]) == (False, True)


@pytest.mark.usefixtures("short_fits")
class TestScores:
    @pytest.mark.parametrize("objective", ["distance", "ranking"])
    @pytest.mark.parametrize("space", ["auto", "mixture+height", "hyperbolic"])
    def test_they_are_those_of_the_distances_over_all_components(self, space, objective):
        graph = nx.disjoint_union_all(
            [nx.path_graph(2), KARATE, nx.empty_graph(2), nx.gnm_random_graph(280, 900, seed=0)]
        )
        model = GraphEmbedder(4, space=space, objective=objective).fit(graph)
        assert model.scores_["distortion"] == pytest.approx(distortion(model, graph), rel=1e-4)
        reported = model.scores_["mean_average_precision"]
        assert reported == pytest.approx(precision(model, graph), abs=2e-3)
        true, embedded = true_and_embedded(model, graph)
        assert (np.isinf(embedded) == np.isinf(true)).all()
        assert not embedded.diagonal().any()
        assert model.scores_["components"] == nx.number_connected_components(graph)
        assert model.coordinates()["component"].value_counts().is_monotonic_decreasing

    def test_each_objective_wins_its_own_score(self):
        graph = nx.les_miserables_graph()
        by_distance, by_rank = (
            GraphEmbedder(5, space="euclidean", objective=objective).fit(graph).scores_
            for objective in ("distance", "ranking")
        )
        assert by_distance["distortion"] < by_rank["distortion"]
        assert by_rank["mean_average_precision"] > 0.97 > by_distance["mean_average_precision"]

    def test_a_hub_with_more_neighbours_than_one_step_takes_ranks_them_all(self):
        graph = nx.disjoint_union(nx.star_graph(300), nx.star_graph(300))
        graph.add_edge(0, 301)
        model = GraphEmbedder(3, space="euclidean+height", objective="ranking").fit(graph)
        assert model.scores_["mean_average_precision"] > 0.95

    @pytest.mark.parametrize("objective", ["distance", "ranking"])
    def test_a_large_graphs_are_estimates_that_hold_the_truth(self, monkeypatch, objective):
        for module in (landmarks, selection):
            monkeypatch.setattr(module, "MAX_LANDMARKS", 100)
        monkeypatch.setattr(landmarks, "_MAX_ANCHORS", 80)
        grids = [nx.grid_2d_graph(20, 15), nx.grid_2d_graph(12, 12), nx.path_graph(5)]
        graph = nx.disjoint_union_all(grids)
        model = GraphEmbedder(2, space="euclidean", objective=objective).fit(graph)
        low, high = model.scores_["distortion_interval"]
        assert low < distortion(model, graph) < high < 1.2 * low
        if objective == "distance":
            assert high < 0.11  # The plane's best for a grid is 9%.
        else:
            assert model.scores_["mean_average_precision"] > 0.97

    @pytest.mark.usefixtures("short_fits")
    def test_a_space_that_wins_on_a_subgraph_must_win_on_the_whole(self, monkeypatch):
        graph, fit_ranking = nx.barabasi_albert_graph(120, 2, seed=0), selection.fit_ranking
        for module in (landmarks, selection):
            monkeypatch.setattr(module, "MAX_LANDMARKS", 100)

        def winner(space, spoil_flat):
            def spoiled_on_the_whole(*arguments):
                points = fit_ranking(*arguments)
                if len(points.table) < 120 or (points.space.name == "euclidean") != spoil_flat:
                    return points
                return points.select(np.random.default_rng(0).permutation(120))

            monkeypatch.setattr(selection, "fit_ranking", spoiled_on_the_whole)
            return GraphEmbedder(4, space=space, objective="ranking").fit(graph).scores_["space"]

        assert winner("auto", spoil_flat=True) != "euclidean"
        assert winner("auto", spoil_flat=False) == "euclidean"
        assert winner("hyperbolic", spoil_flat=False) == "hyperbolic"

    def test_they_depend_on_the_seed_and_not_on_the_threads(self):
        one, two, other = (
            GraphEmbedder(4, threads=threads, seed=seed, objective="ranking").fit(KARATE)
            for threads, seed in [(1, 0), (3, 0), (1, 1)]
        )
        assert one.scores_ == two.scores_
        assert (one.embedding_ == two.embedding_).all()
        assert (one.embedding_ != other.embedding_).any()


@pytest.mark.usefixtures("short_fits")
class TestQueries:
    def test_the_nearest_are_those_of_least_distance(self):
        graph = nx.disjoint_union_all([nx.path_graph(3), nx.empty_graph(1), KARATE])
        model = GraphEmbedder(4, space="mixture").fit(graph)
        embedded, table = true_and_embedded(model, graph)[1], model.nearest(top=4)
        np.fill_diagonal(embedded, np.inf)
        assert table["source"].unique().tolist() == [node for node in graph if node != 3]
        for source, rows in table.groupby("source"):
            expected = np.sort(embedded[source])[:4]
            assert rows["distance"].tolist() == pytest.approx(expected[np.isfinite(expected)])
            assert rows["rank"].tolist() == list(range(1, len(rows) + 1))
        assert model.nearest([9, 0], top=1)["source"].tolist() == [9, 0]
        assert model.nearest(3).empty

    def test_pairs_in_any_form(self, tmp_path):
        model = GraphEmbedder(3, space="euclidean").fit([(10, 20), (20, 30), (30, 40)])
        pairs = [(10, 40), (30, 20), (20, 20)]
        (path := tmp_path / "pairs.csv").write_text("from;to\n10;40\n30;20\n20;20\n")
        for form in (
            pairs,
            np.array(pairs),
            np.array(pairs).astype(str),
            pd.DataFrame(pairs),
            path,
        ):
            assert model.distance(form) == pytest.approx([3, 1, 0], abs=0.05)
        assert model.distance([]).shape == (0,)
        with pytest.raises(InputError, match="lacks: '77'"):
            model.distance(np.array([*pairs, (10, 77)]))

    @pytest.mark.parametrize("lengths", [None, "km"])
    def test_new_nodes_are_placed_and_no_other_moves(self, lengths):
        whole = nx.convert_node_labels_to_integers(nx.grid_2d_graph(8, 8))
        nx.add_path(whole, [63, 64, 65])
        nx.set_edge_attributes(whole, 2.5, "km")
        new = [9, 27, 64, 65]
        model = GraphEmbedder(4, space="maximum+height")
        model.fit(whole.subgraph(whole.nodes - new), lengths=lengths)
        grown = model.place(whole)
        true, embedded = true_and_embedded(grown, whole, lengths)
        assert np.abs(embedded[new] - true[new]).mean() < 0.04 * true.mean()
        assert (grown.embedding_[:62] == model.embedding_).all()
        assert (len(model.nodes_), grown.nodes_[62:].tolist()) == (62, new)

    def test_a_new_node_of_a_ranking_lies_among_its_neighbours(self):
        model = GraphEmbedder(2, space="euclidean", objective="ranking")
        model.fit(nx.grid_2d_graph(8, 8))
        corners = [(2, 2), (2, 3), (3, 2), (3, 3)]
        grown = model.place([("new", corner) for corner in corners])
        assert set(grown.nearest("new", 4)["target"]) == set(corners)

    def test_new_nodes_rank_their_neighbours_first(self):
        graph = nx.planted_partition_graph(8, 12, 0.6, 0.02, seed=0)
        new = list(range(0, 96, 12))
        model = GraphEmbedder(8, space="euclidean", objective="ranking")
        true, embedded = true_and_embedded(
            model.fit(graph.subgraph(graph.nodes - new)).place(graph), graph
        )
        ranked = [
            average_precision_score(true[n][true[n] > 0] == 1, -embedded[n][true[n] > 0])
            for n in new
        ]
        assert np.mean(ranked) > 0.85

    def test_new_nodes_use_their_edges_to_each_other(self):
        model = GraphEmbedder(6, space="maximum").fit(nx.path_graph(9))
        grown = model.place([("a", 3), ("b", 5), ("a", "b"), ("c", 8), ("d", 8)])
        assert grown.distance([("a", "b"), ("c", "d")]) == pytest.approx([1, 2], abs=0.4)

    def test_new_nodes_that_join_components_or_none(self, caplog):
        model = GraphEmbedder(2, space="euclidean").fit([("a", "b"), ("b", "c"), ("x", "y")])
        grown = model.place([("n", "x"), ("n", "y"), ("n", "a")])
        assert np.isinf(grown.distance([("n", "a"), ("n", "x")])).tolist() == [True, False]
        assert "1 edge would join components" in caplog.text
        with pytest.raises(InputError, match="No path joins 2 new nodes"):
            model.place([("p", "q")])
        with pytest.raises(InputError, match="by hops"):
            model.place([("n", "a")], lengths=[2])

    def test_the_sides_of_a_bipartite_graph_stay_apart(self, tmp_path):
        edges = pd.DataFrame({"user": [1, 1, 2, 3], "item": [1, 2, 2, 2]})
        GraphEmbedder(4, space="maximum").fit(edges, bipartite=True, out=tmp_path)
        grown = GraphEmbedder.load(tmp_path).place(pd.DataFrame({"u": [9], "i": [1]}))
        assert grown.distance([(1, 1), ("user:9", "user:1")]) == pytest.approx([1, 2], abs=0.3)
        swapped = pd.DataFrame({"item": [2], "user": [8]})
        for edges in (swapped, [("item:2", "user:8")]):
            assert (grown := GraphEmbedder.load(tmp_path).place(edges)).nodes_[-1] == "user:8"
        assert grown.measure_pairs(swapped).iloc[0, :2].tolist() == ["user:8", "item:2"]


@pytest.mark.usefixtures("short_fits")
class TestSaving:
    def test_a_run_answers_as_before_and_stores_no_more_than_it_counts(self, tmp_path):
        graph = nx.relabel_nodes(nx.grid_2d_graph(4, 5), {(0, 0): "=a", (0, 1): 7, (0, 2): 2.0})
        model = GraphEmbedder(6, space="mixture+height").fit(graph, out=tmp_path)
        loaded, pairs = GraphEmbedder.load(tmp_path), list(combinations(graph, 2))
        for other in (loaded, pickle.loads(pickle.dumps(model))):
            assert (other.distance(pairs) == model.distance(pairs)).all()
        assert (loaded.scores_, loaded.get_params()) == (model.scores_, model.get_params())
        assert loaded.nodes_[:3].tolist() == ["=a", 7, 2.0]
        assert loaded.nearest((1, 1))["source"].unique().tolist() == ["(1, 1)"]
        weights = load_file(next(tmp_path.glob("weights-*")))
        assert weights.keys() == {"table", "radii", "unit", "ids"}
        assert weights["table"].shape == (20, 6)

    def test_folders_are_guarded(self, tmp_path):
        model = GraphEmbedder(2, space="euclidean").fit(KARATE, out=tmp_path)
        with pytest.raises(InputError, match="already holds a run"):
            clone(model).fit("never read.csv", out=tmp_path)
        with pytest.raises(InputError, match="only GraphEmbedder"):
            NodeClassifier.load(tmp_path)
        model.save(tmp_path, overwrite=True)
        manifest = json.loads((tmp_path / "run.json").read_text())
        manifest["space"]["parts"] = [["hyperbolic", 2]]
        (tmp_path / "run.json").write_text(json.dumps(manifest))
        with pytest.raises(InputError, match="damaged"):
            GraphEmbedder.load(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dimensions": 0}, "from 1 to 256"),
        ({"dimensions": 2.5}, "whole number"),
        ({"dimensions": 10**9}, "from 1 to 256"),
        ({"space": "torus"}, "one of euclidean"),
        ({"space": "mixture", "dimensions": 1}, "needs more"),
        ({"objective": "speed"}, "distance or ranking"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        GraphEmbedder(**arguments).fit(KARATE)


def test_bad_use():
    with pytest.raises(InputError, match="no edges"):
        GraphEmbedder().fit(nx.empty_graph(3))
    with pytest.raises(InputError, match="node table"):
        GraphEmbedder().fit([(1, 2)], colour="kind")
    with pytest.raises(InputError, match="Lengths must be from"):
        GraphEmbedder().fit([(1, 2)], lengths=[1e200])
    with pytest.raises(TypeError, match="lengths="):
        GraphEmbedder().fit(KARATE, weight="weight")
    with pytest.raises(NotFittedError):
        GraphEmbedder().distance([(1, 2)])


def test_it_loads_no_pytorch():
    code = "import sys; from geomoe import GraphEmbedder; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_published_record_is_beaten(shared):
    model = GraphEmbedder().fit(shared / "shapes" / "usca312.edges", lengths="3")
    assert model.scores_["distortion"] < 0.0032
