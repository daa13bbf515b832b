"""Each node's curvature profile, kept on disk, so that training measures each graph once."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from geomoe._util.chunks import let_go
from geomoe._util.files import cache_folder, replacing
from geomoe._util.ranks import (
    check_same_on_all_ranks,
    is_main_process,
    on_main_process,
    once_per_machine,
)
from geomoe.curvature.definition import AnyMethod, Definition
from geomoe.curvature.measuring import measure_edges
from geomoe.graph import Graph

_REVISION = 1  # Raise it when a method's values change.


def curvature_profile(
    graph: Graph,
    idleness: float,
    method: AnyMethod,
    threads: int | None = None,
    progress: bool = False,
    keep: bool = True,
) -> NDArray[np.float64]:
    """For each node, the mean, least and greatest curvature of its edges, and the deviation.

    A cache that is damaged or read-only is passed over. Without ``keep``, nothing is added to it.
    """
    assert graph.lengths is None
    name = f"{graph.fingerprint()[:32]}-{method}-{idleness!r}-{_REVISION}.safetensors"
    check_same_on_all_ranks(name, "edges or options")
    path, definition = cache_folder() / "curvature" / name, Definition(method, idleness)
    return once_per_machine(
        lambda: _kept_or_measured(graph, definition, path, threads, progress, keep)
    )


def _kept_or_measured(
    graph: Graph,
    definition: Definition,
    path: Path,
    threads: int | None,
    progress: bool,
    keep: bool,
) -> NDArray[np.float64]:
    if (kept := on_main_process(lambda: _read(path))) is not None:
        return kept
    values = measure_edges(graph, graph.edges, definition, threads, progress)
    # These grow with the degrees, and the gate needs a range.
    if definition.method in ("forman", "augmented-forman"):
        values /= graph.degrees[graph.edges].sum(axis=1)
    values = graph.summarise_edges(values)
    let_go(graph.edges)
    if keep and is_main_process():
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(save({"curvature": values}))
    return values


def _read(path: Path) -> NDArray[np.float64] | None:
    try:
        return load(path.read_bytes())["curvature"]
    except (OSError, SafetensorError, KeyError):
        return None
