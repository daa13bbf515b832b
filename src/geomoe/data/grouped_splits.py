"""Keeps each group of nodes in one part of a split, so that related nodes cannot leak labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geomoe._util.errors import InputError, counted, examples
from geomoe.io.split_words import TRAIN

Groups = NDArray[np.int64]  # Holds the number of each node's group, or -1 if it is in no group.


def merge_groups(first: Groups, second: Groups) -> Groups:
    """Combine two groupings of the same nodes, by merging groups that have a node in common.

    A node that is in no group in either grouping gets a group of its own.
    """
    # The merged groups are the components of a graph that joins each node to its groups. That
    # graph's vertices are the nodes, then the groups of `first`, then the groups of `second`.
    in_first, in_second = np.flatnonzero(first >= 0), np.flatnonzero(second >= 0)
    num_nodes = len(first)
    second_offset = num_nodes + first.max() + 1
    size = second_offset + second.max() + 1
    nodes = np.concatenate([in_first, in_second])
    groups = np.concatenate([num_nodes + first[in_first], second_offset + second[in_second]])
    membership = sparse.coo_array((np.ones(len(nodes)), (nodes, groups)), (size, size))
    return np.asarray(connected_components(membership, directed=False)[1][:num_nodes], np.int64)


def check_groups_are_whole(
    split: NDArray[np.int64], groups: Groups, group_names: NDArray[Any]
) -> None:
    """Raise `InputError` if the user's split puts the nodes of one group in different parts.

    `group_names` holds the name of each node's group, for the message.
    """
    nodes = np.flatnonzero((split >= 0) & (groups >= 0))
    group_parts = np.zeros(groups.max() + 1, np.int64)
    group_parts[groups[nodes]] = split[nodes]  # Each group gets the part of one of its nodes.
    if len(conflicts := nodes[group_parts[groups[nodes]] != split[nodes]]):
        raise InputError(
            f"The split puts the nodes of a group in different parts, as it does for "
            f"{examples(dict.fromkeys(group_names[conflicts].tolist()))}. Mend the split, or do "
            "without it or without `group=`."
        )


def with_whole_groups(
    split: NDArray[np.int64],
    strata: NDArray[np.int64],
    groups: Groups,
    held_out_parts: list[int],
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Return the split with its nodes reassigned so that every group lies in a single part.

    Each part keeps about as many nodes of each stratum as it had, and no part is left empty. A node
    that shares no group with another node stays in its part.

    Args:
        split: The part of each node, drawn without regard to groups.
        strata: Each node's stratum, such as its class.
        groups: Each node's group.
        held_out_parts: The parts, besides the training part, among which nodes may be moved.
        rng: The source of the order in which the groups are assigned.

    Raises:
        InputError: If there are too few groups to give every part a node.
    """
    parts = np.array([TRAIN, *held_out_parts])
    nodes = np.flatnonzero(np.isin(split, parts) & (groups >= 0))
    nodes = nodes[np.bincount(groups[nodes])[groups[nodes]] > 1]
    if not len(nodes):
        return split
    node_groups = np.unique(groups[nodes], return_inverse=True)[1]
    counts = sparse.csr_array((np.ones(len(nodes)), (node_groups, strata[nodes])))
    num_groups, num_strata = counts.shape
    # `quotas` counts the nodes of each part and stratum, and `filled` the ones assigned so far.
    quotas = np.stack(
        [np.bincount(strata[nodes][split[nodes] == part], minlength=num_strata) for part in parts]
    )
    filled, group_parts = np.zeros(quotas.shape), np.empty(num_groups, np.int64)
    is_empty = np.array([(split == part).sum() for part in parts]) == quotas.sum(axis=1)
    if is_empty.sum() > num_groups:
        raise InputError(
            f"The labelled nodes form only {counted(num_groups, 'group')} (`group=`), and the "
            f"split needs one for each of its {len(parts)} parts."
        )
    for num_assigned, group in enumerate(rng.permutation(num_groups)):
        entries = slice(*counts.indptr[group : group + 2])
        group_strata, sizes = counts.indices[entries], counts.data[entries]
        # As in the Sainte-Laguë method of apportioning seats, the group goes to the part that
        # would be least full after taking half of it.
        fullness = (
            (filled[:, group_strata] + sizes / 2) / (quotas[:, group_strata] + 1e-9)
        ) @ sizes
        if is_empty.sum() == num_groups - num_assigned:  # The empty parts need all that are left.
            fullness[~is_empty] = np.inf
        group_parts[group] = part = fullness.argmin()
        filled[part, group_strata] += sizes
        is_empty[part] = False
    regrouped = split.copy()
    regrouped[nodes] = parts[group_parts[node_groups]]
    return regrouped
