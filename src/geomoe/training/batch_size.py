"""Chooses between the full batch and mini-batches, by estimating the memory of a training step."""

from collections.abc import Sequence

import torch

from geomoe._util.errors import InputError
from geomoe._util.ranks import on_main_process
from geomoe.config.models import model_spec
from geomoe.config.settings import Settings
from geomoe.data.prepared import PreparedGraph
from geomoe.training.runtime import device_memory

_DEFAULT_BATCH_SIZE, _DEFAULT_GRAPHS_PER_BATCH = 1024, 64
_MEMORY_SHARE = 0.5
_MAX_DENSE_WIDTH = 4096
# Attention's gradient holds three rows for each direction of an edge. The other two are a margin.
_ROWS_PER_EDGE_WITHOUT_KERNELS = 8
# Measured on GeoMoE: the rows per node that a layer keeps, and its bytes for each edge.
_ROWS_PER_LAYER, _BYTES_PER_EDGE = 16, 60
# The labels around a node are held for three steps at a time, beside their propagation's buffers.
_FLOATS_PER_OBSERVED_CLASS = 30


def choose_batch_size(
    settings: Settings,
    prepared: PreparedGraph,
    in_channels: int,
    num_classes: int,
    device: torch.device,
) -> int | None:
    """Return the number of samples in a mini-batch, or `None` for the full batch."""
    if (graphs := prepared.dataset.collection) is not None:  # These are always joined in batches.
        sizes = {"auto": _DEFAULT_GRAPHS_PER_BATCH, "full": len(graphs)}
        return (
            settings.batch_size
            if isinstance(settings.batch_size, int)
            else sizes[settings.batch_size]
        )
    if settings.batch_size != "auto":
        return None if settings.batch_size == "full" else settings.batch_size
    needed = full_batch_bytes(settings, prepared, in_channels, num_classes)
    if device.type != "cpu":
        needed += extra_bytes_without_kernels(settings, prepared)
    memory = device_memory(device)
    fits = on_main_process(lambda: needed < _MEMORY_SHARE * memory)  # All ranks must agree.
    if not fits and (reason := model_spec(settings).full_batch_reason):
        raise InputError(
            f"The full batch needs about {needed / 2**30:.1f} GB, over half of the memory, and the "
            f"model {settings.model} cannot train in mini-batches: {reason}. "
            "Set batch_size=full to try all the same."
        )
    return None if fits else _DEFAULT_BATCH_SIZE


def full_batches_in_memory(
    presets: Sequence[Settings], prepared: PreparedGraph, num_classes: int
) -> int:
    """Return how many of the presets' models could take a full-batch step on the CPU at once."""
    width = prepared.preprocessor.table_width + prepared.preprocessor.matrix_width
    needed = max(full_batch_bytes(settings, prepared, width, num_classes) for settings in presets)
    return int(_MEMORY_SHARE * device_memory(torch.device("cpu")) / needed)


def full_batch_bytes(
    settings: Settings, prepared: PreparedGraph, in_channels: int, num_classes: int
) -> int:
    """Roughly estimate the memory of a full-batch step on the CPU.

    Very wide features are assumed to be sparse, unless they come from a dense matrix.
    """
    graph, matrix, width = (
        prepared.graph,
        prepared.features.matrix,
        min(in_channels, _MAX_DENSE_WIDTH),
    )
    if matrix and not matrix.is_bag_of_words:
        width = max(width, matrix.width)
    depth = settings.num_layers + settings.graph_head
    layers = model_spec(settings).relative_memory(settings) * depth
    label_width = min(num_classes, settings.label_components or num_classes)
    floats = 3 * width + _FLOATS_PER_OBSERVED_CLASS * label_width * settings.takes_labels
    floats += settings.num_views * (
        _ROWS_PER_LAYER * layers * settings.hidden_channels + 4 * num_classes
    )
    return 4 * floats * graph.num_nodes + _BYTES_PER_EDGE * (2 + layers) * graph.num_edges


def extra_bytes_without_kernels(settings: Settings, prepared: PreparedGraph) -> int:
    """Estimate what a step needs beyond `full_batch_bytes` without the CPU kernels, as on a GPU.

    Attention's gradient and distances along edges then form a row of channels for each edge. One
    layer does so at a time, so the number of layers does not count.
    """
    return 4 * _ROWS_PER_EDGE_WITHOUT_KERNELS * settings.hidden_channels * prepared.graph.num_edges
