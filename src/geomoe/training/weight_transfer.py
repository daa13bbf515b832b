"""Gives a new network the weights of one that was trained on older data.

The features are encoded afresh for the newer data, so the two networks differ in their inputs and
perhaps in their classes. Weights are matched by the name of their feature, class or relation. The
dense inputs have no stable names, since their bins move and the spectral positions rotate. Their
weights are fitted by least squares, so that the first layer gives what it gave before.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from geomoe.data.prepared import PreparedGraph
from geomoe.io.collections import EDGES, NODES
from geomoe.nn.models.layerwise import LayerwiseGeoMoE
from geomoe.nn.network import Network
from geomoe.training.predictor import NetworkPredictor

Weights = dict[str, Tensor]
Names = Sequence[Hashable]

_MAX_FITTED_ROWS = 10_000
_RIDGE_PENALTY = 1e-3  # For each row.


class NetworkAndInputs(NamedTuple):
    """A network, the newer data as that network's run prepares it, and a name for each logit."""

    predictor: NetworkPredictor
    prepared: PreparedGraph
    classes: Names


@torch.no_grad()
def transferred_weights(
    old: NetworkAndInputs, new: NetworkAndInputs, build: Callable[[int, int], Network]
) -> Weights:
    """Return a `state_dict` for the new network, with which it predicts much as the old one does.

    A new feature starts with weights of 0, and a new class or relation with its random weights.

    Args:
        old: The trained network.
        new: The untrained network, after `init_from_data`.
        build: Builds the new network with the given numbers of further features and classes.
    """
    before, after = (
        {name: tensor.to("cpu", copy=True) for name, tensor in side.predictor.state_dict().items()}
        for side in (old, new)
    )
    inputs, relations = ([names(side) for side in (old, new)] for names in (_inputs, _relations))
    is_layerwise = isinstance(new.predictor.network, LayerwiseGeoMoE)
    # The axes that grow with the features or with the classes are found by making them grow.
    is_changed = old.classes != new.classes or (inputs[0] != inputs[1] and not is_layerwise)
    grown = build(0 if is_layerwise else 1, 2).state_dict() if is_changed else after
    weights = dict(after)
    for name in after.keys() & before.keys():
        tensor, initial = before[name], after[name]
        for axis, growth in enumerate(np.subtract(grown.get(name, initial).shape, initial.shape)):
            if growth == 1 and tensor.size(axis) == len(inputs[0]):
                tensor = _rearranged(tensor, axis, inputs[0], inputs[1])
            elif growth == 2 and tensor.size(axis) == len(old.classes):
                tensor = _rearranged(tensor, axis, old.classes, new.classes, initial)
        if name.startswith("relation_convs.") and ".messages." in name:
            blocks = tensor.unflatten(0, (len(relations[0]), -1))
            initial_blocks = initial.unflatten(0, (len(relations[1]), -1))
            blocks = _rearranged(blocks, 0, relations[0], relations[1], initial_blocks)
            tensor = blocks.flatten(0, 1)
        if tensor.shape == initial.shape:
            weights[name] = tensor
    if is_layerwise:
        weights |= _feature_layer(before, after, *inputs) | _dense_layer(old, new, before)
    return weights


def _rearranged(
    tensor: Tensor, axis: int, old: Names, new: Names, initial: Tensor | None = None
) -> Tensor:
    """Return a tensor whose slices along `axis` follow the `new` names in place of the `old`."""
    position_of = {name: position for position, name in enumerate(old)}
    positions = torch.tensor([position_of.get(name, -1) for name in new], dtype=torch.long)
    slices = tensor.movedim(axis, 0)
    result = slices.new_zeros(len(new), *slices.shape[1:])
    if initial is not None and initial.movedim(axis, 0).shape == result.shape:
        result.copy_(initial.movedim(axis, 0))
    result[positions >= 0] = slices[positions[positions >= 0]]
    return result.movedim(0, axis)


