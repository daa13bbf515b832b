"""Writes and reads the folder of a trained model: its manifest and its tensor files."""

import json
import math
import sys
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from geomoe._util.errors import InputError
from geomoe.store.disk import MANIFEST, Pieces, TensorFile, damaged, read_checked, write_folder
from geomoe.store.manifest import Run, read_run
from geomoe.store.migrations import Files, migrate_scores, migrate_tensors

# Larger tensors stay memory-mapped. Windows could not replace or remove a run that is mapped.
_MAX_COPIED_BYTES = math.inf if sys.platform == "win32" else 1 << 26


class SavedRun(NamedTuple):
    """A run as it is stored: its manifest, and the tensors of each file by the file's kind."""

    run: Run
    files: Files


def write_run(folder: Path, saved: SavedRun) -> None:
    """Replace the run in a folder whose lock is held."""
    contents = ((kind, _safetensors_pieces(tensors)) for kind, tensors in saved.files.items())
    write_folder(folder, saved.run, contents)


def open_run(folder: Path) -> SavedRun:
    """Read and check a run of any format. It is safe while a training is saving to that folder."""
    run = read_run(folder)
    try:
        files = {kind: _read(folder, kind, checksum) for kind, checksum in run.checksums.items()}
    except InputError:
        if read_run(folder).checksums != run.checksums:  # The run was replaced meanwhile.
            return open_run(folder)
        raise
    migrate_tensors(run.saved_format, files, len(run.members), run.scores is not None)
    if missing := {"weights", "outcome", *([] if run.scores else ["checkpoint"])} - files.keys():
        raise damaged(folder, f"{MANIFEST} lists no {min(missing)}")
    labels = files["outcome"].get("labels")
    if not run.target.fits_labels(None if labels is None else labels.numpy()):
        raise damaged(folder, f"{MANIFEST} has other classes than it was trained with")
    if run.scores:
        migrate_scores(run.saved_format, run.scores, run.classes, files)
    return SavedRun(run, files)


def _safetensors_pieces(tensors: dict[str, Tensor]) -> Pieces:
    """Return the bytes that safetensors' `save` gives, without the two copies that it makes.

    Its `save_file` would hide why a write failed, and make a file that only its owner can read.
    """
    # Saving empty tensors leaves the order and the names of the types to the library.
    empty = {
        key: torch.empty(0, dtype=tensor.dtype, device="cpu") for key, tensor in tensors.items()
    }
    header, pieces, start = json.loads(save(empty)[8:]), [], 0
    for key, entry in header.items():
        tensor = tensors[key].detach().cpu().contiguous()
        entry.update(shape=tensor.shape, data_offsets=[start, start := start + tensor.nbytes])
        pieces.append(tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data)
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *pieces]


def _read(folder: Path, kind: TensorFile, checksum: str) -> dict[str, Tensor]:
    with torch.device("cpu"):  # safetensors would follow the program's default device.
        mapped = read_checked(folder, kind, checksum, load_file)
    return {key: t if t.nbytes > _MAX_COPIED_BYTES else t.clone() for key, t in mapped.items()}
