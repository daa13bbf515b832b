"""A live model refuses a bad update whole, is safe among threads, and keeps its size."""

import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from geomoe import InputError
from geomoe._util.files import cache_folder
from geomoe.live.state import LiveState
from tests.live.cases import attached, change_at_random

ROW = {"id": "new", "size": 1.5, "colour": "red", "founded": "2021-01-01"}
EDGES = [("new", "n0"), ("new", "n70")]
ORDER = {
    "id": "new",
    "customer_id": "c001",
    "product_id": "p01",
    "date": "2024-01-01",
    "quantity": 1,
}

BAD_UPDATES = [
    ("plain", "add", {"nodes": ROW, "edges": [*EDGES, ("new", "typo")]}, "'typo', which is not in"),
    ("plain", "add", {"nodes": [ROW, ROW | {"id": "n3"}]}, "already has the id 'n3'"),
    ("plain", "add", {"nodes": [ROW, ROW]}, "'new' more than once"),
    ("plain", "add", {"nodes": ROW | {"id": None}}, "blank in row 1"),
    ("plain", "add", {"nodes": ROW | {"id": 1e17}}, "floating-point"),
    ("plain", "add", {"nodes": ROW | {"size": "large"}}, "should hold numbers"),
    ("plain", "add", {"nodes": ROW | {"founded": "01/02/2021"}}, "order of day and month"),
    ("plain", "add", {"nodes": {"id": "new", "size": 1}}, "no column 'colour', 'founded'"),
    ("plain", "add", {"nodes": ROW, "edges": [("new", "n1", "n2")]}, "must be a pair"),
    ("plain", "add", {"nodes": ROW, "edges": {"a": "new", "b": "n1"}}, "'source', 'target'"),
    ("plain", "add", {"nodes": ROW, "features": [1.0]}, "without `features=`"),
    ("plain", "add", {"nodes": ROW, "orders": ORDER}, "no table 'orders'"),
    ("plain", "remove", {"nodes": ["n0", "typo"]}, "no id 'typo'"),
    ("plain", "remove", {"nodes": "n0", "edges": [("n148", "n149")]}, "no row 'n148', 'n149'"),
    ("plain", "remove", {"nodes": [f"n{n}" for n in range(150)]}, "all the rows"),
    ("plain", "update", {"nodes": {"id": "n0", "size": 9, "color": "red"}}, "no column 'color'"),
    ("plain", "add_labels", {"labels": {"n0": "farm", "n1": "castle"}}, "only the classes"),
    ("plain", "add", {"nodes": ROW | {"size": [1]}}, "should hold numbers"),
    ("plain", "update", {"nodes": {"id": "n0", "kind": "mill"}}, "add_labels"),
    ("plain", "predict", {"ids": [["n1"]]}, "has no id"),
    ("weighted", "add", {"edges": {"source": "n0", "target": "n9", "weight": 1e300}}, "the mean"),
    ("weighted", "remove", {"edges": {"source": "n0", "target": "n3", "wieght": 1}}, "'wieght'"),
    ("plain", "add_labels", {"labels": ["farm"]}, "dictionary"),
    ("weighted", "add", {"nodes": ROW, "edges": EDGES}, "no column 'weight'"),
    ("weighted", "add", {"edges": {"source": "n0", "target": "n9", "weight": -1}}, "positive"),
    ("dated tables", "add", {"orders": ORDER | {"product_id": "typo"}}, "not in products"),
    ("dated tables", "add", {"orders": ORDER | {"date": 17}}, "in training they were dates"),
    ("dated tables", "remove", {"products": "p01"}, "still refer to 'p01'"),
    ("dated tables", "update", {"orders": {"id": "o0000", "product_id": "p01"}}, "change the key"),
]


def all_probabilities(live, frames):
    return live.predict_proba(frames["nodes" if "nodes" in frames else "orders"]["id"])


def assert_alike(live, twin, frames):
    """Two live models agree now, after the same further changes, and after a refresh."""
    assert np.array_equal(all_probabilities(live, frames), all_probabilities(twin, frames))
    change_at_random(live, dict(frames), 1, 3)
    change_at_random(twin, frames, 1, 3)
    assert np.array_equal(all_probabilities(live, frames), all_probabilities(twin, frames))
    live.refresh(), twin.refresh()
    assert np.array_equal(all_probabilities(live, frames), all_probabilities(twin, frames))


@pytest.mark.parametrize("name", sorted({case[0] for case in BAD_UPDATES}))
def test_a_bad_update_names_its_cause_and_changes_nothing(name):
    (_, live, frames), (_, twin, _) = attached(name), attached(name)
    for _, method, arguments, cause in (case for case in BAD_UPDATES if case[0] == name):
        with pytest.raises(InputError, match=cause):
            getattr(live, method)(**arguments)
    assert_alike(live, twin, frames)


def test_an_update_that_is_interrupted_at_its_end_changes_nothing(monkeypatch):
    (_, live, frames), (_, twin, _), apply = attached("plain"), attached("plain"), LiveState.apply

    def interrupted(*arguments):
        apply(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LiveState, "apply", interrupted)
        with pytest.raises(KeyboardInterrupt):
            live.add(nodes=ROW, edges=EDGES)
        with pytest.raises(KeyboardInterrupt):
            live.remove(nodes="n0")
    assert_alike(live, twin, frames)


def test_readers_beside_a_writer_see_only_states_of_a_serial_run():
    (_, live, _), (_, twin, _), ids = attached("plain"), attached("plain"), ["n0", "n70", "n99"]

    def write(model):
        for step in range(12):
            model.add(nodes=ROW | {"id": step}, edges=[(step, id) for id in ids])
            yield
            model.refresh() if step % 4 == 3 else model.add_labels({step: "mill"})
            yield

    states = [twin.predict_proba(ids), *(twin.predict_proba(ids) for _ in write(twin))]
    is_done = threading.Event()

    def read():
        seen = [live.predict_proba(ids)]
        while not is_done.is_set():
            seen.append(live.predict_proba(ids))
        return seen

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            list(write(live))
        finally:
            is_done.set()
    for reader in readers:
        steps = [[np.array_equal(seen, s) for s in states].index(True) for seen in reader.result()]
        assert steps == sorted(steps)
    assert np.array_equal(live.predict_proba(ids), states[-1])


def test_requests_leave_nothing_in_memory_or_on_disk():
    _, live, _ = attached("plain")
    files = {*cache_folder().rglob("*")}

    def serve(ids):
        for id in ids:
            live.predict(live.add(nodes=ROW | {"id": id}, edges=[(id, "n0"), (id, "n70")]))
            live.remove(nodes=id)
        live.refresh()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    serve(range(3))
    tracemalloc.start()
    try:
        before = serve(range(3))
        # Python's own caches fill by about 100 kB. One request's results would take that much.
        assert serve(range(100, 130)) < before + 150_000
    finally:
        tracemalloc.stop()
    assert {*cache_folder().rglob("*")} == files


def test_removed_rows_are_freed_without_a_call_of_refresh():
    _, live, frames = attached("plain")
    live.remove(nodes=live.add(nodes=[ROW | {"id": n} for n in range(60)]))
    assert live._state.tables.num_nodes == len(frames["nodes"])
