"""Every exported class and function has an example in its docstring, and the examples are true."""

import doctest
import inspect
from importlib import import_module

import pytest
import torch

from tests.test_reference import PUBLIC

EXPORTS = {
    f"{module.__name__}.{name}": export
    for module in map(import_module, PUBLIC)
    for name in module.__all__
    if inspect.isclass(export := getattr(module, name)) or inspect.isfunction(export)
}


def has_example(docstring):
    return bool(doctest.DocTestParser().get_examples((docstring or "").partition("Example:")[2]))


def docstrings(name, export):
    """Yield the name and docstring of an export, and of each public member that geomoe defines."""
    yield name, export.__doc__
    for member in inspect.classify_class_attrs(export) if inspect.isclass(export) else []:
        is_ours = member.defining_class.__module__.startswith("geomoe.")
        if is_ours and member.kind != "data" and not member.name.startswith("_"):
            yield f"{name}.{member.name}", getattr(export, member.name).__doc__


# The examples are keyed by their text, so that an inherited example runs only once.
EXAMPLES = {
    docstring: pytest.param(export, title, docstring, id=title)
    for name, export in EXPORTS.items()
    for title, docstring in docstrings(name, export)
    if ">>>" in (docstring or "")
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_has_an_example(name):
    assert has_example(EXPORTS[name].__doc__)


@pytest.mark.parametrize(("export", "title", "docstring"), [*EXAMPLES.values()])
def test_an_example_prints_what_it_shows(export, title, docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEOMOE_DATA", str(tmp_path / "datasets"))  # Hides downloaded datasets.
    torch.manual_seed(0)
    # A reader has imported the export and nothing else, so an example must import the rest.
    example = doctest.DocTestParser().get_doctest(
        docstring, {export.__name__: export}, title, None, None
    )
    report = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert result.attempted
    assert not result.failed, "".join(report)
