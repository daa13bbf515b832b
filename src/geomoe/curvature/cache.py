"""Each node's curvature profile, kept on disk, so that training measures each graph once."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from geomoe.curvature.measure import Method, ollivier_ricci
from geomoe.files import cache_folder, replacing
from geomoe.graph import Graph

_REVISION = 1  # Raise it when a method's values change.


def curvature_profile(
    graph: Graph, idleness: float, method: Method, progress: bool = False
) -> NDArray[np.float64]:
    """For each node, the mean, least and greatest curvature of its edges, and their deviation.

    A cache that is damaged or read-only is passed over.
    """
    assert graph.lengths is None
    name = f"{graph.fingerprint()[:32]}-{method}-{idleness!r}-{_REVISION}.safetensors"
    path = cache_folder() / "curvature" / name
    with suppress(OSError, SafetensorError, KeyError):
        return load(path.read_bytes())["curvature"]
    result = ollivier_ricci(graph, idleness, method, progress=progress)
    values = graph.summarise(np.tile(result.edge_values, 2)[graph.arc_order()])
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(save({"curvature": values}))
    return values
