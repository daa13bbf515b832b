"""Commands under `torchrun`. Outside it, nothing here loads PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager

from geomoe._util.errors import InputError
from geomoe._util.ranks import is_main_process, ranks_started


@contextmanager
def shared_among_ranks() -> Iterator[bool]:
    """Share the work among `torchrun`'s ranks, if any. Yield whether this is rank 0."""
    if ranks_started() == 1:
        yield True
        return
    from geomoe.distributed import all_ranks

    with all_ranks():
        yield is_main_process()


def refuse_several_ranks(command: str) -> None:
    """Raise `InputError` if `torchrun` has started several processes for this command."""
    if ranks_started() > 1:
        raise InputError(f"{command} runs in one process. Only train and curvature use torchrun.")
