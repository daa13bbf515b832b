"""Checks that a link task's label column says which rows are links, and not a sign or a rating."""

import numpy as np

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.data.links.examples import possible_endpoints
from geomoe.graph import EdgeRows, Graph, pair_keys

_LABEL_MEANING = (
    "For links, `label=` says which rows are edges (1) and which are pairs with no edge (0). The "
    "model learns whether two nodes are linked, and never the sign, rating or class of an edge."
)

# The column is refused only if its contradictions reach all three limits: a count, a fraction of
# the negatives, and a multiple of the number that randomly drawn negatives would have.
_MIN_CONTRADICTIONS, _MIN_FRACTION, _MIN_TIMES_CHANCE = 10, 0.01, 3


def check_link_labels(graph: Graph) -> None:
    """Tell the user how the rows labelled 0 will be used, or refuse them as a misused column.

    Two nodes can rate each other differently, but they cannot be both linked and not linked. So if
    many pairs have both a 0 and a 1, the column describes edges. A few such pairs are tolerated,
    since negatives that were drawn at random hit an edge in proportion to the graph's density.

    Raises:
        InputError: If many pairs that are labelled 0 are labelled 1 in another row.
    """
    if (rows := graph.rows) is None or rows.is_link.all():
        return
    num_negatives = len(np.unique(pair_keys(rows.pairs[~rows.is_link])))
    _, _, num_pairs = possible_endpoints(graph)
    density = graph.num_edges / num_pairs
    tolerated = num_negatives * max(_MIN_FRACTION, _MIN_TIMES_CHANCE * density)
    if (contradictions := _count_contradictions(rows)) >= max(_MIN_CONTRADICTIONS, tolerated):
        raise InputError(
            f"{_LABEL_MEANING} Here {counted(contradictions, 'pair')} with a 0 also have a 1, so "
            "the column seems to describe edges. Leave `label=` out to predict any link, or keep "
            "only the rows of 1 to predict links of that kind."
        )
    left_out = f"The graph leaves out {counted(int((~rows.is_link).sum()), 'row')} of 0"
    if rows.parts is not None:
        log.info("%s %s, and held-out ones are the negatives.", _LABEL_MEANING, left_out)
    elif rows.times is not None:
        log.warning("%s %s, and the latest are the negatives.", _LABEL_MEANING, left_out)
    else:
        log.warning(
            "%s %s, and scores use random pairs as negatives. To score against those rows "
            "instead, say which are held out with `split=` or `time=`.",
            _LABEL_MEANING,
            left_out,
        )


def _count_contradictions(rows: EdgeRows) -> int:
    """Count the pairs that have a row labelled 0 at or after their first row labelled 1.

    Rows are ordered by their times, or else by their parts of the split. A pair that is labelled 0
    first and 1 later is no contradiction, since the link may have formed in between.
    """
    keys = pair_keys(rows.pairs)
    times = rows.parts if rows.times is None else rows.times
    if times is None:
        times = np.zeros(len(keys))
    distinct_keys, pair_ids = np.unique(keys, return_inverse=True)
    first_link_times = np.full(len(distinct_keys), np.inf)
    np.minimum.at(first_link_times, pair_ids[rows.is_link], times[rows.is_link])
    return len(np.unique(keys[~rows.is_link & (first_link_times[pair_ids] <= times)]))
