"""Ricci flow against a plain implementation, and its communities against networkx."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest

from geomoe import InputError
from geomoe.curvature import ricci_communities, ricci_flow
from tests import oracles


@pytest.mark.parametrize("options", [{}, {"weight": "calls", "idleness": 0.3, "power": 1}])
def test_each_round_follows_the_curvature(options):
    graph = oracles.with_numbers(nx.karate_club_graph())
    flow = ricci_flow(graph, 3, step=0.7, lengths="km", **options)
    lengths = np.array([km for *_, km in graph.edges(data="km")])
    for actual, curvature in zip(flow.length_history, flow.curvature_history, strict=True):
        np.testing.assert_allclose(actual, lengths, rtol=1e-9)
        nx.set_edge_attributes(graph, dict(zip(graph.edges, lengths, strict=True)), "km")
        expected = oracles.general_curvature(
            graph, graph.edges, lengths="km", base=math.e, **options
        )
        np.testing.assert_allclose(curvature, expected, atol=1e-9)
        lengths = lengths * (1 - 0.7 * expected)
        lengths /= lengths.mean()
    assert flow.history["round"].tolist() == [0, 1, 2, 3]
    assert flow.history["longest"].iloc[-1] == flow.lengths.max()
    assert flow.to_networkx().edges[0, 1] == {"length": flow.lengths[0]}
    assert not flow.converged


def test_the_lengths_of_graph_ricci_curvature():
    """What its version 0.6.1 gives by default for the karate club without weights."""
    assert ricci_flow(nx.karate_club_graph()).lengths[[0, 15, 77]] == pytest.approx(
        [0.06399135259, 3.43218866828, 0.0140715643], abs=1e-9
    )


def test_components_flow_and_stop_as_if_alone():
    parts = [
        nx.path_graph(2),
        nx.barbell_graph(4, 1),
        nx.empty_graph(1),
        nx.cycle_graph(5),
        nx.lollipop_graph(5, 2),
    ]
    alone = [ricci_flow(part) for part in parts]
    together = ricci_flow(nx.disjoint_union_all(parts))
    np.testing.assert_allclose(
        together.lengths, np.concatenate([flow.lengths for flow in alone]), rtol=1e-12
    )
    assert (len(alone[3].history), alone[3].converged) == (2, True)
    assert alone[0].lengths.tolist() == [1]


def test_lengths_never_collapse():
    flow = ricci_flow(nx.barbell_graph(6, 0), 60, tolerance=0)
    assert flow.length_history.min() == 1e-6
    assert np.isfinite(flow.curvature_history).all()
    assert flow.lengths.mean() == pytest.approx(1, abs=1e-5)


def members(communities):
    return [
        set(communities.nodes[communities.labels == label].tolist())
        for label in range(len(communities.sizes))
    ]


def test_planted_communities_are_found_in_every_component():
    graph = nx.disjoint_union(
        nx.planted_partition_graph(4, 12, 0.8, 0.03, seed=0), nx.complete_graph(5)
    )
    graph.add_node("alone")
    planted = [set(range(start, start + 12)) for start in range(0, 48, 12)]
    for tidy in (True, False):
        assert members(ricci_communities(graph, tidy=tidy)) == [
            *planted,
            set(range(48, 53)),
            {"alone"},
        ]


@pytest.mark.parametrize("weight", [None, "weight"])
def test_the_cut_is_the_best_and_tidying_improves_on_it(weight):
    graph = nx.les_miserables_graph()
    flow, scores = ricci_flow(graph, weight=weight), []
    for cutoff in flow.lengths:
        uncut = nx.create_empty_copy(graph)
        uncut.add_edges_from(flow.edges[flow.lengths <= cutoff * (1 + 1e-9)])
        scores.append(nx.community.modularity(graph, nx.connected_components(uncut), weight))
    cut, tidy = (ricci_communities(flow, tidy=tidy) for tidy in (False, True))
    assert cut.modularity == pytest.approx(max(scores))
    assert tidy.modularity == pytest.approx(nx.community.modularity(graph, members(tidy), weight))
    louvain = nx.community.louvain_communities(graph, weight, seed=0)
    assert tidy.modularity > max(
        cut.modularity, nx.community.modularity(graph, louvain, weight) - 0.01
    )


def test_any_number_of_communities():
    flow = ricci_flow(graph := nx.karate_club_graph())
    for count, tidy in itertools.product([1, 2, 3, 5, 12, 33, 34], [True, False]):
        communities = ricci_communities(flow, count, tidy=tidy)
        assert len(communities.sizes) == count
        assert (np.diff(communities.sizes) <= 0).all()
        assert communities.modularity == pytest.approx(
            nx.community.modularity(graph, members(communities), None), abs=1e-12
        )
    assert ricci_communities(flow, 2).modularity > 0.37  # The best of all halves has 0.3718.


def test_a_graph_without_edges():
    assert ricci_communities(nx.empty_graph(3)).labels.tolist() == [0, 1, 2]
    assert len(ricci_flow([]).history) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 1}, "from 2 to 4: the graph has 4 nodes in 2 components"),
        ({"count": 2.5}, "`count=` must"),
        ({"rounds": -1}, "`rounds=` must"),
        ({"step": 0}, "`step=` must"),
        ({"tolerance": "small"}, "`tolerance=` must"),
        ({"idleness": "lin-lu-yau"}, "idleness must"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        ricci_communities([(0, 1), (2, 3)], **options)
