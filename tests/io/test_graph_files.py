"""Graph files in the dialects of other programs, and those that must be refused."""

import gzip
import json
import math
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from geomoe._util.errors import InputError
from geomoe.curvature import ollivier_ricci
from geomoe.io.arrays import to_numpy
from geomoe.io.formats import opening, text
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.io.options import ReadOptions
from geomoe.io.user_columns import read_graph_with_columns

WEIGHTED = ReadOptions(weight="weight")


@pytest.fixture
def save(tmp_path):
    def saved(name, content):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name[-1] == "z" else content)
        return tmp_path / name

    return saved


def graphml(body, keys="", default="undirected"):
    return f'<graphml>{keys}<graph edgedefault="{default}">{body}</graph></graphml>'


def gexf(body, attributes=""):
    return f'<gexf xmlns="http://www.gexf.net/1.3"><graph {attributes}>{body}</graph></gexf>'


def link(source, target, **attributes):
    return {"source": source, "target": target, **attributes}


def node_columns(path):
    return {
        k: to_numpy(v).tolist()
        for k, v in read_graph_with_columns(path, None, ReadOptions()).columns.nodes.items()
    }


NODES = [{"id": name} for name in "abc"]
LINKS = [link("a", "b", weight=2, key=0), link("a", "b", weight=3, key=0), link("b", "c", weight=1)]
GRAPHML_EDGES = "".join(
    '<edge source="{source}" target="{target}"><data key="w">{weight}</data>'
    '<data key="k">same</data></edge>'.format(**edge)
    for edge in LINKS
)
GRAPHML_KEYS = (
    '<key id="w" for="edge" attr.name="weight" attr.type="double"/>'
    '<key id="w" for="node" attr.name="width" attr.type="int"/>'
    '<key id="k" for="edge" attr.name="key" attr.type="string"/>'
)
# In each file, a-b weighs 5 and b-c weighs 1.
DIALECTS = {
    "key.graphml": graphml(GRAPHML_EDGES, GRAPHML_KEYS),
    "keys-inside.xml": graphml(GRAPHML_KEYS + GRAPHML_EDGES),
    "igraph.graphmlz": graphml(GRAPHML_EDGES, GRAPHML_KEYS),
    "graph-tool.xml.gz": graphml(
        '<edge source="a" target="b"><data key="weight">0x1.4p+2</data></edge>'
        '<edge source="b" target="c"/>',
        '<key id="weight" attr.type="float"><default>1</default></key>',
    ),
    "mixed.gexf": gexf(
        '<edges><edge id="0" source="a" target="b" weight="4" type="directed"/>'
        '<edge id="0" source="a" target="b"/><edge source="b" target="c" type="mutual"/></edges>'
    ),
    "gephi.gml": 'graph [ Creator Gephi node [ id A label "a" ] node [ id B label "b" ] # x\n'
    'node [ id C label "c" ] edge [ source A target B weight 5e0 directed 1 ] '
    "edge [ source B target C weight +1 ] ]",
    "relations.net": '*Network x\r\n*Vertices 3\r\n1 "a"\r\n2 b 0.1 0.2 0.5\r\n3 "c" [1-*]\r\n'
    '*Arcs :1 "likes"\r\n1 2 2\r\n2 1 3 c Red\r\n*Edges :2 "knows"\r\n2 3\r\n',
    "lists.net": '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n*Edgeslist\n2 1 3\n*Edges\n1 2 4\n',
    "matrix.net": '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n*Matrix\n0 5.0 0\n5.0 0 1\n0 1 0.000\n',
    "simple.json": {"multigraph": False, "nodes": NODES, "links": LINKS},
    "same-key.json": {"multigraph": True, "nodes": NODES, "edges": LINKS},
    "both-ways.json": {
        "nodes": NODES,
        "links": [link(*ends, weight=5 if "a" in ends else 1) for ends in ("ab", "ba", "bc", "cb")],
    },
    "d3-places.json": {"nodes": NODES, "links": [link(0, 1, weight=5), link(1, 2, weight=1)]},
    "gephi.json": {
        "options": {"type": "undirected", "multi": False},
        "nodes": [{"key": name, "attributes": {"x": 1}} for name in "abc"],
        "edges": [link("a", "b", key="0", attributes={"weight": 5}), link("b", "c", key="1")],
    },
    "cytoscape.cyjs": {
        "elements": {"nodes": [{"data": n} for n in NODES], "edges": [{"data": e} for e in LINKS]}
    },
    "cytoscape.json": {"elements": [{"data": element} for element in NODES + LINKS]},
}


