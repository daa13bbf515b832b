"""Lowers the sizes from which work is divided into chunks and moved to disk."""

THRESHOLDS = {
    "geomoe._util.chunks._ROWS_AT_ONCE": 37,
    "geomoe._util.chunks._MIN_ON_DISK": 1,
    "geomoe._util.chunks._ARCS_PER_SPAN": 500,
    "geomoe.curvature.sharding._MIN_EDGES_PER_STORED_SHARD": 50,
    "geomoe.data.message_graphs._CHUNK_ENTRIES": 200,
    "geomoe.graph.summaries._ARCS_AT_ONCE": 200,
    "geomoe.io.formats.text._PART_BYTES": 300,
    "geomoe.nn.features._ROWS_AT_ONCE": 41,
    "geomoe.tasks.inspection._LARGE_GRAPH": 100,
}


def use_small_chunks(monkeypatch):
    for name, value in THRESHOLDS.items():
        monkeypatch.setattr(name, value)