def _feature_layer(before: Weights, after: Weights, old: Names, new: Names) -> Weights:
    """Return the layerwise network's weights for `Batch.x`, which either side may reduce by SVD."""
    name = "feature_map.weight"
    if name not in after or (old == new and before[name].shape == after[name].shape):
        return {}
    weight = before.get(name, after[name][:, :0])
    if "components" in before:
        weight = weight @ before["components"]
    weight = _rearranged(weight, 1, old, new)
    if (components := after.get("components")) is None:
        return {name: weight}
    return {name: weight @ torch.linalg.pinv(components), "components": components}


def _dense_layer(old: NetworkAndInputs, new: NetworkAndInputs, before: Weights) -> Weights:
    """Return the layerwise network's weights for `Batch.dense_x` and for the nearby labels."""
    weight, bias = before["dense_map.weight"], before["dense_map.bias"]
    old_width, width = (side.predictor.encoder.dense_width for side in (old, new))
    label_weight = _rearranged(weight[:, old_width:], 1, _label_inputs(old), _label_inputs(new))
    dense_weight = weight.new_zeros(len(weight), width)
    if old_width and width:
        rows = new.prepared.dataset.rows_to_fit  # With a time, nothing is fitted to the future.
        rows = np.arange(new.prepared.graph.num_nodes) if rows is None else rows
        old_x, x = (
            _dense_x(side)[rows[:: len(rows) // _MAX_FITTED_ROWS + 1]] for side in (old, new)
        )
        state = old_x @ weight[:, :old_width].T
        centred = x - x.mean(0)
        gram = (centred.T @ centred).double() + _RIDGE_PENALTY * len(x) * torch.eye(width)
        dense_weight = torch.linalg.solve(gram, (centred.T @ state).double()).T.to(weight)
        bias = bias + state.mean(0) - dense_weight @ x.mean(0)
    return {"dense_map.weight": torch.cat([dense_weight, label_weight], 1), "dense_map.bias": bias}


def _dense_x(side: NetworkAndInputs) -> Tensor:
    dense, settings = side.predictor.encoder.dense, side.predictor.settings
    assert dense is not None
    return torch.from_numpy(dense.transform(side.prepared, settings))


def _inputs(side: NetworkAndInputs) -> Names:
    """Return a name for each column of the network's `Batch.x`."""
    encoder, preprocessor = side.predictor.encoder, side.prepared.preprocessor
    sources, names = encoder.sources(preprocessor).tolist(), list[Any]()
    if encoder.graphs and preprocessor.collection:
        encodings = preprocessor.collection.parts[NODES].encodings
        names = [(NODES, name) for encoding in encodings for name in encoding.feature_names]
        names += [NODES] * (encoder.graphs.width - len(names))
        sources += encoder.dense.sources(preprocessor).tolist() if encoder.dense else []
    features = preprocessor.feature_names
    return _numbered([*names, *(features[index] if index >= 0 else index for index in sources)])


def _label_inputs(side: NetworkAndInputs) -> Names:
    """Return a name for each column of the flattened `Batch.nearby_labels`."""
    network = side.predictor.network
    assert isinstance(network, LayerwiseGeoMoE)
    if (votes := network.label_votes) is None:
        return []
    names = [*(side.classes if votes.codes is None else ["code"] * votes.codes.size(1)), "count"]
    width = network.dense_map.in_features - network.dense_channels
    return _numbered(names * (width // len(names)))


def _relations(side: NetworkAndInputs) -> Names:
    """Return a name for each channel in which messages pass."""
    if graphs := side.prepared.preprocessor.collection:
        names = [name for e in graphs.parts[EDGES].encodings for name in e.feature_names]
        return [None, *(names[feature] for feature in graphs.edge_features)]
    if (plan := side.prepared.preprocessor.relational) is None:
        return []
    if plan.dated_graph:
        return [*map(repr, plan.dated_graph.paths)]
    return [(c.edge_type, c.receiver, c.value) for c in plan.relations.channels]


def _numbered(names: Iterable[Hashable]) -> Names:
    """Pair each name with the number of its occurrence, which tells a feature's bins apart."""
    counts, numbered = Counter[Hashable](), []
    for name in names:
        counts[name] += 1
        numbered.append((name, counts[name]))
    return numbered