@pytest.mark.parametrize("name", DIALECTS)
def test_dialects_give_one_graph(save, name):
    graph = read_graph_and_nodes(save(name, DIALECTS[name]), None, WEIGHTED).graph
    edges = ["".join(sorted(ends)) for ends in graph.ids[graph.edges]]
    assert dict(zip(edges, graph.weights, strict=True)) == {"ab": 5, "bc": 1}
    assert graph.num_nodes == 3


@pytest.mark.parametrize("kind", ["graphml", "gexf", "gml"])
@pytest.mark.parametrize("create", [nx.MultiGraph, nx.MultiDiGraph])
def test_what_networkx_writes_is_read_as_its_graph(tmp_path, kind, create):
    network = create()
    network.add_node('Zoë "Z" & co', size=1e-7, count=2**30, tag="<a>")
    network.add_node("lone", size=-2.5, count=0, tag="007")
    network.add_edges_from([('Zoë "Z" & co', "b", {"weight": w}) for w in (1e-9, 3e-9)])
    getattr(nx, f"write_{kind}")(network, path := tmp_path / f"g.{kind}")
    graph = read_graph_and_nodes(path, None, WEIGHTED).graph
    assert graph.ids.tolist() == list(network)
    assert graph.weights.tolist() == [1e-9 + 3e-9]
    for name in ("size", "count", "tag"):
        assert node_columns(path)[name] == [value for _, value in network.nodes(data=name)]


def test_gexf_weights_that_are_all_omitted_are_one(save):
    path = save("g.gexf", gexf('<edges><edge source="a" target="b"/></edges>'))
    assert read_graph_and_nodes(path, None, WEIGHTED).graph.weights.tolist() == [1]
    assert read_graph_with_columns(path, None, ReadOptions()).columns.edges == {}


def test_gexf_times_nested_nodes_and_defaults(save):
    body = (
        '<attributes class="node" mode="dynamic"><attribute id="0" title="score" type="float"/>'
        '</attributes><attributes class="node"><attribute id="1" title="ok" type="boolean">'
        '<default>true</default></attribute></attributes><nodes><node id="a"><attvalues>'
        '<attvalue for="0" value="2" start="2001"/><attvalue for="1" value="false"/></attvalues>'
        '<nodes><node id="b"/></nodes></node></nodes>'
        '<edges><edge source="a" target="b" start="2009-03-01T10:00:00"/></edges>'
    )
    path = save("g.gexf", gexf(body, 'mode="dynamic" timeformat="dateTime"'))
    expected = {"score": [[(2, 2001, None)], None], "ok": [False, True], "pid": [None, "a"]}
    assert node_columns(path) == expected
    rows = read_graph_and_nodes(path, None, ReadOptions(time="start")).graph.rows
    assert rows.times.tolist() == [pd.Timestamp("2009-03-01T10:00:00Z").timestamp()]


def test_yed_labels_and_graph_tool_vectors(save):
    keys = (
        '<key id="g" for="node" yfiles.type="nodegraphics"/>'
        '<key id="p" for="node" attr.name="pos" attr.type="vector_float"/>'
    )
    body = (
        '<node id="n0"><port name="p"/><data key="p">0x1p-1, 2</data><data key="g">'
        '<y:ShapeNode xmlns:y="http://www.yworks.com/xml/graphml"><y:NodeLabel>Oak<y:LabelModel/>'
        "</y:NodeLabel></y:ShapeNode></data></node>"
    )
    columns = node_columns(save("g.graphml", graphml(body, keys)))
    assert columns == {"label": ["Oak"], "pos": [[0.5, 2]]}


