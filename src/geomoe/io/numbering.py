"""Numbering the nodes of an edge table, in the order in which they first appear."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from geomoe._util.array_store import Key, stored
from geomoe._util.chunks import chunk_slices, concatenate_chunks, concatenate_parts, iter_chunks
from geomoe._util.ranks import single_process
from geomoe._util.sorting import differs_from_previous, external_unique
from geomoe.io import misreading
from geomoe.io.arrays import Array, factorize, factorize_together, numpy_kind
from geomoe.io.cells import Column, as_text
from geomoe.io.endpoint_evidence import ColumnPair
from geomoe.io.ids import unescape_formula, unify_numbers
from geomoe.io.table import Table


def number_nodes(table: Table, endpoints: ColumnPair, nodes: Table | None) -> tuple[Column, Column]:
    """Return the distinct ids, and each row's source and target as positions among them.

    Args:
        table: The rows of edges.
        endpoints: The source and target columns.
        nodes: Rows of nodes from the same file. The ids in its first column are numbered first.

    Raises:
        InputError: If floating-point numbers have rounded the ids.
    """
    sources, targets = (table.arrays[index] for index in endpoints)
    for array in (sources, targets):  # Before a float32 is widened, which would hide its limit.
        for chunk in iter_chunks(array) if numpy_kind(array) == "f" else ():
            misreading.refuse_rounded_ids(table, chunk)
    are_numbers = "O" not in map(numpy_kind, (sources, targets)) and sources.dtype == targets.dtype
    if are_numbers and nodes is None:
        rows = map(np.column_stack, zip(iter_chunks(sources), iter_chunks(targets), strict=True))
        numbers = concatenate_parts(rows, len(table)).reshape(-1)
        key = Key("numbering", lambda: [numbers]) if len(chunk_slices(len(table))) > 1 else None
        with single_process():
            ids, positions = stored(key, lambda: _factorize_in_chunks(numbers))
        return ids, positions.reshape(-1, 2)

    ids, positions = _factorize_rows(sources, targets, [] if nodes is None else nodes.arrays[:1])
    misreading.refuse_rounded_ids(table, ids)
    types = set(map(type, ids.tolist()))
    if str in types and (len(types) > 1 or not "".join(ids.tolist()).isdigit()):
        # Spellings such as 17, "17" and "17.0" may be one node.
        misreading.warn_of_rounded_ids(table, ids)
        texts = np.fromiter(map(unescape_formula, as_text(ids)), object)
        ids, merged_position = factorize(unify_numbers(texts))
        positions = concatenate_chunks(merged_position.take, positions)
    return ids, positions.astype(np.int64, copy=False).reshape(-1, 2)


def _factorize_rows(sources: Array, targets: Array, listed: list[Array]) -> tuple[Column, Column]:
    """Return the distinct ids, and the position among them of each row's source and target.

    The `listed` ids are numbered first. The positions are flat, with two entries for each row.
    """
    ids, (*listed_codes, source_codes, target_codes) = factorize_together(
        [*listed, sources, targets]
    )

    def codes_by_row() -> Iterator[Column]:
        for chunks in zip(iter_chunks(source_codes), iter_chunks(target_codes), strict=True):
            yield np.column_stack(chunks).ravel()

    first_seen, start = np.full(len(ids), np.iinfo(np.int64).max), 0
    for codes in chain(listed_codes, codes_by_row()):
        np.minimum.at(first_seen, codes, np.arange(start, start + len(codes)))
        start += len(codes)
    order = first_seen.argsort()
    return ids[order], concatenate_parts(
        map(order.argsort().take, codes_by_row()), 2 * len(sources)
    )


def _factorize_in_chunks(numbers: Column) -> tuple[Column, Column]:
    """Factorize numbers by an external sort, with only the distinct ones in memory at once."""
    sorted_ids = np.concatenate([*external_unique(lambda rows: numbers[rows].copy(), numbers)])
    position_of_rank, num_seen = np.full(len(sorted_ids), -1), 0

    def number_chunk(chunk: Column) -> Column:
        nonlocal num_seen
        order = np.argsort(chunk)  # A search in order stays in the cache.
        ranks = sorted_ids.searchsorted(chunk[order])
        run_starts = np.flatnonzero(differs_from_previous(ranks))
        is_unseen = position_of_rank[ranks[run_starts]] < 0
        first_rows = np.minimum.reduceat(order, run_starts)[is_unseen]
        unseen_ranks = ranks[run_starts[is_unseen]][first_rows.argsort()]
        position_of_rank[unseen_ranks] = num_seen + np.arange(len(unseen_ranks))
        num_seen += len(unseen_ranks)
        positions = np.empty(len(chunk), np.int64)
        positions[order] = position_of_rank[ranks]
        return positions

    positions = concatenate_parts(map(number_chunk, iter_chunks(numbers)), len(numbers))
    return sorted_ids[position_of_rank.argsort()], positions
