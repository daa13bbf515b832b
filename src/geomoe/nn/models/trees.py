"""Gradient-boosted trees on a node's inputs and on aggregates of its neighbours' inputs."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.batch import Batch
from geomoe.nn.features import Features, first_rows, linear, svd_components
from geomoe.nn.label_inputs import LABEL_RANGES
from geomoe.nn.network import Network, Output

if TYPE_CHECKING:
    from lightgbm import Booster

_MAX_UNREDUCED_WIDTH, _COMPONENTS = 192, 48  # A wider `Batch.x` is reduced to this many by SVD.
_MAX_SEPARATE_OUTPUTS = 16  # More outputs than this share their trees.
# Features are rounded to multiples of 1 over this. Otherwise a split could fall between two values
# that differ only by the order of a summation.
_GRID = 1024
_CELLS_PER_CHUNK = 1 << 22
_MAX_SHAP_ROWS = 256  # SHAP values take about a hundred times as long as a prediction.
_SMOOTHING = 0.01  # Keeps a ratio bounded where its denominator is near 0.


class BoostedTrees(Network):
    """A linear model, whose logits are corrected by LightGBM's boosted trees.

    It has the interface of a network, so it predicts, saves and is explained as one. A
    `TreeTrainer` fits it. The features of a node are:

    - its own inputs, and their means over one and over two hops;
    - the minimum and the maximum of `Batch.dense_x` among its neighbours, and the difference of its
      own values from their mean;
    - the observed labels around it.

    With few outputs, each has its own trees. With many, that would be slow and leave rare classes
    too few examples. So one set of trees then scores every pair of a node and an output.

    Args:
        in_channels: The width of `Batch.x`.
        out_channels: The number of logits.
        dense_channels: The width of `Batch.dense_x`.
        label_inputs: Whether the model takes `Batch.nearby_labels`.
        label_components: The number of values that encode a label, or 0 for one per output.
        aggregates: Whether the neighbours' inputs are features too.
        forest: Whether the trees are to be fitted as a random forest, and not boosted.

    Attributes:
        linear: The linear model.
        booster: The trees, or `None` before they are fitted.
        shares_trees: Whether the trees score pairs of a node and an output.
    """

    is_exact_on_subgraph = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dense_channels: int = 0,
        label_inputs: bool = True,
        label_components: int = 0,
        aggregates: bool = True,
        forest: bool = False,
    ) -> None:
        super().__init__(num_hops=2)
        self.is_forest = forest
        self.is_reduced = in_channels > _MAX_UNREDUCED_WIDTH
        projection = (
            torch.zeros(_COMPONENTS, in_channels) if self.is_reduced else torch.eye(in_channels)
        )
        self.projection = nn.Parameter(projection, requires_grad=False)
        self.dense_channels, self.shares_trees = (
            dense_channels,
            out_channels > _MAX_SEPARATE_OUTPUTS,
        )
        label_width = min(label_components or out_channels, out_channels) + 1
        self.label_ranges = LABEL_RANGES
        self.label_channels = LABEL_RANGES * label_width * label_inputs
        self.aggregates, own_width = aggregates, len(projection) + dense_channels
        width = 3 * (own_width + dense_channels) if aggregates else own_width
        width += self.label_channels
        self.linear = nn.Linear(width, out_channels).requires_grad_(False)
        self.booster: Booster | None = None

    def add_relations(self, num_relations: int, num_label_paths: int) -> None:
        """Take the labels along paths too. The relations' columns reach the trees as summaries."""
        added = self.label_channels // LABEL_RANGES * num_label_paths
        self.label_channels, self.label_ranges = (
            self.label_channels + added,
            LABEL_RANGES + num_label_paths,
        )
        width, outputs = self.linear.in_features + added, self.linear.out_features
        self.linear = nn.Linear(width, outputs).requires_grad_(False)

    def init_from_data(self, x: Features) -> None:
        """Fit the SVD that reduces wide features."""
        if self.is_reduced:
            components = svd_components(x, _COMPONENTS)
            self.projection[: len(components)] = components

    def get_extra_state(self) -> Tensor:
        """Return the trees in LightGBM's text format, as bytes, for the `state_dict`."""
        return self.text_to_state(self.booster.model_to_string() if self.booster else "")

    @staticmethod
    def text_to_state(text: str) -> Tensor:
        """Return a model in LightGBM's text format as the tensor that `set_extra_state` takes."""
        return torch.from_numpy(np.frombuffer(text.encode(), np.uint8).copy())

    def set_extra_state(self, state: Tensor) -> None:
        from lightgbm import Booster  # It is imported only by a job that has trees.

        text = state.cpu().numpy().tobytes().decode()
        self.booster = Booster(model_str=text) if text else None

    def encode(self, batch: Batch) -> Output:
        """Return the logits. Trees have no hidden state, so the logits are also the embedding."""
        labels = [] if batch.nearby_labels is None else [batch.nearby_labels]
        last_hop = partial(self._logits, batch.label_prior)
        logits = batch.graph.propagate(last_hop, self.first_hop(batch), 0, *labels)
        return Output(logits, logits)

    def first_hop(self, batch: Batch) -> Tensor:
        """Return each node's own inputs, followed by their mean over its neighbours."""
        assert batch.dense_x is not None

        def step(own: Tensor, adjacency: Adjacency) -> Tensor:
            mean = _neighbour_mean(own, adjacency)
            return torch.cat([first_rows(own, len(mean)), mean], 1)

        def own_inputs(dense_x: Tensor, x: Features) -> Tensor:
            return torch.cat([dense_x, linear(x, self.projection)], 1)

        own = batch.graph.map_rows(own_inputs, batch.dense_x, batch.x)
        return batch.graph.propagate(step, own, 1) if self.aggregates else own

    def graph_features(self, first_hop: Tensor, adjacency: Adjacency) -> Tensor:
        """Return all features but the labels, for each node that has a row in `adjacency`."""
        if not self.aggregates:
            return first_hop[: adjacency.pattern.height]
        width = self.dense_channels
        own, mean = first_hop.tensor_split(2, dim=1)
        dense, count = own[:, :width], adjacency.pattern.height
        maximum, negated_minimum = _neighbour_max(
            torch.cat([dense, -dense], 1), adjacency
        ).tensor_split(2, dim=1)
        return torch.cat(
            [
                first_hop[:count],
                _neighbour_mean(mean.contiguous(), adjacency),
                maximum,
                -negated_minimum,
                dense[:count] - mean[:count, :width],
            ],
            1,
        )

    def tree_inputs(self, features: Tensor, linear_logits: Tensor, prior: Tensor | None) -> Tensor:
        """Return the rows that the trees split on: one per node, or per node and output.

        Args:
            features: The `graph_features`, followed by the flattened `Batch.nearby_labels`.
            linear_logits: The linear model's logits.
            prior: As `Batch.label_prior`.
        """
        if self.shares_trees:
            inputs = self._pair_inputs(features, linear_logits, prior)
        else:
            inputs = torch.cat([features, linear_logits], 1)
        rounded = (inputs.detach() * _GRID).round_().div_(_GRID)
        return rounded + (inputs - inputs.detach()) if inputs.requires_grad else rounded

    def _pair_inputs(self, features: Tensor, linear_logits: Tensor, prior: Tensor | None) -> Tensor:
        """Return the evidence for each output at each node, beside the node's own dense inputs."""
        logits = linear_logits[:, :, None]
        blocks = [logits, logits - logits.amax(1, keepdim=True)]
        blocks.append(features[:, None, : self.dense_channels])
        if prior is not None:
            labels = features[:, -self.label_channels :].unflatten(1, (self.label_ranges, -1)).mT
            prior = prior[None, :, None]
            shares, counts = labels[:, :-1] + prior, labels[:, -1:]
            largest = shares.amax(1, keepdim=True)
            ratios = ((shares + _SMOOTHING) / (total + _SMOOTHING) for total in (prior, largest))
            blocks += [shares, *ratios, prior, counts, largest, shares.sum(1, keepdim=True)]
        return torch.cat([b.expand(*linear_logits.shape, -1) for b in blocks], 2).flatten(0, 1)

    def _logits(
        self, prior: Tensor | None, first_hop: Tensor, adjacency: Adjacency, *labels: Tensor
    ) -> Tensor:
        blocks = [self.graph_features(first_hop, adjacency), *(rows.flatten(1) for rows in labels)]
        features, chunks = torch.cat(blocks, 1), list[Tensor]()
        rows_per_node = self.linear.out_features if self.shares_trees else 1
        for chunk in features.split(_CELLS_PER_CHUNK // (rows_per_node * features.size(1)) + 1):
            logits = self.linear(chunk)
            inputs = self.tree_inputs(chunk, logits, prior)
            corrections = self._corrections(inputs, shap_rows=0 if chunks else _MAX_SHAP_ROWS)
            chunks.append(logits + corrections.view_as(logits))
        return torch.cat(chunks)

    def _corrections(self, inputs: Tensor, shap_rows: int) -> Tensor:
        """Return the trees' output for each row of `inputs`.

        Trees have no gradient, but explanations use one to shortlist the inputs that matter. So
        the first `shap_rows` rows get each input's SHAP value, divided by that input, as their
        gradient. This is the rescale rule of DeepLIFT (Shrikumar et al. 2017).
        """
        assert self.booster is not None
        predict = partial(self.booster.predict, raw_score=True, num_threads=1)
        values = inputs.detach().cpu().numpy()
        outputs = torch.from_numpy(np.reshape(predict(values), (len(values), -1))).to(inputs)
        if not (inputs.requires_grad and shap_rows):
            return outputs
        inputs = inputs[:shap_rows, None]
        shap = torch.as_tensor(predict(values[:shap_rows], pred_contrib=True)).to(inputs)
        shap, fixed = shap.view(len(inputs), outputs.size(1), -1)[..., :-1], inputs.detach()
        # This term is exactly 0, and has the wanted gradient.
        term = (shap * fixed / (fixed.square() + _SMOOTHING**2) * (inputs - fixed)).sum(2)
        return outputs + functional.pad(term, (0, 0, 0, len(outputs) - len(term)))


def _neighbour_mean(x: Tensor, adjacency: Adjacency) -> Tensor:
    """Return the weighted mean of `x` over each node's neighbours, without the node itself."""
    pattern = adjacency.pattern
    weights = adjacency.mean.values * (pattern.rows != pattern.columns)
    return (adjacency.weighted(weights) @ x) / pattern.sum(weights).clamp_min(1e-30)[:, None]


def _neighbour_max(x: Tensor, adjacency: Adjacency) -> Tensor:
    """Return the maximum of `x` over each node's neighbours, or 0 for a node that has none."""
    pattern = adjacency.pattern
    if not x.size(1):
        return x[: pattern.height]
    # Every row has one self-loop, so row `i` starts `i` entries earlier without them.
    starts = pattern.indptr[:-1] - torch.arange(pattern.height).to(pattern.indptr)
    neighbours = pattern.columns[pattern.rows != pattern.columns]
    return functional.embedding_bag(neighbours, x, starts.to(neighbours), mode="max")
