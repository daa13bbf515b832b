"""Whether to train in mini-batches, and how an epoch's examples are dealt out."""

from torch import Tensor

from geomoe._util.errors import InputError
from geomoe._util.ranks import Ranks
from geomoe.config.models import MODELS
from geomoe.config.settings import Settings
from geomoe.data.graph_data import GraphData
from geomoe.training.runtime import Runtime

_USUAL_SIZE = 1024
_MEMORY_SHARE = 0.5
_WIDEST_DENSE = 4096
# Attention's gradient holds three rows for each direction of an edge. The other two are a margin.
_PLAIN_TENSORS_PER_EDGE = 8
# Measured on GeoMoE: tensors of a row per node that a layer keeps, and bytes for each of its edges.
_TENSORS_PER_LAYER, _BYTES_PER_EDGE = 16, 60
_FLOATS_PER_KNOWN_CLASS = 30  # The labels around a node, for three lessons, and their walks.


def batch_size(
    settings: Settings, data: GraphData, in_channels: int, classes: int, runtime: Runtime
) -> int | None:
    """``None`` stands for the full batch."""
    if settings.batch_size != "auto":
        return None if settings.batch_size == "full" else settings.batch_size
    needed = full_batch_bytes(settings, data, in_channels, classes)
    if runtime.device.type != "cpu":
        needed += plain_path_bytes(settings, data)
    fits = runtime.ranks.from_leader(lambda: needed < _MEMORY_SHARE * runtime.memory)
    if not fits and (reason := MODELS[settings.model].no_batches):
        raise InputError(
            f"The full batch needs about {needed / 2**30:.1f} GB, over half of the memory, and the "
            f"model {settings.model} cannot train in mini-batches: {reason}. "
            "Set batch_size=full to try all the same."
        )
    return None if fits else _USUAL_SIZE


def full_batch_bytes(settings: Settings, data: GraphData, in_channels: int, classes: int) -> int:
    """A rough estimate. Very wide features are taken to be sparse, unless a matrix is dense."""
    graph, width = data.graph, min(in_channels, _WIDEST_DENSE)
    if data.x is not None and not data.matrix_is_words:
        width = max(width, data.x.size(1))
    layers = MODELS[settings.model].stacks_under(settings) * settings.num_layers
    label_width = min(classes, settings.label_components or classes)
    floats = 3 * width + _FLOATS_PER_KNOWN_CLASS * label_width * settings.takes_labels
    floats += settings.views * (
        _TENSORS_PER_LAYER * layers * settings.hidden_channels + 4 * classes
    )
    return 4 * floats * graph.num_nodes + _BYTES_PER_EDGE * (2 + layers) * graph.num_edges


def plain_path_bytes(settings: Settings, data: GraphData) -> int:
    """Estimate the extra memory of a training step without the CPU kernels, as on a GPU.

    It comes on top of :func:`full_batch_bytes`. Attention's gradient and distances along edges then
    form a row of channels for each edge. One layer does so at a time, so the number of layers does
    not count.
    """
    return 4 * _PLAIN_TENSORS_PER_EDGE * settings.hidden_channels * data.graph.num_edges


def fanouts(settings: Settings, num_hops: int) -> list[int]:
    return [*settings.fanouts, *settings.fanouts[-1:] * num_hops][:num_hops]


def deal(order: Tensor, size: int, ranks: Ranks) -> list[Tensor]:
    """This rank's share of each batch. Every rank takes as many steps."""
    batches = order.tensor_split(-(-len(order) // size))
    return [batch[ranks.rank % len(batch) :: ranks.size] for batch in batches]
