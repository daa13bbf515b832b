import hashlib
import json
import logging
import uuid

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from sklearn.feature_extraction.text import TfidfVectorizer

from geomoe._util.errors import InputError
from geomoe.features import columns
from geomoe.features.columns import (
    ColumnChoices,
    ColumnEncoding,
    encode_columns,
    list_items,
    plan_columns,
)
from geomoe.io.reading import read_table

SAVED = TypeAdapter(list[ColumnEncoding])
RNG = np.random.default_rng(0)
WORDS = ["graph", "node", "edge", "curve", "tree", "leaf", "root", "path", "cycle", "forest"]
BAGS = [RNG.choice(WORDS, RNG.integers(3, 14)).tolist() for _ in range(200)]
SENTENCES = [" ".join(bag) for bag in BAGS]
NAMES = [a + b + c for a in ("Ma", "Jo", "Eli", "Ka") for b in ("ri", "san", "lo") for c in "aeo"]
ROWS = range(300)


def table(**cells):
    return read_table(pd.DataFrame(cells))


def saved(fitted, **choices):
    return SAVED.validate_json(
        SAVED.dump_json(plan_columns(fitted, (), ColumnChoices(**choices)).encodings)
    )


def kind(cells):
    return next((encoding.kind for encoding in saved(table(c=cells))), None)


def assert_tf_idf(cells, bags):
    [encoding] = saved(table(c=cells[:150]))
    oracle = TfidfVectorizer(analyzer=list, min_df=2, sublinear_tf=True).fit(bags[:150])
    assert sorted(encoding.terms) == oracle.get_feature_names_out().tolist()
    weights = oracle.transform(bags).toarray()[:, [oracle.vocabulary_[t] for t in encoding.terms]]
    logs = np.log1p([len(bag) for bag in bags])
    expected = np.column_stack([weights, (logs - logs[:150].mean()) / logs[:150].std()])
    np.testing.assert_allclose(
        encode_columns(table(c=cells), [encoding]).toarray(), expected, atol=1e-6
    )
    assert encoding.sparse_features == [True] * len(encoding.terms) + [False]


def test_text_gets_what_scikit_learn_gives():
    bags = [["hapax", "hapax"], [], *BAGS, ["unseen", "graph"]]
    assert_tf_idf([", ".join(bag).title() or None for bag in bags], bags)


@pytest.mark.parametrize("write", [list, tuple, np.array, json.dumps, repr, ";".join, " | ".join])
def test_lists_get_what_scikit_learn_gives(write):
    bags = [["once only"], [], *BAGS, ["unseen", "graph"]]
    assert_tf_idf([write(bag) for bag in bags], bags)


@pytest.mark.parametrize(
    "write", [list, str, lambda v: str(np.array(v)), lambda v: ";".join(map(str, v))]
)
def test_lists_of_word_numbers_are_no_vector(write):
    bags = [[WORDS.index(word) for word in bag] for bag in BAGS]
    assert_tf_idf([write(bag) for bag in bags], [list(map(str, bag)) for bag in bags])


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ('["a;b", "C", 7.0, null]', ["a;b", "C", "7"]),
        (repr(["it's", "a, b", 'say "it\'s"']), ["it's", "a, b", 'say "it\'s"']),
        ("['a' 'b']", ["a", "b"]),
        ("{new york,paris}", ["new york", "paris"]),
        ("('a',)", ["a"]),
        ("a; b|c;", ["a", "b", "c"]),
        ("a", ["a"]),
        (7.0, ["7"]),
        ({"b", "a"}, ["a", "b"]),
        ("[]", []),
        (None, None),
        (float("nan"), None),
        ("[[1], [2]]", None),
        ('{"a": 1}', None),
        ("{'a': 1}", None),
    ],
)
def test_the_items_of_a_list(cell, items):
    assert list_items(cell) == items


