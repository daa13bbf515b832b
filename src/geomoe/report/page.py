"""Writes the page of a run."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from geomoe._util.errors import InputError
from geomoe._util.files import check_writable, write_file
from geomoe.report.embedding import embedding_contents
from geomoe.report.rendering import render_page
from geomoe.store.disk import EMBED, read_fields


def write_report(run: Any, out: str | os.PathLike[str] | None = None) -> Path:
    """Writes the report of a run's folder, or of a fitted estimator, and returns its path.

    By default that is ``report.html``, in the run's folder or else in the working directory.

    Example:
        >>> from geomoe import NodeClassifier
        >>> from geomoe.datasets import load_dataset
        >>> model = NodeClassifier("gcn", settings={"max_epochs": 20}).fit(load_dataset("demo"))
        >>> write_report(model, "demo.html").name
        'demo.html'
    """
    is_folder = isinstance(run, str | os.PathLike)
    path = Path(run if is_folder else "", "report.html") if out is None else Path(out)
    if path.suffix.lower() not in (".html", ".htm") or (not path.parent.is_dir() and out):
        raise InputError(f"{path} must end in .html, and be in a folder that exists.")
    if is_folder:
        return _write(Path(run), path)
    model = getattr(run, "best_estimator_", run)  # Of a search, and within that of an OnGraph.
    if not hasattr(model := getattr(model, "estimator_", model), "save"):
        raise InputError(f"Expected a run's folder or a fitted model, not a {type(run).__name__}.")
    check_writable(path)
    with TemporaryDirectory() as folder:
        model.save(folder)
        return _write(Path(folder), path)


def _write(folder: Path, path: Path) -> Path:
    is_embedding = read_fields(folder)["task"] == EMBED
    check_writable(path)
    if is_embedding:
        template, contents = "embedding.html", embedding_contents(folder)
    else:
        from geomoe.report.model import model_contents  # Which loads PyTorch.

        template, contents = "model.html", model_contents(folder)
    write_file(path, render_page(template, **contents).encode())
    return path
