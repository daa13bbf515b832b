"""Keeps each group of nodes in one part of a split."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geomoe._util.errors import InputError, counted, examples
from geomoe.io.split_words import TRAIN

Groups = NDArray[np.int64]  # A number for each node, which its group shares. -1 is no group.


def merged_groups(first: Groups, second: Groups) -> Groups:
    """Join groups that have a node in common."""
    memberships = [np.flatnonzero(groups >= 0) for groups in (first, second)]
    count, offset = len(first), len(first) + first.max() + 1
    ends = np.concatenate([count + first[memberships[0]], offset + second[memberships[1]]])
    size = offset + second.max() + 1
    links = sparse.coo_array(
        (np.ones(len(ends)), (np.concatenate(memberships), ends)), (size, size)
    )
    return np.asarray(connected_components(links, directed=False)[1][:count], np.int64)


def check_groups_are_whole(split: NDArray[np.int64], groups: Groups, cells: NDArray[Any]) -> None:
    """Refuse a split that the user gave, if it divides a group. ``cells`` name the groups."""
    nodes = np.flatnonzero((split >= 0) & (groups >= 0))
    some_part = np.zeros(groups.max() + 1, np.int64)
    some_part[groups[nodes]] = split[nodes]
    if len(divided := nodes[some_part[groups[nodes]] != split[nodes]]):
        raise InputError(
            f"The split puts the nodes of a group in different parts, as it does for "
            f"{examples(dict.fromkeys(cells[divided].tolist()))}. Mend the split, or do without "
            "it or without `group=`."
        )


def with_whole_groups(
    split: NDArray[np.int64],
    strata: NDArray[np.int64],
    groups: Groups,
    drawn: list[int],
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Move whole groups among the training part and the ``drawn`` parts.

    Each part keeps about as many nodes of each stratum as it had. Nodes in no group stay put.
    """
    parts = np.array([TRAIN, *drawn])
    nodes = np.flatnonzero(np.isin(split, parts) & (groups >= 0))
    nodes = nodes[np.bincount(groups[nodes])[groups[nodes]] > 1]
    if not len(nodes):
        return split
    members = np.unique(groups[nodes], return_inverse=True)[1]
    counts = sparse.csr_array((np.ones(len(nodes)), (members, strata[nodes])))
    quotas = np.stack(
        [np.bincount(strata[nodes][split[nodes] == p], minlength=counts.shape[1]) for p in parts]
    )
    filled, chosen = np.zeros(quotas.shape), np.empty(counts.shape[0], np.int64)
    is_empty = np.array([(split == part).sum() for part in parts]) == quotas.sum(axis=1)
    if is_empty.sum() > len(chosen):
        raise InputError(
            f"The labelled nodes form only {counted(len(chosen), 'group')} (`group=`), and the "
            f"split needs one for each of its {len(parts)} parts."
        )
    for done, group in enumerate(rng.permutation(len(chosen))):
        entries = slice(*counts.indptr[group : group + 2])
        present, sizes = counts.indices[entries], counts.data[entries]
        # The Sainte-Laguë rule: the part that would be least full, halfway through taking it.
        fullness = ((filled[:, present] + sizes / 2) / (quotas[:, present] + 1e-9)) @ sizes
        if is_empty.sum() == len(chosen) - done:
            fullness[~is_empty] = np.inf
        chosen[group] = part = fullness.argmin()
        filled[part, present] += sizes
        is_empty[part] = False
    regrouped = split.copy()
    regrouped[nodes] = parts[chosen[members]]
    return regrouped
