"""Checking that a link task's ``label`` column says which rows are links, and not their sign."""

import numpy as np

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.data.links.examples import possible_ends
from geomoe.graph import EdgeRows, Graph, pair_keys

LABEL_MEANING = (
    "For links, `label=` says which rows are edges (1) and which are pairs with no edge (0). The "
    "model learns whether two nodes are linked, and never the sign, rating or class of an edge."
)

_LEAST_CONTRADICTIONS, _LEAST_SHARE = 10, 0.01
_TIMES_CHANCE = 3


def check_link_labels(graph: Graph) -> None:
    """Say how the rows labelled 0 are used, and refuse them if many are edges in other rows.

    Two nodes can rate each other differently, but they cannot be both linked and not linked.
    Negatives that were drawn at random hit an edge only as often as the graph's density says.
    """
    if (rows := graph.rows) is None or rows.is_link.all():
        return
    negatives = len(np.unique(pair_keys(rows.pairs[~rows.is_link])))
    density = graph.num_edges / possible_ends(graph)[2]
    tolerated = negatives * max(_LEAST_SHARE, _TIMES_CHANCE * density)
    if (contradictions := _count_contradictions(rows)) >= max(_LEAST_CONTRADICTIONS, tolerated):
        raise InputError(
            f"{LABEL_MEANING} Here {counted(contradictions, 'pair')} with a 0 also have a 1, so "
            "the column seems to describe edges. Leave `label=` out to predict any link, or keep "
            "only the rows of 1 to predict links of that kind."
        )
    left_out = f"The graph leaves out {counted(int((~rows.is_link).sum()), 'row')} of 0"
    if rows.parts is not None:
        log.info("%s %s, and held-out ones are the negatives.", LABEL_MEANING, left_out)
    elif rows.times is not None:
        log.warning("%s %s, and the latest are the negatives.", LABEL_MEANING, left_out)
    else:
        log.warning(
            "%s %s, and scores use random pairs as negatives. To score against those rows "
            "instead, say which are held out with `split=` or `time=`.",
            LABEL_MEANING,
            left_out,
        )


def _count_contradictions(rows: EdgeRows) -> int:
    """Count the pairs that are called no link although they are one by then.

    A pair may well be no link at one time, or in one part of a split, and become one later.
    """
    keys = pair_keys(rows.pairs)
    order = rows.parts if rows.times is None else rows.times
    when = np.zeros(len(keys)) if order is None else order
    distinct_keys, pair_of_row = np.unique(keys, return_inverse=True)
    first_linked = np.full(len(distinct_keys), np.inf)
    np.minimum.at(first_linked, pair_of_row[rows.is_link], when[rows.is_link])
    return len(np.unique(keys[~rows.is_link & (first_linked[pair_of_row] <= when)]))
