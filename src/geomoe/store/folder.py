"""The files of a trained model, as tensors."""

import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from geomoe._util.errors import InputError
from geomoe.store.disk import MANIFEST, Pieces, TensorFile, damaged, read_checked, write_folder
from geomoe.store.manifest import Run, read_run
from geomoe.store.outcome import Outcome
from geomoe.tasks import TASKS

Tensors = dict[str, Tensor]

# In bytes. Windows could not replace or remove a run that stayed mapped.
_MOST_COPIED = math.inf if sys.platform == "win32" else 1 << 26


def write_run(folder: Path, run: Run, files: Mapping[TensorFile, Tensors]) -> None:
    write_folder(folder, run, ((kind, _content(tensors)) for kind, tensors in files.items()))


def open_run(folder: Path) -> tuple[Run, dict[TensorFile, Tensors]]:
    """The manifest and every file of tensors, checked. Training may be saving meanwhile."""
    run = read_run(folder)
    try:
        files = {kind: _read(folder, kind, checksum) for kind, checksum in run.checksums.items()}
    except InputError:
        if read_run(folder).checksums != run.checksums:
            return open_run(folder)
        raise
    if missing := {"weights", "outcome" if run.scores else "checkpoint"} - files.keys():
        raise damaged(folder, f"{MANIFEST} lists no {min(missing)}")
    kept = Outcome.results_in(files.get("outcome", {}))
    if not TASKS[run.task].fits_outcome(run.classes, kept):
        raise damaged(folder, f"{MANIFEST} has other classes than it was trained with")
    return run, files


def _content(tensors: Tensors) -> Pieces:
    """What safetensors' ``save`` gives, without its two copies.

    Its ``save_file`` would hide why a write failed, and make a file that only its owner can read.
    """
    # Empty stand-ins leave the order and the names of the types to the library.
    empty = {key: torch.empty(0, dtype=own.dtype, device="cpu") for key, own in tensors.items()}
    header, pieces, start = json.loads(save(empty)[8:]), [], 0
    for key, entry in header.items():
        own = tensors[key].detach().cpu().contiguous()
        entry.update(shape=own.shape, data_offsets=[start, start := start + own.nbytes])
        pieces.append(own.as_strided([own.numel()], [1]).view(torch.uint8).numpy().data)
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *pieces]


def _read(folder: Path, kind: TensorFile, checksum: str) -> Tensors:
    """A large graph's arrays stay on disk until they are used."""
    with torch.device("cpu"):  # safetensors would follow the program's default device.
        mapped = read_checked(folder, kind, checksum, load_file)
    return {key: own if own.nbytes > _MOST_COPIED else own.clone() for key, own in mapped.items()}
