import os

import networkx as nx
import pytest

from geomoe import InputError
from geomoe.curvature import cache
from geomoe.graph import as_graph


@pytest.fixture
def sizes_cached(tmp_path, monkeypatch):
    """Measure cycles of some sizes in turn, and return the sizes of those that stay cached."""
    monkeypatch.setenv("GEOMOE_CACHE", str(tmp_path))

    def measure(*sizes):
        for size in sizes:
            for path in tmp_path.rglob("*.safetensors"):  # The clock may be too coarse.
                os.utime(path, (earlier := path.stat().st_mtime - 1, earlier))
            cache.curvature_profile(as_graph(nx.cycle_graph(size)), 0.5, "exact")
        return sorted(len(cache._read_cache(path)) for path in tmp_path.rglob("*.safetensors"))

    return measure


def test_the_least_recently_used_graphs_leave_a_full_cache(sizes_cached, monkeypatch):
    monkeypatch.setenv("GEOMOE_CACHE_MB", "0.1")  # A node takes 32 bytes.
    assert sizes_cached(1000, 1001, 1002, 1000, 1003, 5000) == [1000, 1002, 1003]


def test_many_small_graphs_are_limited_too(sizes_cached, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_FILES", 2)
    assert sizes_cached(10, 11, 12) == [11, 12]


def test_a_limit_of_zero_stores_nothing_and_a_word_is_refused(sizes_cached, monkeypatch):
    monkeypatch.setenv("GEOMOE_CACHE_MB", "0")
    assert sizes_cached(10) == []
    monkeypatch.setenv("GEOMOE_CACHE_MB", "1GB")
    with pytest.raises(InputError, match="number of megabytes"):
        sizes_cached(10)
