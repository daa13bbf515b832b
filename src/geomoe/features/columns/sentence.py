"""Encoding free text with a pretrained model from sentence-transformers."""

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
from geomoe._util.machine import current_placement
from geomoe.features.columns.base import (
    MAX_DEVIATIONS,
    ColumnEncoder,
    FitResult,
    RawColumn,
    texts_or_empty,
)
from geomoe.features.columns.drift import DriftChecker
from geomoe.features.columns.text import bag_of_words, is_free_text
from geomoe.features.scaling import Standardiser
from geomoe.io.arrays import Array, blank, take
from geomoe.io.cells import Column, means_blank
from geomoe.io.table import Table

_PROBE_SENTENCE = "A graph has nodes and edges."
_MIN_PROBE_COSINE = 0.99  # Devices and library versions differ by far less.
_MAX_CACHED_COLUMNS = 16

_embedding_cache: dict[tuple[str, str | None, bytes], NDArray[np.float32]] = {}
# Threads share each loaded model, and neither loading one nor its tokenizer is thread-safe.
_model_lock = threading.RLock()


class SentenceColumn(ColumnEncoder):
    """The standardised embedding, in which a blank is 0, and the logarithm of the word count.

    Attributes:
        model: The model's name on the Hugging Face Hub, or its folder.
        dimensions: The size of an embedding.
        probe: The embedding of a fixed sentence, which reveals a change of the model's weights.
        scale: The scaling of the embeddings.
        length: The scaling of `log(1 + number of words)`.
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
    def fit(cls, column: RawColumn) -> FitResult | None:
        model = column.choices.text_model
        if model is None or not is_free_text(column):
            return None
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        probe = _embed_probe(model, current_placement().device)
        encoding = cls(
            name=column.name,
            blank_share=float(blank(column.array).mean()),
            model=model,
            dimensions=len(probe),
            probe=probe.tolist(),
            scale=Standardiser.fit(_embed(model, texts_or_empty(column.filled))),
            length=Standardiser.fit(_log_lengths(column.array)),
        )
        return FitResult(encoding, f"text, embedded by {model} ({len(probe):,} numbers)")

    def encode(self, cells: Array, table: Table, drift: DriftChecker) -> sparse.coo_array:
        self._check_model()
        filled = ~blank(cells)
        sentences = texts_or_empty(take(cells, filled))
        is_empty = all(map(means_blank, sentences))
        drift.check_blanks(self, 1 if is_empty else 1 - float(filled.mean()))
        if not is_empty:
            drift.check_varies(self, texts_or_empty(cells))
        features = np.zeros((len(cells), self.width))
        if filled.any():
            features[filled, :-1] = self.scale(_embed(self.model, sentences))
        features[:, -1:] = self.length(_log_lengths(cells))
        return sparse.coo_array(features.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS))

    def _check_model(self) -> None:
        """Refuse a model that is not the one that training used, though it has the same name."""
        probe = _embed_probe(self.model, current_placement().device)
        if len(probe) != self.dimensions:
            change = f"gives {len(probe):,} numbers, not {self.dimensions:,}"
        elif probe @ self.probe < _MIN_PROBE_COSINE:
            change = "has other weights"
        else:
            return
        raise InputError(
            f"The text model {self.model!r} is not the one that {self.name!r} was trained with: "
            f"it {change}. Restore that model, or train again."
        )


def _log_lengths(cells: Array) -> Column:
    return np.log1p([bag_of_words(text)[1] for text in texts_or_empty(cells)])[:, None]


@cache
def _load_model(model: str, device: str | None) -> Any:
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


def _run_model(model: str, device: str | None, sentences: list[str]) -> NDArray[np.float32]:
    with _model_lock:
        encoder = _load_model(model, device)
        vectors = encoder.encode(sentences, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float32)


@cache
def _embed_probe(model: str, device: str | None) -> NDArray[np.float32]:
    return _run_model(model, device, [_PROBE_SENTENCE]).ravel()


def _embed(model: str, sentences: list[str]) -> NDArray[np.float32]:
    """Embed a column's sentences. Results are cached, as one fit encodes a column several times."""
    device = current_placement().device
    key = model, device, hashlib.sha256(json.dumps(sentences).encode()).digest()
    with _model_lock:
        if key not in _embedding_cache:
            row_of = {text: row for row, text in enumerate(dict.fromkeys(sentences))}
            log.info("Embedding %s.", counted(len(row_of), "text"))
            distinct = _run_model(model, device, list(row_of))
            _embedding_cache[key] = distinct[[row_of[text] for text in sentences]]
            if len(_embedding_cache) > _MAX_CACHED_COLUMNS:
                del _embedding_cache[next(iter(_embedding_cache))]
        return _embedding_cache[key]
