"""The numbers that a layerwise mixture takes beside its wide features."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from geomoe.config.settings import Settings
from geomoe.data.graph_data import GraphData, are_sparse, table_is_words
from geomoe.features.columns import ColumnEncoding
from geomoe.features.positions import POSITION_WIDTH
from geomoe.features.scaling import MOST_RAMPS, Bins, NormalScores
from geomoe.features.structure import structural_features

WORD_COUNT, KNOWN_LABELS, STRUCTURE = -3, -2, -1  # The origins of inputs that are no features.

_MOST_NUMBERS = 64
_MOST_MATRIX_CELLS = 1 << 23  # A larger matrix may be memory-mapped, and must stay so.
_MOST_RAMP_CELLS = 1 << 25
_STRUCTURE_BINS = 8


class ContextEncoding(BaseModel):
    """A narrow table's or matrix's numbers, and the structure, each by its rank.

    Attributes:
        table_features: The table's features that are taken here. The others stay wide features.
        takes_matrix: Whether the matrix is taken here too.
        matrix_is_words: Whether it is wide and mostly zero. A node's words are counted here.
        bins: Of the numbers in ``binned``, as ramps beside their ranks.
    """

    table_features: list[int]
    takes_matrix: bool
    matrix_is_words: bool
    has_structure: bool
    has_positions: bool
    scores: NormalScores = NormalScores(knots=[], scores=[])
    binned: list[int] = []
    bins: Bins = Bins(cuts=[])

    @property
    def width(self) -> int:
        return len(self.scores.knots) + self.bins.width + POSITION_WIDTH * self.has_positions

    def origins(self, columns: list[ColumnEncoding], x_width: int) -> NDArray[np.int64]:
        """What each of :meth:`numbers` is made from. :meth:`Encoding.origins` has the terms."""
        of_table = sum(column.width for column in columns)
        own = [*self.table_features, *range(of_table, of_table + x_width * self.takes_matrix)]
        own += [WORD_COUNT] * (self.matrix_is_words or table_is_words(columns))
        raw = np.array(own + [STRUCTURE] * (len(self.scores.knots) - len(own)), np.int64)
        positions = np.full(POSITION_WIDTH * self.has_positions, STRUCTURE)
        return np.concatenate([raw, raw[self.binned].repeat(self.bins.widths), positions])

    @classmethod
    def fit(
        cls,
        data: GraphData,
        columns: list[ColumnEncoding],
        profile: NDArray[Any],
        settings: Settings,
    ) -> Self:
        is_sparse = are_sparse(columns)
        is_taken = ~is_sparse if (~is_sparse).sum() <= _MOST_NUMBERS else np.zeros_like(is_sparse)
        if len(is_sparse) <= _MOST_NUMBERS:
            is_taken[:] = True
        x = data.x
        takes_matrix = (
            x is not None and x.size(1) <= _MOST_NUMBERS and x.numel() <= _MOST_MATRIX_CELLS
        )
        encoding = cls(
            table_features=np.flatnonzero(is_taken).tolist(),
            takes_matrix=takes_matrix,
            matrix_is_words=data.matrix_is_words,
            has_structure=settings.structural_features or not (columns or x is not None),
            has_positions=settings.graph_positions,
        )
        own, structure = encoding._raw(data, columns, profile, settings)
        raw = np.hstack([own, structure])
        encoding.scores = NormalScores.fit(raw)
        if settings.feature_bins:
            encoding.binned = [n for n, knots in enumerate(encoding.scores.knots) if len(knots) > 2]
            affordable = min(MOST_RAMPS, _MOST_RAMP_CELLS // len(raw))
            count = min(settings.feature_bins, affordable // max(len(encoding.binned), 1))
            encoding.binned = encoding.binned if count > 1 else []
            counts = [
                count if n < own.shape[1] else min(count, _STRUCTURE_BINS) for n in encoding.binned
            ]
            cuts = [
                Bins.fit(raw[:, [n]], c).cuts[0]
                for n, c in zip(encoding.binned, counts, strict=True)
            ]
            encoding.bins = Bins(cuts=cuts)
        return encoding

    def numbers(
        self,
        data: GraphData,
        columns: list[ColumnEncoding],
        profile: NDArray[Any],
        settings: Settings,
        positions: NDArray[Any] | None,
    ) -> NDArray[np.float32]:
        """The positions come last."""
        raw = np.hstack(self._raw(data, columns, profile, settings))
        blocks = [self.scores(raw)]
        if self.binned:
            blocks.append(self.bins(raw[:, self.binned]) - self.bins.centres)
        if self.has_positions:
            assert positions is not None
            blocks.append(positions)
        return np.hstack(blocks, dtype=np.float32)

    def _raw(
        self,
        data: GraphData,
        columns: list[ColumnEncoding],
        profile: NDArray[Any],
        settings: Settings,
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The user's numbers, and those of the structure."""
        nothing: NDArray[Any] = np.empty((data.graph.num_nodes, 0))
        own, structure = [nothing], [nothing]
        if self.table_features:
            own.append(data.encoded(columns).tocsc()[:, self.table_features].toarray())
        if self.takes_matrix and data.x is not None:
            own.append(data.x.to_dense().numpy())
        if self.matrix_is_words or table_is_words(columns):
            own.append(data.word_counts(columns, self.matrix_is_words)[:, None])
        if self.has_structure:
            # Rounded, or the order of the sums would tell apart nodes that are alike.
            structure.append(structural_features(data.graph, profile).round(6))
            structure.append(data.centralities(settings.edge_weights))
        return np.hstack(own, dtype=np.float32), np.hstack(structure, dtype=np.float32)
