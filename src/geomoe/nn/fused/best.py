"""The few largest numbers in each row, among the columns that a row may take."""

import numpy as np
import torch
from torch import Tensor

from geomoe._util.compiled import Array, kernel
from geomoe.nn.fused.dispatch import empty, is_fusable, launch
from geomoe.nn.fused.team import BLOCK, blocks


def best_of_other_groups(scores: Tensor, of_rows: Tensor, of_columns: Tensor, count: int) -> Tensor:
    """Their columns, best first, and -1 where there are too few. It may write to ``scores``."""
    if not is_fusable(scores):
        best, columns = scores.masked_fill_(of_rows[:, None] == of_columns, -torch.inf).topk(count)
        return torch.where(best > -torch.inf, columns, -1)
    columns = torch.full((len(scores), count), -1, device="cpu")
    if count:
        launch(_best, scores, of_rows, of_columns, empty(*columns.shape).fill_(-torch.inf), columns)
    return columns


@kernel
def _best(
    team: Array, scores: Array, of_rows: Array, of_columns: Array, best: Array, columns: Array
) -> None:
    for start, stop in blocks(team, len(scores), BLOCK):
        for row in range(start, stop):
            own, group, least = scores[row], of_rows[row], best[row, -1]
            for column in range(np.uint64(len(own))):
                if (own[column] > least) & (of_columns[column] != group):
                    place = best.shape[1] - 1
                    while place and best[row, place - 1] < own[column]:
                        best[row, place] = best[row, place - 1]
                        columns[row, place] = columns[row, place - 1]
                        place -= 1
                    best[row, place], columns[row, place] = own[column], column
                    least = best[row, -1]