def test_a_pajek_project_brings_its_partitions_and_vectors(save):
    project = (
        '*Network one\n*Vertices 2\n1 O\'Neil 0.1 0.2 0.3 box\n2 "C:\\"\n*Edges\n1 2\n\n'
        "*Partition party\n*Vertices 2\n4\n7\n*Vector age\n*Vertices 2\n1.5\n2\n"
    )
    assert read_graph_and_nodes(save("p.paj", project)).graph.ids.tolist() == ["O'Neil", "C:\\"]
    columns = node_columns(save("p.paj", project))
    assert (columns["party"], columns["age"]) == ([4, 7], [1.5, 2])
    assert (columns["z"], columns["shape"]) == ([0.3, None], ["box", None])


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("a pp b c\n", [["a", "b"], ["a", "c"]]),
        ("gene a\tbinds to\tgene b\t\n", [["gene a", "gene b"]]),
        ("source\tinteraction\ttarget\na\tpp\tb\n", [["a", "b"]]),
    ],
)
def test_sif_separators_and_headers(save, content, edges):
    graph = read_graph_and_nodes(save("g.sif", content)).graph
    assert graph.ids[graph.edges].tolist() == edges


NETWORK = "*Network n\n*Vertices 2\n*Edges\n1 2\n"
DL = "DL n=3\nformat = edgelist1\ndata:\n1 2\n2 3\n"


def assert_edges(path, edges):
    graph = read_graph_and_nodes(path).graph
    assert nx.utils.edges_equal(graph.ids[graph.edges].tolist(), [tuple(edge) for edge in edges])
    assert graph.num_nodes == len({end for edge in edges for end in edge})


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("SRC pp DST\na pp b\n", [("SRC", "DST"), "ab"]),
        ("SRC binds DST\nSRC inhibits a\n", [("SRC", "DST"), ("SRC", "a")]),
        ("SRC pp a DST\nb pp c d\n", [("SRC", "a"), ("SRC", "DST"), "bc", "bd"]),
        ("gene1\tinteraction\tgene2\na\tpp\tb\nb\tpp\tc\n", ["ab", "bc"]),
        ("a interaction b\nc interaction d\n", ["ab", "cd"]),
        ("a\tb\t0.5\nb\tc\t0.7\nc\td\t0.5\n", ["ab", "bc", "cd"]),
        ("a\tb\tpp\nb\tc\tpp\nc\td\tpd\n", ["ab", "bc", "cd"]),
        ("a b binds\nb c binds\nc a blocks\n", ["ab", "bc", "ca"]),
        ("a 0.5 b\nb 0.7 c\n", ["ab", "bc"]),
        ("1 1 7\n2 1 8\n", ["17", "28"]),
        ("#comment line\there\na pp b\n#\n#note\nb pp c\n", ["ab", "bc"]),
        ("#metoo with a\na with b\n", [("#metoo", "a"), "ab"]),
    ],
)
def test_sif_keeps_every_edge_and_invents_none(save, content, edges):
    assert_edges(save("g.sif", content), edges)


def test_comments_between_edges_are_no_lgl(save):
    assert_edges(save("g.txt", "# train\n1 2\n2 3\n# test\n4 5\n"), ["12", "23", "45"])


@pytest.mark.parametrize(
    "name",
    ["[deleted]_1", "[a] b", 'Dwayne "The Rock" Johnson', '"A" b', 'say "hi"', "O'Neil", "a b\\"],
)
def test_pajek_labels_that_networkx_writes(tmp_path, name):
    nx.write_pajek(nx.Graph([(name, "x y")]), tmp_path / "g.net")
    assert_edges(tmp_path / "g.net", [(name, "x y")])


def test_pajek_labels_in_single_quotes(save):
    path = save("g.net", "*Vertices 2\n1 'Ann Lee' 0.1 0.2\n2 'Al O'Neil'\n*Edges\n1 2\n")
    assert_edges(path, [("Ann Lee", "Al O'Neil")])


def test_a_pajek_attribute_called_label_keeps_its_name(tmp_path):
    network = nx.path_graph("abc")
    nx.set_node_attributes(network, {"a": "x", "b": "y", "c": "z"}, "label")
    nx.write_pajek(network, path := tmp_path / "g.net")
    assert node_columns(path)["label"] == ["x", "y", "z"]
    assert_edges(path, network.edges)


def test_weights_are_not_invented_beside_other_numbers(save):
    body = (
        '<attributes class="edge"><attribute id="0" title="Weight" type="float"/></attributes>'
        '<edges><edge source="a" target="b"><attvalues><attvalue for="0" value="5"/></attvalues>'
        "</edge></edges>"
    )
    with pytest.raises(InputError, match="Weight"):
        read_graph_and_nodes(save("g.gexf", gexf(body)), None, WEIGHTED)


