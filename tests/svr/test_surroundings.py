"""Fits do not depend on Numba's cache being sound, or on threadpoolctl seeing the BLAS."""

import pytest
from numba import config
from numba.core.caching import IndexDataCacheFile
from threadpoolctl import ThreadpoolController

from steadfit.compiling import compiled
from steadfit.data import workers


def double(value):
    return 2 * value


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_an_emptied_cache_is_written_again(cache):
    assert compiled()(double)(1) == 2
    (index,) = cache.rglob("*.nbi")
    index.write_bytes(b"")
    assert compiled()(double)(2) == 4
    again = compiled()(double)
    assert (again(3), again.stats.cache_hits.total()) == (6, 1)


def test_a_full_disk_only_costs_the_cache(cache, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert compiled()(double)(1) == 2


def test_threads_beside_a_blas_that_is_not_seen(monkeypatch):
    monkeypatch.setattr(workers, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "3")
    for _ in range(2):
        with workers.Workers() as outer, workers.Workers() as inner:
            assert (outer.count, inner.count) == (3, 1)
            assert outer.map(double, range(5)) == [0, 2, 4, 6, 8]
