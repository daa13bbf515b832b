"""Free text, by a pretrained sentence model."""

import hashlib
import json
import threading
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, needs_extra
from geomoe._util.placement import current_placement
from geomoe.features.columns.base import (
    MOST_DEVIATIONS,
    ColumnKind,
    Doubts,
    RawColumn,
    Use,
    means_blank,
    texts,
)
from geomoe.features.columns.prose import bag_of_words, is_text
from geomoe.features.scaling import Standardiser
from geomoe.io.cells import Column, blank
from geomoe.io.table import Table

_PROBE = "A graph has nodes and edges."
_ALIKE = 0.99  # A cosine. Devices and library versions differ by far less.
_MOST_COLUMNS_KEPT = 16

_embedded: dict[tuple[str, str | None, bytes], NDArray[np.float32]] = {}
# Threads share each loaded model, and neither loading one nor its tokenizer is thread-safe.
_using_models = threading.RLock()


class SentenceColumn(ColumnKind):
    """The standardised embedding, in which a blank is 0, and the logarithm of the word count.

    Attributes:
        model: Its name on the Hugging Face Hub, or its folder.
        probe: Its embedding of a fixed sentence, by which other weights are noticed.
    """

    kind: Literal["sentence"] = "sentence"
    model: str
    dimensions: int
    probe: list[float]
    scale: Standardiser
    length: Standardiser

    @property
    def width(self) -> int:
        return self.dimensions + 1

    @classmethod
    def fit(cls, column: RawColumn) -> Use | None:
        model = column.choices.text_model
        if model is None or not (column.is_said_to_be_text or is_text(column)):
            return None
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        probe = _probe(model, current_placement().device)
        encoding = cls(
            name=column.name,
            blank_share=float(blank(column.cells).mean()),
            model=model,
            dimensions=len(probe),
            probe=probe.tolist(),
            scale=Standardiser.fit(_embed(model, texts(column.filled))),
            length=Standardiser.fit(_log_lengths(column.cells)),
        )
        return Use(encoding, f"text, embedded by {model} ({len(probe):,} numbers)")

    def encode(self, cells: Column, table: Table, doubts: Doubts) -> sparse.coo_array:
        self._check_model()
        filled = ~blank(cells)
        is_empty = all(map(means_blank, cells[filled]))
        doubts.check_blanks(self, 1 if is_empty else 1 - float(filled.mean()))
        if not is_empty:
            doubts.check_varies(self, texts(cells))
        features = np.zeros((len(cells), self.width))
        if filled.any():
            features[filled, :-1] = self.scale(_embed(self.model, texts(cells[filled])))
        features[:, -1:] = self.length(_log_lengths(cells))
        return sparse.coo_array(features.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS))

    def _check_model(self) -> None:
        probe = _probe(self.model, current_placement().device)
        if len(probe) != self.dimensions:
            change = f"gives {len(probe):,} numbers, not {self.dimensions:,}"
        elif probe @ self.probe < _ALIKE:
            change = "has other weights"
        else:
            return
        raise InputError(
            f"The text model {self.model!r} is not the one that {self.name!r} was trained with: "
            f"it {change}. Restore that model, or train again."
        )


def _log_lengths(cells: Column) -> Column:
    return np.log1p([bag_of_words(text)[1] for text in texts(cells)])[:, None]


@cache
def _load(model: str, device: str | None) -> Any:
    with needs_extra("text", "sentence_transformers"):
        from sentence_transformers import SentenceTransformer
    try:
        with current_placement().private_random_state():
            return SentenceTransformer(
                model,
                device=device,
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True},
            )
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text model {model!r} cannot be loaded. `text_model=` takes a sentence model's "
            f"name on the Hugging Face Hub, or its folder. {str(error).partition(chr(10))[0]}"
        ) from error


def _encoded(model: str, device: str | None, sentences: list[str]) -> NDArray[np.float32]:
    with _using_models:
        encoder = _load(model, device)
        found = encoder.encode(sentences, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(found, np.float32)


@cache
def _probe(model: str, device: str | None) -> NDArray[np.float32]:
    return _encoded(model, device, [_PROBE]).ravel()


def _embed(model: str, sentences: list[str]) -> NDArray[np.float32]:
    """Remembers its last answers, as one fit encodes a column several times."""
    device = current_placement().device
    key = model, device, hashlib.sha256(json.dumps(sentences).encode()).digest()
    with _using_models:
        if key not in _embedded:
            row_of = {text: row for row, text in enumerate(dict.fromkeys(sentences))}
            log.info("Embedding %s.", counted(len(row_of), "text"))
            distinct = _encoded(model, device, list(row_of))
            _embedded[key] = distinct[[row_of[text] for text in sentences]]
            if len(_embedded) > _MOST_COLUMNS_KEPT:
                del _embedded[next(iter(_embedded))]
        return _embedded[key]
