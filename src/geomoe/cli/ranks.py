"""Refuses `torchrun` for a command that runs in one process."""

from geomoe._util.errors import InputError
from geomoe._util.ranks import ranks_started


def refuse_several_ranks(command: str) -> None:
    """Raise `InputError` if `torchrun` has started several processes for this command."""
    if ranks_started() > 1:
        raise InputError(f"{command} runs in one process. Only train and curvature use torchrun.")
