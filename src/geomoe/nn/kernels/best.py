"""The few largest numbers in each row, among the columns that a row may take."""

import torch
from torch import Tensor

from geomoe._jit import Array, kernel, lowest_bit, subroutine
from geomoe.nn.kernels.dispatch import empty, is_fusable, launch
from geomoe.nn.kernels.lanes import LANES, bits_above, load
from geomoe.nn.kernels.team import BLOCK, blocks


def best_of_other_groups(scores: Tensor, of_rows: Tensor, of_columns: Tensor, count: int) -> Tensor:
    """Their columns, best first, and -1 where there are too few. It may write to ``scores``."""
    if not is_fusable(scores):
        best, columns = scores.masked_fill_(of_rows[:, None] == of_columns, -torch.inf).topk(count)
        return torch.where(best > -torch.inf, columns, -1)
    columns = torch.full((len(scores), count), -1, device="cpu")
    if count:
        best = empty(*columns.shape).fill_(-torch.inf)
        launch(_best, scores, of_rows.float(), of_columns.float()[None], best, columns)
    return columns


@kernel
def _best(
    team: Array, scores: Array, of_rows: Array, of_columns: Array, best: Array, columns: Array
) -> None:
    width = scores.shape[1]
    for start, stop in blocks(team, len(scores), BLOCK):
        for row in range(start, stop):
            for first in range(0, width, LANES):
                gaps = -of_rows[row] + load(of_columns, 0, first)
                bits = bits_above(load(scores, row, first), best[row, -1])
                bits &= bits_above(gaps * gaps, 0) & ((1 << min(LANES, width - first)) - 1)
                while bits:
                    column = first + lowest_bit(bits)
                    bits &= bits - 1
                    _insert(scores[row, column], column, best[row], columns[row])


@subroutine
def _insert(score: float, column: int, best: Array, columns: Array) -> None:
    place = len(best) - 1
    if score > best[place]:
        while place and best[place - 1] < score:
            best[place], columns[place] = best[place - 1], columns[place - 1]
            place -= 1
        best[place], columns[place] = score, column
