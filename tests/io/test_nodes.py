import pandas as pd
import pytest

from geomoe._util.errors import InputError
from geomoe.io.graph_reader import read_graph_and_nodes, read_listed_graph

EDGES = pd.DataFrame({"source": [10, 30], "target": [30, 70]})


def join(nodes, id=None, edges=EDGES):
    graph, table = read_graph_and_nodes(edges, nodes, id=id, label="kind")
    return graph.ids.tolist(), graph.ids[graph.edges].tolist(), table.id_name


def test_rows_in_another_order_with_gaps_are_joined_on_id():
    nodes = pd.DataFrame({"id": [70, 5, 10, 30]})
    assert join(nodes) == ([70, 5, 10, 30], [[10, 30], [30, 70]], "id")
    assert join(nodes, edges=[(10, 30), (30, 70)]) == join(nodes.set_index("id")) == join(nodes)


def test_a_last_row_of_sums_is_no_node_unless_an_edge_reaches_it(caplog):
    nodes = pd.DataFrame({"id": ["10", "30", "70", "Grand Total"], "size": [1, 2, 3, 6]})
    assert join(nodes) == join(nodes[:3])
    assert "row of sums" in caplog.text
    assert len(join(nodes, edges=[("10", "30"), ("70", "Grand Total")])[0]) == 4


def test_numbers_meet_their_text_but_007_is_not_7():
    assert join(pd.DataFrame({"id": ["10", "30", "70"]}), edges=EDGES.astype(float))[1] == [
        ["10", "30"],
        ["30", "70"],
    ]
    with pytest.raises(InputError, match="no row for 1 edge end, such as '70'"):
        join(pd.DataFrame({"id": ["10", "30", "070"]}))


def test_the_column_that_fits_is_found_and_a_wrong_one_names_it():
    nodes = pd.DataFrame({"id": [991, 992, 10], "new_id": [10, 30, 70]})
    assert join(nodes)[2] == "new_id"
    with pytest.raises(InputError, match="probably column 'new_id', which has 3 of the 3"):
        join(nodes, "id")


def test_two_columns_that_fit_get_a_notice(caplog):
    assert join(pd.DataFrame({"rank": [70, 30, 10], "ID": [10, 30, 70]}))[2] == "ID"
    assert "'rank' would fit too" in caplog.text


@pytest.mark.parametrize(
    ("ids", "message"),
    [([10, 30, 70, 30], "more than one row for 1 id, such as '30'"), ([10, 30, None, 70], "row 3")],
)
def test_bad_ids_are_shown(ids, message):
    with pytest.raises(InputError, match=message):
        join(pd.DataFrame({"id": ids}))


@pytest.mark.parametrize("title", ["", "Members\n\n", "Members;;\n;;\n", "Exported;March\n"])
def test_the_header_is_found_under_a_title(tmp_path, title):
    path = tmp_path / "nodes.csv"
    path.write_text(f"\ufeff{title}Key;Size;Kind\n10;1,5;a\n\n30;2;\n70;;b\n", newline="\r\n")
    assert join(path) == (["10", "30", "70"], [["10", "30"], ["30", "70"]], "Key")


@pytest.mark.parametrize(("name", "counter"), [("id", "rank"), ("user", "Unnamed: 0")])
def test_a_row_number_never_stands_in_for_a_faulty_id(name, counter):
    ring = [(n, (n + 1) % 20) for n in range(20)]
    nodes = pd.DataFrame({counter: range(20), name: range(19, -1, -1)})
    assert join(nodes, edges=ring)[2] == name
    nodes.loc[0, name] = 91
    with pytest.raises(InputError, match=f"column '{name}': no row for 1 edge end"):
        join(nodes, edges=ring)


def test_the_id_column_of_training_binds_prediction():
    nodes = pd.DataFrame({"key": [1, 2, 3], "rank": [10, 30, 70]})
    with pytest.raises(InputError, match="column 'key'"):
        read_listed_graph(EDGES, nodes, default_id="key")


def test_known_ids_tell_a_lone_first_edge_from_a_header(tmp_path):
    (tmp_path / "edges.csv").write_text("a,b\nc,d\nd,e\n")
    edges = join(pd.DataFrame({"id": list("abcde")}), edges=tmp_path / "edges.csv")[1]
    assert edges == [["a", "b"], ["c", "d"], ["d", "e"]]
