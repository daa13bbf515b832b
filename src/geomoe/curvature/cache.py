"""Caches each node's curvature statistics on disk, so that training measures a graph once."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from geomoe._util.array_store import Key, stored
from geomoe._util.chunks import release_pages, store_folder
from geomoe._util.errors import InputError
from geomoe._util.files import atomic_path, cache_folder
from geomoe._util.ranks import (
    check_same_on_all_ranks,
    is_main_process,
    on_main_process,
    once_per_machine,
)
from geomoe.curvature.definition import AnyMethod, Definition
from geomoe.curvature.measuring import measure_edges
from geomoe.graph import Graph

_CACHE_VERSION = 1  # Increase this whenever a method's values change.
_DEFAULT_MEGABYTES = 1000
_MAX_FILES = 1000  # Each write lists the folder, which must stay quick with many small graphs too.


def curvature_profile(
    graph: Graph,
    idleness: float,
    method: AnyMethod,
    threads: int | None = None,
    progress: bool = False,
    is_reusable: bool = True,
) -> NDArray[np.float64]:
    """Return the mean, minimum, maximum and standard deviation of the curvature at each node.

    The result has shape `(num_nodes, 4)`. It is read from the store or, without one, from the
    cache. If it is not there, it is measured and, if the graph `is_reusable`, added there. A cache
    that is damaged or read-only is ignored.
    """
    assert graph.lengths is None  # The fingerprint does not cover lengths.
    name = f"{graph.fingerprint()[:32]}-{method}-{idleness!r}-{_CACHE_VERSION}.safetensors"
    check_same_on_all_ranks(name, "edges or options")
    path, definition = cache_folder() / "curvature" / name, Definition(method, idleness)

    def measure() -> NDArray[np.float64]:
        key = Key("edge-curvature", lambda: [name, graph.edges]) if is_reusable else None
        values = bounded_curvature(graph, graph.edges, definition, threads, progress, key)
        profile = graph.summarise_edges(values, among_ranks=True)
        release_pages(graph.edges)
        return profile

    def load_or_measure() -> NDArray[np.float64]:
        if is_reusable and store_folder() is not None:
            return stored(Key("curvature", lambda: [name]), lambda: [measure()])[0]
        if (cached := on_main_process(lambda: _read_cache(path))) is not None:
            return cached
        profile = measure()
        if is_reusable and is_main_process():
            _write_cache(path, profile)
        return profile

    return once_per_machine(load_or_measure)


def bounded_curvature(
    graph: Graph,
    pairs: NDArray[np.int64],
    definition: Definition,
    threads: int | None = None,
    progress: bool = False,
    key: Key | None = None,
) -> NDArray[np.float64]:
    """Return the curvature of some edges as models take it, with `measure_edges`'s arguments."""
    values = measure_edges(graph, pairs, definition, threads, progress, key)
    # These two methods grow with the degrees, and the model's gate needs bounded values.
    if definition.method in ("forman", "augmented-forman"):
        values /= graph.degrees[pairs].sum(axis=1)
    return values


def _read_cache(path: Path) -> NDArray[np.float64] | None:
    try:
        profile = load(path.read_bytes())["curvature"]
    except (OSError, SafetensorError, KeyError):
        return None
    with suppress(OSError):
        os.utime(path)  # The time of a file is that of its last use.
    return profile


def _write_cache(path: Path, profile: NDArray[np.float64]) -> None:
    if profile.nbytes > (limit := _size_limit()):
        return
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as draft:
            draft.write_bytes(save({"curvature": profile}))
        _evict(path.parent, limit)


def _size_limit() -> float:
    """Return how many bytes the cache may hold."""
    text = os.environ.get("GEOMOE_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"GEOMOE_CACHE_MB must be a number of megabytes, not {text!r}.")
    return float(text) * 1e6


def _evict(folder: Path, limit: float) -> None:
    """Delete the files that were used least recently, until the rest are within the limits."""
    files, total = [(path.stat(), path) for path in folder.glob("[!.]*.safetensors")], 0
    for rank, (status, path) in enumerate(sorted(files, key=lambda file: -file[0].st_mtime_ns)):
        total += status.st_size
        if total > limit or rank >= _MAX_FILES:
            path.unlink(missing_ok=True)