@pytest.mark.parametrize(
    "ids", [("Jean Valjean", "R&amp;D [x]"), ("#metoo", 'a "b"'), ("007", "7"), ("1.1", "1.10")]
)
def test_gephi_writes_gml_ids_without_quotes(save, ids):
    nodes = "".join(f'  node\n  [\n    id {id}\n    label "same"\n  ]\n' for id in ids)
    edge = "  edge\n  [\n    id 0\n    source {}\n    target {}\n  ]\n".format(*ids)
    assert_edges(save("g.gml", f'graph\n[\n  Creator "Gephi"\n{nodes}{edge}]\n'), [ids])


def test_json_nodes_that_are_keyed_by_id_keep_their_attributes(save):
    document = {"nodes": {"a": {"k": 1}, "b": {"k": 2}}, "edges": [link("a", "b")]}
    assert node_columns(save("g.json", document))["k"] == [1, 2]


def test_cytoscape_json_with_tuples_for_ids(save):
    network = nx.grid_2d_graph(2, 2)
    edges = [(str(source), str(target)) for source, target in network.edges]
    assert_edges(save("g.cyjs", nx.cytoscape_data(network)), edges)


LGL = "# a\nb 1\nc 2\n# b\nc 3\n"
TRIPLES = "<http://x/a> <http://x/p> <http://x/b> .\n"
REFUSED = {
    "two.paj": (NETWORK * 2, "holds 2 graphs"),
    "two.gml": ("graph [ ] graph [ ]", "holds 2 graphs"),
    "two.graphml": ("<graphml><graph/><graph/></graphml>", "holds 2 graphs"),
    "huge.net": ("*Vertices 200000000\n*Edges\n1 2\n", "declares 200,000,000 vertices"),
    "huge-matrix.net": ("*Vertices 200000000\n*Matrix\n0 1\n", "has 2 numbers"),
    "stranger.net": (NETWORK + "2 3\n", "vertex '3'"),
    "cut.gml": ("graph [ node [ id 1 ]", "cut short"),
    "stranger.gml": ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "not a listed node"),
    "twins.gml": ("graph [ node [ id 1 x 1 ] node [ id 1 x 2 ] ]", "two different nodes"),
    "hyper.graphml": (graphml("<hyperedge/>"), "hyperedges"),
    "no-end.gexf": (gexf('<edges><edge source="a" target=""/></edges>'), "lacks its source or"),
    "weights.sif": ("a pp b 0.5\nb pp c 2\n", "`source=1` and `target=3`"),
    "empty.sif": ("", "is empty"),
    "short.sif": ("a b\n", "no target"),
    "g.dl": (DL, "UCINET DL"),
    "dl.dat": (DL, "UCINET DL"),
    "g.lgl": (LGL, "an LGL graph"),
    "lgl.txt": (LGL, "an LGL graph"),
    "two-sided-lgl.txt": ("# a\nb 1\nc 2\n# d\ne 3\nf 1\n", "an LGL graph"),
    "wide-header.sif": ("gene1 interaction gene2 sign\na pp b up\n", "`source=1` and `target=3`"),
    "g.nt": (TRIPLES, "N-Triples"),
    "triples.txt": (TRIPLES, "N-Triples"),
    "g.xgmml": ("<graph/>", "XGMML"),
    "xgmml.xml": ('<graph xmlns="http://www.cs.rpi.edu/XGMML"/>', "XGMML"),
    "pajek.txt": (NETWORK, "extension .net"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_refused_names_its_cause(save, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=cause):
        read_graph_and_nodes(save(name, content))


@pytest.mark.parametrize(
    ("name", "rows_before"),
    [("e.csv.gz", 0), ("e.txt.gz", 500)]
    + [(f"g.{kind}.gz", 0) for kind in ("json", "gml", "net", "graphml", "mtx", "sif")],
)
def test_a_gzip_file_of_one_huge_line_is_refused_before_its_end(
    save, monkeypatch, name, rows_before
):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 1000)
    monkeypatch.setattr(opening, "MAX_UNPACKED_BYTES", 1000)
    path = save(name, "1 2\n" * rows_before + "x" * 3_000_000)
    path.write_bytes(path.read_bytes()[:-20])  # Reading to the end would find this damage.
    with pytest.raises(InputError, match=r"more than 1,000 .* the limit"):
        read_graph_and_nodes(path)


