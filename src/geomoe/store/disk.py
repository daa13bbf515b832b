"""The layout of any saved run, which is a folder of JSON and safetensors. It needs no PyTorch.

`run.json` lists the other files with their checksums, and their names carry a part of those. A
save writes new files first and replaces `run.json` last, so the folder always holds a whole run.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from geomoe._util.errors import InputError
from geomoe._util.files import LOCK_NAME, write_file

FORMAT = 5
MANIFEST = "run.json"
# The subfolder in which a run's replacement trains. The old run stays in use meanwhile.
REPLACEMENT = "unfinished-replacement"
EMBED = "embed"  # The one task whose run holds no network.

# Only `store.migrations` reads a "members" file, but a save must recognise one to remove it.
TensorFile = Literal["weights", "members", "checkpoint", "outcome"]
Checksums = dict[TensorFile, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]
Manifest = TypeVar("Manifest", bound=BaseModel)
Content = TypeVar("Content")
Pieces = Sequence[bytes | memoryview]  # A file's content, which is never joined in memory.

# The pydantic errors that a name from a later version causes. Any other means a damaged value.
_UNKNOWN_NAME_ERRORS = ("extra_forbidden", "literal_error", "union_tag_invalid")
_RUN_FILE = re.compile(
    r"(\.draft-\w{8}-)?(weights|members|checkpoint|outcome)-[0-9a-f]{12}\.safetensors"
    r"|\.draft-\w{8}-run\.json"
)
# What systems and tools leave in a folder that looks empty.
_SYSTEM_FILE = re.compile(
    r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory|\.git(keep|ignore)|\.ipynb_checkpoints"
    rf"|(\.draft-\w{{8}}-)?{re.escape(LOCK_NAME)}"
)


def check_free(folder: Path, can_resume: bool = True) -> None:
    """Raise `InputError` if the folder holds a run or any file of the user's."""
    if (folder / MANIFEST).exists():
        ways = "replace the run (`overwrite=True`)"
        ways = (
            f"{ways}, or carry on an unfinished one (`resume=True`)" if can_resume else f"or {ways}"
        )
        raise InputError(f"{folder} already holds a run. Choose another folder, {ways}.")
    if not all(
        _RUN_FILE.fullmatch(p.name) or _SYSTEM_FILE.fullmatch(p.name) for p in folder.iterdir()
    ):
        raise InputError(
            f"{folder} holds other files. Choose another, or add to it (`overwrite=True`)."
        )


def write_folder(
    folder: Path, manifest: BaseModel, files: Iterable[tuple[TensorFile, Pieces]]
) -> None:
    """Replace the run in a folder whose lock is held, and leave any other file there alone."""
    checksums = {}
    for kind, pieces in files:
        digest = hashlib.sha256()
        for piece in pieces:
            digest.update(piece)
        checksums[kind] = digest.hexdigest()
        write_file(folder / _file_name(kind, checksums[kind]), *pieces, reported_as=folder)
    text = manifest.model_copy(update={"checksums": checksums}).model_dump_json(indent=1)
    write_file(folder / MANIFEST, text.encode() + b"\n", reported_as=folder)
    _remove_run_files(folder, {_file_name(kind, checksum) for kind, checksum in checksums.items()})


def remove_run(folder: Path) -> None:
    """Remove the files of the run in ``folder``, if there is one, and leave any others."""
    if folder.is_dir():
        (folder / MANIFEST).unlink(missing_ok=True)
        _remove_run_files(folder, set())


def _remove_run_files(folder: Path, spared: set[str]) -> None:
    for path in folder.iterdir():
        if _RUN_FILE.fullmatch(path.name) and path.name not in spared:
            with suppress(PermissionError):  # Windows refuses while anyone reads it.
                path.unlink()


def read_fields(folder: Path) -> dict[str, Any]:
    """Return the manifest's JSON, having checked that it names a task and a known format."""
    if not (folder / MANIFEST).is_file():
        reason = f"it has no {MANIFEST}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a saved run: {reason}.")
    try:
        fields: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        is_newer, fields["task"] = fields["format"] > FORMAT, str(fields["task"])
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None
    if is_newer:
        raise too_new(folder, f"format {fields['format']}")
    return fields


def validated(
    folder: Path,
    kind: type[Manifest],
    fields: dict[str, Any],
    migrate: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Manifest:
    """Return the manifest's `fields` as a `kind` after `migrate`, or say what is wrong."""
    try:
        return kind.model_validate(migrate(fields) | {"format": FORMAT})
    except ValidationError as error:
        raise _as_input_error(folder, error.errors()[0]) from None
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{MANIFEST} cannot be read") from None


def read_checked(
    folder: Path, kind: TensorFile, checksum: str, read: Callable[[Path], Content]
) -> Content:
    """Return `read(path)` for one of a run's tensor files, having verified its checksum."""
    path = folder / _file_name(kind, checksum)
    try:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != checksum:
                raise damaged(folder, f"{path.name} has changed since it was saved")
        return read(path)
    except FileNotFoundError:
        raise damaged(folder, f"{path.name} is missing") from None


def damaged(folder: Path, cause: str) -> InputError:
    """Return the error for a run whose files are broken."""
    return InputError(f"The run in {folder} is damaged: {cause}.")


def too_new(folder: Path, what: str) -> InputError:
    """Return the error for a run that a later version saved."""
    return InputError(
        f"The run in {folder} has {what}, which this version does not know. Upgrade geomoe."
    )


def _as_input_error(folder: Path, fault: Any) -> InputError:
    """Return the message for one of pydantic's validation errors."""
    place = ".".join(map(str, fault["loc"]))
    if "best_epoch" in fault["msg"]:  # That check is on a whole record, so it has no field's name.
        place = f"{place}.best_epoch".lstrip(".")
    is_name = fault["type"] == "value_error" and "settings" in fault["loc"]
    if fault["type"] in _UNKNOWN_NAME_ERRORS or is_name:
        value = f"={fault['input']!r}" if isinstance(fault["input"], str | int | float) else ""
        return too_new(
            folder, place + value if fault["loc"][-1] != "settings" else "a setting's value"
        )
    return damaged(folder, f"{MANIFEST} has a bad {place}")


def _file_name(kind: str, checksum: str) -> str:
    return f"{kind}-{checksum[:12]}.safetensors"
