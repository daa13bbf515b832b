"""Every public class, function and method documents each of its arguments, and its result."""

import inspect
import re
from pkgutil import resolve_name

import pytest

from geomoe import NodeClassifier
from tests.test_reference import rows

BASELINE_METHODS = ("forward", "prepare", "run", "penalty", "stages")


def public_callables():
    """Yield the name and the object of everything callable that the reference lists."""
    for names, _, *members in rows("| `geomoe."):
        for name in re.findall("`(.+?)`", names):
            export = resolve_name(name)
            if inspect.isfunction(export) or is_built_by_users(export):
                yield name, export
            shared = BASELINE_METHODS if ".baselines." in name else ()
            for member in {*re.findall("`(.+?)`", "".join(members)), *shared}:
                method = getattr(export, member, None)
                if inspect.isfunction(method) or inspect.ismethod(method):
                    yield f"{name}.{member}", method


def is_built_by_users(export):
    """Return whether `export` is a class that users construct, unlike a result or an error."""
    return (
        inspect.isclass(export)
        and not export.__module__.startswith(("geomoe.curvature", "geomoe.live"))
        and export.__init__.__qualname__.split(".")[0] not in ("Module", "ValueError")
    )


def section(docstring, title):
    """Return the indented text under a Google-style heading such as `Args:`."""
    match = re.search(rf"^{title}:\n((?:(?: +.*)?\n)+)", docstring + "\n", re.MULTILINE)
    return match[1] if match else ""


def docstring_with_arguments(target):
    """Return the docstring of `target`, or of the class that it refers to for its arguments.

    The estimators share one constructor, which only `NodeClassifier` describes in full.
    """
    docstring = inspect.getdoc(target)
    if target.__init__ is NodeClassifier.__init__ and "`NodeClassifier`" in docstring:
        return inspect.getdoc(NodeClassifier)
    return docstring


CALLABLES = dict(sorted(public_callables(), key=lambda item: item[0]))


@pytest.mark.parametrize("name", CALLABLES)
def test_every_argument_is_documented(name):
    arguments = section(docstring_with_arguments(CALLABLES[name]), "Args")
    documented = set(re.findall(r"^    \**(\w+)(?: \(.*?\))?:\s+\S", arguments, re.MULTILINE))
    assert set(inspect.signature(CALLABLES[name]).parameters) - {"self"} <= documented


@pytest.mark.parametrize("name", [n for n in CALLABLES if not inspect.isclass(CALLABLES[n])])
def test_the_result_is_documented(name):
    function = CALLABLES[name]
    returns_nothing = inspect.signature(function).return_annotation in (
        None,
        "None",
        "Iterator[None]",
    )
    docstring = inspect.getdoc(function)
    assert returns_nothing or section(docstring, "(?:Returns|Yields)").strip()