@pytest.mark.parametrize("kind", ["graphml", "gexf"])
def test_xml_entities_cannot_fill_the_memory_or_read_another_file(save, kind):
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(7))
    other_file = save("other.txt", "private").as_uri()
    for entities, cause in [
        (f'<!ENTITY e0 "abc">{nested}', "amplification"),
        (f'<!ENTITY e7 SYSTEM "{other_file}">', "undefined entity"),
    ]:
        document = f"<!DOCTYPE {kind} [{entities}]><{kind}><graph>&e7;</graph></{kind}>"
        with pytest.raises(InputError, match=cause):
            read_graph_and_nodes(save(f"g.{kind}", document))


def test_a_nested_graphml_graph_joins_the_outer_one(save):
    inner = '<graph><node id="b"/><node id="c"/><edge source="b" target="c"/></graph>'
    body = f'<node id="a">{inner}</node><node id="d"/><edge source="a" target="d"/>'
    assert_edges(save("g.graphml", graphml(body)), ["bc", "ad"])


def test_a_gml_exponent_needs_no_decimal_point(save):
    gml = "graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 weight 1e-09 ] ]"
    assert read_graph_and_nodes(save("g.gml", gml), None, WEIGHTED).graph.weights == [1e-9]


def test_complex_values_are_no_weights(tmp_path):
    matrix = sparse.coo_array(np.array([[0, 1 + 2j], [1 - 2j, 0]]))
    io.mmwrite(path := tmp_path / "g.mtx", matrix)
    for source in (path, matrix):
        assert read_graph_and_nodes(source).graph.num_edges == 1
        with pytest.raises(InputError, match="complex numbers"):
            read_graph_and_nodes(source, None, WEIGHTED)


@pytest.fixture
def workbook(tmp_path):
    """Saves an edge whose weight is a formula, with the given XML in place of its stored value."""
    openpyxl = pytest.importorskip("openpyxl")

    def saved(stored):
        book = openpyxl.Workbook()
        for row in (["source", "target", "weight"], ["a", "b", "=1+2"]):
            book.active.append(row)
        book.save(draft := tmp_path / "draft.xlsx")
        with zipfile.ZipFile(draft) as old, zipfile.ZipFile(tmp_path / "e.xlsx", "w") as new:
            for name in old.namelist():
                content = old.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
                new.writestr(name, content.replace(b"<v />", stored))
        return tmp_path / "e.xlsx"

    return saved


def test_a_formula_needs_its_stored_value(workbook):
    assert read_graph_and_nodes(workbook(b"<v>3</v>"), None, WEIGHTED).graph.weights.tolist() == [3]
    for placeholder in (b"", b"<v/>", b"<v>0</v>"):
        with pytest.raises(InputError, match="formula in cell C2"):
            read_graph_and_nodes(workbook(placeholder))


def test_one_stored_value_does_not_vouch_for_another_formula(workbook):
    path = workbook(b'<v>3</v></c><c r="D2"><f>1+1</f><v>0</v>')
    with pytest.raises(InputError, match="formula in cell D2"):
        read_graph_and_nodes(path)


def test_long_ids_in_a_workbook_are_refused(tmp_path):
    pytest.importorskip("openpyxl")
    pd.DataFrame({"source": [2**60 + 1], "target": [2**60 + 2]}).to_excel(tmp_path / "e.xlsx")
    with pytest.raises(InputError, match="floating-point"):
        read_graph_and_nodes(tmp_path / "e.xlsx")


@pytest.mark.parametrize(("kind", "value"), [("graphml", ">{}<"), ("gexf", 'value="{}"')])
def test_written_values_are_spelled_as_xml_schema_has_them(tmp_path, kind, value):
    columns = {"ok": [True, False], "weight": [math.inf, -math.inf], "word": ["True", "x"]}
    edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], **columns})
    ollivier_ricci(edges).write(path := tmp_path / f"g.{kind}")
    written = path.read_text()
    for spelling in ("true", "false", "INF", "-INF", "True"):
        assert written.count(value.format(spelling)) == 1
    assert "inf" not in written
