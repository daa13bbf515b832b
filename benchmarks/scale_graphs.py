"""Writes large random graphs, a chunk at a time, as an edge file and a node table.

They are Chung and Lu's graphs, with expected degrees that fall as k^-3 up to a fixed largest one,
so that every size has the same degrees. Edges are scattered, which is the worst case for caches,
and a few are repeated or are loops. A node's class raises one of its columns.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

COLUMNS, CLASSES, EDGES_PER_NODE, LARGEST_DEGREE = 16, 8, 10, 2000
ROWS_PER_CHUNK = 1 << 20


def graph_files(folder, num_nodes, suffix="parquet"):
    """Return the arguments that name a graph, which is written first if it is not in `folder`.

    A Parquet file has whole numbers as ids, and a CSV file has text like `user-17`.
    """
    edges, nodes = (folder / f"{name}-{num_nodes}.{suffix}" for name in ("edges", "nodes"))
    folder.mkdir(parents=True, exist_ok=True)
    for path, chunks in {edges: _edge_chunks, nodes: _node_chunks}.items():
        if not path.exists():
            _write(path, chunks(num_nodes))
    return edges, "--nodes", nodes


def _chunk_sizes(num_rows):
    return np.diff([*range(0, num_rows, ROWS_PER_CHUNK), num_rows])


def _edge_chunks(num_nodes):
    rng, lowest = np.random.default_rng(0), EDGES_PER_NODE / LARGEST_DEGREE
    node_of_rank = rng.permutation(num_nodes)
    for size in _chunk_sizes(EDGES_PER_NODE * num_nodes):
        # The square of a uniform number has a density that falls as one over its root.
        quantiles = (rng.uniform(lowest, 1, (2, size)) ** 2 - lowest**2) / (1 - lowest**2)
        sources, targets = node_of_rank[(quantiles * num_nodes).astype(np.int64)]
        yield {"source": sources, "target": targets}


def _node_chunks(num_nodes):
    rng, start = np.random.default_rng(1), 0
    for size in _chunk_sizes(num_nodes):
        labels, x = rng.integers(CLASSES, size=size), rng.standard_normal((COLUMNS, size))
        x[labels, np.arange(size)] += 2
        columns = {f"x{index}": values for index, values in enumerate(x.round(4))}
        yield {"id": np.arange(start, start := start + size), **columns, "label": labels}


def _write(path, chunks):
    draft, writer = path.with_name("draft"), None
    for columns in chunks:
        for name in columns.keys() & {"id", "source", "target"} if path.suffix == ".csv" else ():
            columns[name] = pc.binary_join_element_wise("user", pc.cast(columns[name], "str"), "-")
        table = pa.table(columns)
        open_writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter
        writer = writer or open_writer(draft, table.schema)
        writer.write_table(table)
    writer.close()
    draft.rename(path)
