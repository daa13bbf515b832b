"""The user's functions that follow training, and the one that writes TensorBoard's events."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from geomoe._util.errors import InputError, needs_extra
from geomoe._util.files import PathLike, reporting_write_errors

_FLUSH_SECONDS = 5


class EpochResult(NamedTuple):
    """What a callback receives after each epoch of each candidate.

    Between two validations, `val_loss` and `val_score` repeat the last result, as in `history_`.

    Args:
        candidate: The name of the candidate's preset or, if it has none, of its model.
        epoch: The number of the epoch, from 1. For the trees, it is a round of boosting.
        train_loss: The task's loss on the training samples.
        val_loss: The task's loss on the validation samples.
        val_score: The task's main metric on the validation samples.

    Example:
        >>> import networkx as nx
        >>> from geomoe import NodeClassifier
        >>> def stop_early(result: EpochResult) -> bool:
        ...     return result.epoch == 3
        >>> graph = nx.karate_club_graph()
        >>> len(NodeClassifier("gcn").fit(graph, label="club", callbacks=[stop_early]).history_)
        3
    """

    candidate: str
    epoch: int
    train_loss: float
    val_loss: float
    val_score: float


Callback = Callable[[EpochResult], object]
"""A function that is called after each epoch. It returns `True` to stop that candidate."""


@contextmanager
def open_callbacks(
    callbacks: Sequence[Callback], log_dir: PathLike | None
) -> Iterator[list[Callback]]:
    """Check the user's callbacks, and yield them with one that logs to `log_dir`, if it is set."""
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise InputError("``callbacks=`` must be a list of functions.")
    with ExitStack() as writers:
        loggers = [] if log_dir is None else [_tensorboard_logger(Path(log_dir), writers)]
        yield [*loggers, *callbacks]


def _tensorboard_logger(folder: Path, cleanup: ExitStack) -> Callback:
    """Return a callback that logs each candidate to a subfolder, which TensorBoard calls a run."""
    with needs_extra("tensorboard", "tensorboard"):
        from torch.utils.tensorboard import SummaryWriter
    writers: dict[str, Any] = {}

    def write(result: EpochResult) -> None:
        if (name := result.candidate) not in writers:
            with reporting_write_errors(folder):
                # Purging hides what an earlier training logged from this epoch on.
                writers[name] = cleanup.enter_context(
                    SummaryWriter(folder / name, purge_step=result.epoch, flush_secs=_FLUSH_SECONDS)
                )
        for tag in ("train_loss", "val_loss", "val_score"):
            writers[name].add_scalar(tag, getattr(result, tag), result.epoch)

    return write
