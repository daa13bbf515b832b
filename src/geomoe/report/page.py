"""Renders reports as self-contained HTML pages."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined

from geomoe._util.errors import InputError
from geomoe._util.files import check_writable, write_file
from geomoe.report.embedding import embedding_contents
from geomoe.store.disk import EMBED, read_fields

_EXPORT_VEGA = "window.vegaEmbed = vegaEmbed;"


def write_report(run: Any, out: str | os.PathLike[str] | None = None) -> Path:
    """Write an HTML page that shows how a model or an embedding did. The page works offline.

    Args:
        run: The folder of a saved run, or a fitted estimator. For the scikit-learn wrapper
            `OnGraph`, or a search over one, the estimator that it fitted is reported.
        out: The file to write, which must end in `.html`. The default is `report.html` in the
            run's folder or, for an estimator, in the working directory.

    Returns:
        The path of the page.

    Raises:
        InputError: If `run` is neither a run nor an estimator, or `out` cannot be written.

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
        return _write_from_folder(Path(run), path)
    model = getattr(run, "best_estimator_", run)  # Unwrap a search, and then an `OnGraph`.
    model = getattr(model, "estimator_", model)
    if not hasattr(model, "save"):
        raise InputError(f"Expected a run's folder or a fitted model, not a {type(run).__name__}.")
    check_writable(path)
    with TemporaryDirectory() as folder:
        model.save(folder)
        return _write_from_folder(Path(folder), path)


def render_page(template: str, **contents: Any) -> str:
    """Fill in a template of this package. Users' text is escaped, and Vega is bundled inline."""
    templates = Environment(
        loader=PackageLoader("geomoe.report", "."), autoescape=True, undefined=StrictUndefined
    )
    vega = vl_convert.javascript_bundle(_EXPORT_VEGA).replace("</script", r"<\/script")
    return templates.get_template(template).render(contents, vega=vega)


def _write_from_folder(folder: Path, path: Path) -> Path:
    """Write the page of the model or the embedding that is saved in `folder`."""
    is_embedding = read_fields(folder)["task"] == EMBED
    check_writable(path)
    if is_embedding:
        template, contents = "embedding.html", embedding_contents(folder)
    else:
        from geomoe.report.model import model_contents  # This import loads PyTorch.

        template, contents = "model.html", model_contents(folder)
    write_file(path, render_page(template, **contents).encode())
    return path
