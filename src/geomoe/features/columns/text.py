"""Encoding free text as a bag of words, and telling free text from categories and codes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from geomoe._util.errors import counted
from geomoe.features.columns.bag import Bag, BagColumn
from geomoe.features.columns.base import FitResult, RawColumn, skip_column, texts_or_empty
from geomoe.io.arrays import Array

# Thai, Lao, Burmese, Khmer, kana and Han are written without spaces.
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# These are accents and the vowel signs of Hebrew, Arabic and Indic scripts, which \w leaves out.
_COMBINING_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_WORD = re.compile(rf"(?:[^\W_{_UNSPACED_SCRIPTS}]+|[{_COMBINING_MARKS}]+)+")
_UNSPACED_RUN = re.compile(f"[{_UNSPACED_SCRIPTS}]+")
_EMAIL_OR_HOST = re.compile(r"(?<!\S)(\S+@\S+|(\w+://|www\.)[^/\s]*)")
_VOWEL_OR_NON_ASCII = re.compile("[aeiouy]|[^\0-\x7f]", re.IGNORECASE)
_MIN_SENTENCE_WORDS = 6
_MIN_DISTINCT_SENTENCES = 50
_UBIQUITOUS_SHARE = 0.9
_MIN_VOWEL_SHARE = 0.28  # Random letters have 0.23, and English 0.4.


class TextColumn(BagColumn):
    """TF-IDF of a cell's words.

    Attributes:
        with_pieces: Whether the words' trigrams are terms too, as suits short text such as names.
    """

    kind: Literal["text"] = "text"
    with_pieces: bool

    @classmethod
    def fit(cls, column: RawColumn) -> FitResult | None:
        if not is_free_text(column):
            return None
        with_pieces = _is_short(list(map(str, column.sample)))
        bags = _bags(column.array, with_pieces)
        encoding = cls.from_bags(
            column.name, column.array, bags, column.max_width, with_pieces=with_pieces
        )
        if not encoding.terms:
            return skip_column("text in which no word is in two rows")
        terms = counted(len(encoding.terms), "word") + " and parts of words" * with_pieces
        return FitResult(encoding, f"text ({terms})")

    def bags(self, cells: Array) -> list[Bag]:
        return _bags(cells, self.with_pieces)


def _bags(cells: Array, with_pieces: bool) -> list[Bag]:
    return [bag_of_words(text, with_pieces) for text in texts_or_empty(cells)]


def bag_of_words(text: str, with_pieces: bool = False) -> Bag:
    """Split text into words or, in scripts without spaces, into characters and their pairs.

    `with_pieces` adds each word's trigrams, through which different names can resemble each other.
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    words, runs = _WORD.findall(text), _UNSPACED_RUN.findall(text)
    characters = list("".join(runs))
    terms = words + characters + [run[i : i + 2] for run in runs for i in range(len(run) - 1)]
    if with_pieces:
        padded = [f"<{word}>" for word in words if word.isalpha()]
        terms += ["#" + word[i : i + 3] for word in padded for i in range(len(word) - 2)]
    return terms, len(words) + len(characters)


def is_free_text(column: RawColumn) -> bool:
    """Return whether a column is declared text, or is text other than categories and codes."""
    if column.is_declared_text:
        return True
    if not all(isinstance(cell, str) for cell in column.sample):
        return False
    counts = column.counts
    mostly_repeats = sum(count == 1 for count in counts.values()) <= counts.total() / 2
    if mostly_repeats and (len(counts) < _MIN_DISTINCT_SENTENCES or _is_short(column.sample)):
        return False
    texts = [_EMAIL_OR_HOST.sub("", text).strip() for text in dict.fromkeys(column.sample)]
    return _has_words(texts) or _has_recurring_tokens(texts)


def _is_short(texts: Sequence[str]) -> bool:
    """Return whether the texts average too few words to be sentences."""
    return sum(bag_of_words(text)[1] for text in texts) < _MIN_SENTENCE_WORDS * len(texts)


def _has_words(texts: Sequence[str]) -> bool:
    """Return whether most cells are mostly pronounceable words, ignoring ubiquitous tokens."""
    rows = _drop_ubiquitous([_WORD.findall(text) + _UNSPACED_RUN.findall(text) for text in texts])
    letters_of_worded_rows = []
    for text, tokens in zip(texts, rows, strict=True):
        letters = "".join(filter(_is_word, tokens))
        if 2 * len(letters) > sum(map(len, tokens)) and (" " in text or not text.isupper()):
            letters_of_worded_rows.append(letters)
    letters = "".join(letters_of_worded_rows)
    has_vowels = len(_VOWEL_OR_NON_ASCII.findall(letters)) > _MIN_VOWEL_SHARE * len(letters)
    return has_vowels and 2 * len(letters_of_worded_rows) > len(texts)


def _is_word(token: str) -> bool:
    return not token.isascii() or (len(token) > 2 and token.isalpha())


def _has_recurring_tokens(texts: Sequence[str]) -> bool:
    """Return whether cells are several tokens that recur, as in `w12 w7 w340`."""
    rows = _drop_ubiquitous([text.replace(",", " ").split() for text in texts])
    counts = Counter(token for row in rows for token in row)
    # A few groups of digits or capitals are a telephone number or a postcode.
    min_tokens = 2 if all(token.islower() for token in counts) else _MIN_SENTENCE_WORDS
    num_recurring = sum(count for count in counts.values() if count > 1)
    return counts.total() >= min_tokens * len(rows) and 2 * num_recurring > counts.total()


def _drop_ubiquitous(rows: list[list[str]]) -> list[list[str]]:
    """Remove the tokens that nearly every row has, such as the prefix of a code."""
    rows_with_token = Counter(token for row in rows for token in set(row))
    max_rows = _UBIQUITOUS_SHARE * len(rows)
    return [[token for token in row if rows_with_token[token] <= max_rows] for row in rows]
