"""Encodes `Batch.dense_x`: a node's few numeric features, its structure and its position."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from geomoe._util.array_store import compute_rows
from geomoe._util.chunks import node_spans
from geomoe.config.settings import Settings
from geomoe.data.positions import POSITION_WIDTH
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import Preprocessor
from geomoe.features.scaling import MAX_RAMPS, MAX_RANKED_ROWS, Bins, NormalScores

# It returns the raw values that come from the user's features, and those that come from the edges.
RawReader = Callable[[slice], tuple[NDArray[np.float32], NDArray[np.float32]]]

# The source of a model input is the number of the feature that it is made from, or one of these.
WORD_COUNT, OBSERVED_LABELS, STRUCTURE = -3, -2, -1

_MAX_DENSE_FEATURES = 64
_MAX_MATRIX_CELLS = 1 << 23  # A larger matrix may be memory-mapped, and must stay so.
_MAX_BINNED_CELLS = 1 << 25
_STRUCTURE_BINS = 8


class DenseEncoder(BaseModel):
    """Maps numeric features to normal scores of their ranks, and optionally to bins as well.

    The raw values are, in order: the chosen table features, the matrix, the number of words, and
    the structural features. The result has their normal scores, then the bins, then the positions.

    Attributes:
        table_features: The table's features that are encoded here. The others go to `Batch.x`.
        takes_matrix: Whether the matrix is encoded here, instead of going to `Batch.x`.
        matrix_is_words: Whether the matrix is a bag of words, whose words are counted here.
        has_structure: Whether degree, curvature and centrality features are included.
        has_positions: Whether spectral positions are included.
        scores: The map from each raw value to its normal score.
        binned: The positions of the raw values that are also binned.
        bins: The piecewise-linear bins of those values.
    """

    table_features: list[int]
    takes_matrix: bool
    matrix_is_words: bool
    has_structure: bool
    has_positions: bool
    scores: NormalScores = NormalScores(knots=[], scores=[])
    binned: list[int] = []
    bins: Bins = Bins(cuts=[])

    @classmethod
    def fit(cls, prepared: PreparedGraph, settings: Settings) -> Self:
        """Choose the features that are few enough to be dense, and fit their scaling."""
        is_sparse, matrix = prepared.preprocessor.is_sparse_feature, prepared.features.matrix
        is_summary = prepared.preprocessor.is_summary_feature
        is_taken = ~is_sparse & ((~is_sparse & ~is_summary).sum() <= _MAX_DENSE_FEATURES)
        is_taken |= is_summary | ((~is_summary).sum() <= _MAX_DENSE_FEATURES)
        encoder = cls(
            table_features=np.flatnonzero(is_taken).tolist(),
            takes_matrix=matrix is not None
            and matrix.width <= _MAX_DENSE_FEATURES
            and matrix.tensor.numel() <= _MAX_MATRIX_CELLS,
            matrix_is_words=prepared.features.matrix_is_bag_of_words,
            has_structure=(settings.structural_features or not prepared.preprocessor.has_features)
            and prepared.dataset.collection is None,
            has_positions=settings.takes_positions,
        )
        sample = slice(None, None, prepared.graph.num_nodes // MAX_RANKED_ROWS + 1)
        from_user, from_structure = encoder._raw_values(prepared, settings)(sample)
        raw = np.hstack([from_user, from_structure])
        encoder.scores = NormalScores.fit(raw)
        if settings.feature_bins and not settings.is_trees:
            max_ramps = min(MAX_RAMPS, _MAX_BINNED_CELLS // prepared.graph.num_nodes)
            encoder._fit_bins(raw, from_user.shape[1], settings.feature_bins, max_ramps)
        return encoder

    def _fit_bins(
        self, raw: NDArray[np.float32], user_width: int, max_bins: int, max_ramps: int
    ) -> None:
        """Bin each raw value that takes more than two values, as finely as `max_ramps` allows."""
        varied = [index for index, knots in enumerate(self.scores.knots) if len(knots) > 2]
        num_bins = min(max_bins, max_ramps // max(len(varied), 1))
        self.binned, cuts = varied if num_bins > 1 else [], []
        for index in self.binned:
            count = num_bins if index < user_width else min(num_bins, _STRUCTURE_BINS)
            cuts.append(Bins.fit(raw[:, [index]], count).cuts[0])
        self.bins = Bins(cuts=cuts)

    def transform(self, prepared: PreparedGraph, settings: Settings) -> NDArray[np.float32]:
        """Return the encoded values, with shape `(nodes, width)`."""
        read_raw, positions = self._raw_values(prepared, settings), prepared.positions

        def encode(rows: slice) -> list[NDArray[np.float32]]:
            raw = np.hstack(read_raw(rows))
            blocks = [self.scores(raw)]
            if self.binned:
                blocks.append(self.bins(raw[:, self.binned]) - self.bins.centres)
            if self.has_positions:
                assert positions is not None
                blocks.append(positions[rows])
            return [np.hstack(blocks, dtype=np.float32)]

        def inputs() -> Iterator[object]:
            yield from (self.model_dump_json(), prepared.preprocessor.model_dump_json())
            yield from prepared.features.arrays_to_hash()
            yield from self._structure(prepared, settings)
            yield positions if self.has_positions else None

        spans = node_spans(prepared.graph.indptr)
        return compute_rows(encode, spans, prepared.store_key("encoded-columns", inputs))[0]

    @property
    def position_width(self) -> int:
        return POSITION_WIDTH * self.has_positions

    @property
    def width(self) -> int:
        return len(self.scores.knots) + self.bins.width + self.position_width

    def sources(self, preprocessor: Preprocessor) -> NDArray[np.int64]:
        """Return the source of each column of the result, for explanations."""
        start, matrix_width = preprocessor.table_width, preprocessor.matrix_width
        from_user = [*self.table_features, *range(start, start + matrix_width * self.takes_matrix)]
        from_user += [WORD_COUNT] * self._counts_words(preprocessor)
        raw = np.array(
            from_user + [STRUCTURE] * (len(self.scores.knots) - len(from_user)), np.int64
        )
        positions = np.full(self.position_width, STRUCTURE)
        return np.concatenate([raw, raw[self.binned].repeat(self.bins.widths), positions])

    def _counts_words(self, preprocessor: Preprocessor) -> bool:
        return self.matrix_is_words or preprocessor.table_is_bag_of_words

    def _structure(self, prepared: PreparedGraph, settings: Settings) -> list[NDArray[np.float64]]:
        if not self.has_structure:
            return []
        return [prepared.structural_features(settings), prepared.centralities(settings)]

    def _raw_values(self, prepared: PreparedGraph, settings: Settings) -> RawReader:
        """Return a function that reads the raw values of a slice of the nodes."""
        structure = self._structure(prepared, settings)

        def read(rows: slice) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
            features = prepared.features.row_range(rows)
            empty: NDArray[Any] = np.empty((features.num_nodes, 0))
            from_user, from_edges = [empty], [empty]
            if self.table_features:
                from_user.append(features.dense_columns(self.table_features))
            if self.takes_matrix and features.matrix:
                from_user.append(features.matrix.tensor.to_dense().numpy())
            if self._counts_words(prepared.preprocessor):
                from_user.append(features.word_counts(self.matrix_is_words)[:, None])
            if structure:
                # Without rounding, the order of summation would give equivalent nodes other ranks.
                from_edges += [structure[0][rows].round(6), structure[1][rows]]
            return np.hstack(from_user, dtype=np.float32), np.hstack(from_edges, dtype=np.float32)

        return read
