"""How faithful points are to their graph: exactly, or by a sample on a large one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array
from geomoe.embedding.components import Components
from geomoe.embedding.context import Context
from geomoe.embedding.paths import Batch, Surveyor, batches
from geomoe.embedding.points import Points
from geomoe.embedding.scanning import Scanner

SAMPLED_SOURCES = 1024
_KEPT_PAIRS = 3000


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # At 95%, if it comes from a sample.


class Distortion(NamedTuple):
    mean: Estimate
    by_node: Array  # NaN where no source shared the node's component.
    pairs: Array  # The true and the embedded distance of some of the pairs.


class Precision(NamedTuple):
    mean: Estimate
    by_node: Array  # NaN for a node outside the sample.


def distortions(
    components: Components, fitted: list[Points], is_exact: bool, context: Context
) -> list[Distortion]:
    """The mean of |d - d_G| / d_G over the pairs that a path joins, for each of ``fitted``.

    A sample's sources are drawn afresh, each as likely as it has pairs, and meet every other node.
    """
    nodes, others = len(components.nodes), components.sizes[components.group] - 1
    sources = np.arange(nodes)
    if not is_exact:
        sources = np.sort(
            context.rng("pairs").choice(nodes, SAMPLED_SOURCES, p=others / others.sum())
        )
    surveyor, scanners = Surveyor(components), [Scanner(points) for points in fitted]
    work, stride = list(_batches(components, sources)), 1 + others[sources].sum() // _KEPT_PAIRS

    def compare(batch: Batch, signal: Array) -> list[tuple[Array, Array, Array]]:
        true, found = surveyor.block(batch, signal), []
        rng = np.random.default_rng([context.seed, batch.sources[0]])
        kept = rng.integers(true.size, size=rng.poisson(true.size / stride))
        kept = np.unique(kept[true.flat[kept] > 0])
        for scanner in scanners:
            errors = scanner.block(*batch)
            pairs = np.stack([true.flat[kept], errors.flat[kept].astype(float) * scanner.unit], 1)
            with np.errstate(divide="ignore"):
                errors *= scanner.unit / true
            errors[np.arange(len(true)), batch.sources - batch.start] = 1
            np.abs(np.subtract(errors, 1, out=errors), out=errors)
            found.append((errors.sum(1, float), errors.sum(0), pairs))
        return found

    compared = context.each("Scoring", compare, work)
    met = np.bincount(components.group[sources], minlength=len(components.sizes))[components.group]
    met = met - np.bincount(sources, minlength=nodes)
    results = []
    for own in zip(*compared, strict=True):
        sums, by_node = np.concatenate([by_source for by_source, _, _ in own]), np.zeros(nodes)
        for batch, (_, by_target, _) in zip(work, own, strict=True):
            by_node[batch.start : batch.end] += by_target
        exact = Estimate(float(sums.sum() / others.sum()), None)
        results.append(
            Distortion(
                exact if is_exact else _estimate(sums / others[sources]),
                by_node / np.where(met, met, np.nan),
                np.concatenate([pairs for _, _, pairs in own]),
            )
        )
    return results


def mean_average_precision(
    components: Components, points: Points, is_exact: bool, context: Context
) -> Precision:
    """For each neighbour of a node, the share of neighbours among all that are no further off."""
    sources = np.arange(len(components.nodes))
    is_exact = is_exact or len(sources) <= SAMPLED_SOURCES
    if not is_exact:
        sources = np.sort(context.rng("ranks").choice(sources, SAMPLED_SOURCES, replace=False))
    scanner, (indptr, indices, _), precisions = Scanner(points), components.neighbours, []
    for batch in _batches(components, sources):
        for source, row in zip(batch.sources, scanner.block(*batch), strict=True):
            row[source - batch.start] = np.inf
            own = np.sort(row[indices[indptr[source] : indptr[source + 1]] - batch.start])
            within = np.sort(row[row <= own[-1]]).searchsorted(own, "right")
            precisions.append((own.searchsorted(own, "right") / within).mean())
    found, by_node = _estimate(np.array(precisions)), np.full(len(components.nodes), np.nan)
    by_node[sources] = precisions
    return Precision(found._replace(interval=None) if is_exact else found, by_node)


def _batches(components: Components, sources: Array) -> Iterator[Batch]:
    """``sources`` are sorted."""
    groups, firsts = np.unique(components.group[sources], return_index=True)
    for group, own in zip(groups, np.split(sources, firsts[1:]), strict=True):
        yield from batches(own, *components.bounds[group : group + 2].tolist())


def _estimate(sample: Array) -> Estimate:
    mean, half = float(sample.mean()), float(1.96 * sample.std(ddof=1) / np.sqrt(len(sample)))
    return Estimate(mean, (max(mean - half, 0), mean + half))
