"""No module of the package imports itself through others, not even only for type checking.

An import inside a function does not count. It is how a module avoids loading PyTorch early.
"""

import ast
from pathlib import Path

import networkx as nx

import geomoe


def top_level_imports(node):
    """Yield the import statements under `node` that are not inside a function."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from top_level_imports(child)


def import_graph(package):
    """Return a graph with an edge from each module in the folder to each one that it imports."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in package.rglob("*.py")
    }
    graph = nx.DiGraph()
    for module, path in paths.items():
        for statement in top_level_imports(ast.parse(path.read_text("utf-8"))):
            names = [alias.name for alias in statement.names]
            if isinstance(statement, ast.ImportFrom):
                assert not statement.level, f"{module} has a relative import."
                submodules = (f"{statement.module}.{name}" for name in names)
                names = [name if name in paths else statement.module for name in submodules]
            graph.add_edges_from((module, name) for name in names if name in paths)
    return graph


def cycles(graph):
    """Return one cycle for each group of modules that all import one another."""
    groups = (group for group in nx.strongly_connected_components(graph) if len(group) > 1)
    return [[module for module, _ in nx.find_cycle(graph.subgraph(group))] for group in groups]


def test_the_package_has_no_import_cycle():
    graph = import_graph(Path(geomoe.__file__).parent)
    assert graph.has_edge("geomoe.training.ensemble", "geomoe.training.predictor")
    assert cycles(graph) == []


def test_a_cycle_for_type_checking_counts_and_a_lazy_one_does_not(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    (package / "a.py").write_text("from toy import b\nimport toy.c")
    (package / "b.py").write_text("if TYPE_CHECKING:\n    from toy.a import Thing")
    (package / "c.py").write_text("def later():\n    import toy.a")
    assert list(map(set, cycles(import_graph(package)))) == [{"toy.a", "toy.b"}]