GUESSES = {
    "names": ("text", NAMES),
    "full names": ("text", [f"{a} {b}son" for a, b in zip(NAMES, NAMES[::-1], strict=True)]),
    "clauses": ("text", [f"{a}; {b}" for a, b in zip(SENTENCES, SENTENCES[::-1], strict=True)]),
    "sentences that repeat": ("text", SENTENCES * 2),
    "tokens": ("text", [" ".join(f"w{WORDS.index(word)}" for word in bag) for bag in BAGS]),
    "pages": ("text", [f"https://example.org/wiki/{'_'.join(bag)}" for bag in BAGS]),
    "towns": ("category", ["New York", "Rio de Janeiro", "Oslo"] * 20),
    "long answers": ("category", SENTENCES[:4] * 20),
    "versions": ("category", ["1.2.3", "1.4.0", "2.0.1"] * 20),
    "pairs": ("category", ["Paris; France", "Oslo; Norway"] * 20),
    "e-mail": (None, [f"{name.lower()}@example.org" for name in NAMES]),
    "links": (None, [f"https://example.org/user/{n}" for n in ROWS]),
    "hashes": (None, [hashlib.sha1(bytes(n)).hexdigest() for n in ROWS]),
    "uuids": (None, [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in ROWS]),
    "random letters": (None, [RNG.integers(97, 123, 8, np.uint8).tobytes().decode() for _ in ROWS]),
    "numbered": (None, [f"Node {n}" for n in ROWS]),
    "handles": (None, [f"user_{n}" for n in ROWS]),
    "codes": (None, [f"{name.upper()}-{n}" for n, name in enumerate(NAMES)]),
    "telephones": (None, [f"+1 {n % 3}55 {n % 7}23 {n:04}" for n in ROWS]),
    "bytes": (None, [sentence.encode() for sentence in SENTENCES]),
    "nested": (None, [[bag] for bag in BAGS]),
}


@pytest.mark.parametrize("name", GUESSES)
def test_the_guess(name):
    assert kind(GUESSES[name][1]) == GUESSES[name][0]


@pytest.mark.parametrize(
    ("cells", "term"),
    [
        (["我喜欢图论", "图论很难", "今天下雨"], "图论"),
        (["グラフ理論", "グラフを描く", "今日は雨"], "グラ"),
        (["हिन्दी भाषा", "हिन्दी किताब", "मौसम अच्छा"], "हिन्दी"),
        (["Anna Jonsson", "Erik Karlsson", "Ivan Petrov"], "#son"),
    ],
)
def test_other_scripts_and_short_strings(cells, term):
    assert term in saved(table(c=cells))[0].terms


def test_text_overrules_the_guess():
    fitted = table(
        town=["New York", "York"] * 3, doc_id=[f"a{n} b{n % 2}" for n in range(6)], n=[1, 2] * 3
    )
    assert [encoding.kind for encoding in saved(fitted)] == ["category", "number"]
    assert [encoding.kind for encoding in saved(fitted, text=["Town", "doc_id", 3])] == ["text"] * 3
    with pytest.raises(InputError, match="no column 'twon'"):
        saved(fitted, text="twon")
    with pytest.raises(InputError, match="also in `ignore=`"):
        saved(fitted, text="town", ignore="town")
    with pytest.raises(InputError, match="the id, the label or the split"):
        plan_columns(fitted, {0}, ColumnChoices(text="town"))


@pytest.mark.parametrize(("limit", "widths"), [(9, [4, 4, 1]), (1, [1])])
def test_vocabularies_shrink_to_the_limit(monkeypatch, caplog, limit, widths):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(columns, "MAX_FEATURES", limit)
    result = saved(table(a=SENTENCES, b=BAGS, n=range(200)))
    assert [encoding.width for encoding in result] == widths
    assert ("make room with `ignore=`" in caplog.text) == (limit == 1)


@pytest.mark.parametrize(
    ("cells", "warning"),
    [(SENTENCES[:5], None), (["ganz andere Worte"], "unknown words"), ([None, None], "blanker")],
)
def test_text_unlike_that_of_training_gets_a_warning(caplog, cells, warning):
    encode_columns(table(c=cells, n=range(len(cells))), saved(table(c=SENTENCES)))
    assert warning in caplog.text if warning else not caplog.messages


def test_which_features_are_sparse():
    fitted = table(
        n=[None, *range(19)],
        rare=[0] * 19 + [1],
        c=["a", "b"] * 10,
        v=RNG.random((20, 2)).tolist(),
        d=[f"{2000 + n}-01-01" for n in range(20)],
    )
    result = [encoding.sparse_features for encoding in saved(fitted)]
    assert result == [[False, False], [True], [True, True], [False, False], [False]]
