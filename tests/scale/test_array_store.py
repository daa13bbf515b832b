"""The store's entries: reuse, resuming, damage and a full disk."""

import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from geomoe._util import chunks
from geomoe._util.array_store import Key, compute_rows, stored
from geomoe._util.errors import OutputError

VALUES = np.random.default_rng(0).random((30, 3))
SPANS = [slice(0, 10), slice(10, 11), slice(11, 30)]


@pytest.fixture(autouse=True)
def store(tmp_path):
    with chunks.using_store(tmp_path):
        yield tmp_path


def computed_spans(values=VALUES, fails_at=None):
    """Compute an entry, check it, and return the first row of each span that was computed."""
    starts = []

    def compute(rows):
        if rows.start == fails_at:
            raise KeyboardInterrupt
        starts.append(rows.start)
        return [2 * values[rows], values[rows, :0], (values[rows, 0] > 0.5).astype(np.int8)]

    doubled, empty, flags = compute_rows(compute, SPANS, Key("test", lambda: [values]))
    np.testing.assert_array_equal(doubled, 2 * values)
    np.testing.assert_array_equal(flags, values[:, 0] > 0.5)
    assert empty.shape == (30, 0)
    return starts


def test_an_entry_serves_only_the_inputs_that_it_was_made_from():
    assert computed_spans() == [0, 10, 11]
    assert computed_spans(VALUES.copy()) == []
    changed = VALUES.copy()
    changed[17, 2] += 1e-12
    assert computed_spans(changed) == computed_spans(VALUES.astype(np.float32)) == [0, 10, 11]
    assert computed_spans() == []


def test_interrupted_work_resumes_from_the_finished_spans():
    with pytest.raises(KeyboardInterrupt):
        computed_spans(fails_at=11)
    assert computed_spans() == [11]


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[10 * 3 * 8] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage", "expected"),
    [
        ("arrays", flip_a_byte, [10]),
        ("arrays", lambda path: path.write_bytes(path.read_bytes()[:-1]), [11]),
        ("arrays", lambda path: path.unlink(), [0, 10, 11]),
        ("rows-0.json", lambda path: path.write_text(""), [0]),
        ("rows-0.json", lambda path: path.write_text('[[["O", "no"]], 1]'), [0]),
        ("rows-0.json", lambda p: p.write_text(p.read_text().replace("<f8", "<i8")), [0]),
    ],
)
def test_only_damaged_spans_are_computed_again(name, damage, expected, store):
    computed_spans()
    damage(next(store.glob(f"test-*/{name}")))
    assert computed_spans() == expected
    assert computed_spans() == []


def test_two_jobs_compute_an_entry_once(store):
    calls = []

    def job(_):
        with chunks.using_store(store):
            return stored(Key("test", list), lambda: calls.append(1) or [VALUES, VALUES[0]])

    with ThreadPoolExecutor(2) as pool:
        for matrix, row in pool.map(job, range(2)):
            np.testing.assert_array_equal(matrix, VALUES)
            np.testing.assert_array_equal(row, VALUES[0])
    assert calls == [1]


@pytest.mark.parametrize("key", [None, Key("test", list)])
def test_a_store_without_room_is_named_and_stays_usable(key, store, monkeypatch):
    monkeypatch.setattr(chunks, "_MIN_ON_DISK", 1)
    values, spans = np.arange(1 << 24), [slice(0, 1 << 23), slice(1 << 23, 1 << 24)]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000_000, limits[1]))
    try:
        with pytest.raises(OutputError, match=f"Cannot write {store}: File too large"):
            compute_rows(lambda rows: [values[rows]], spans, key)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    np.testing.assert_array_equal(compute_rows(lambda rows: [values[rows]], spans, key)[0], values)
