"""How many threads are used, and the limit on BLAS in each of them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

from linkfit import threads


@pytest.mark.parametrize(
    ("setting", "expected"), [("1", 1), ("3,2", 3), ("64", 8), ("", 8), ("0", 8), ("many", 8)]
)
def test_the_default_obeys_omp_num_threads(monkeypatch, setting, expected):
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert (threads.thread_count(None), threads.thread_count(5)) == (expected, 5)


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(2)(joblib.delayed(threads.thread_count)(None) for _ in range(2))
    assert counts == [max(joblib.cpu_count() // 2, 1)] * 2


class SharedBlas:
    internal_api, threading_layer, limit = "openblas", "pthreads", 4

    def get_num_threads(self):
        return self.limit

    def set_num_threads(self, count):
        self.limit = count


class PerThreadBlas(SharedBlas, threading.local):
    internal_api = "mkl"


@pytest.mark.parametrize("kind", [SharedBlas, PerThreadBlas])
def test_blas_is_limited_wherever_work_runs_and_restored_in_any_order(monkeypatch, kind):
    blas = kind()
    monkeypatch.setattr(threads, "_blas", lambda: [blas])
    second = threads.numerics()
    with ThreadPoolExecutor(1) as other:
        with threads.numerics():
            other.submit(second.__enter__).result()
            assert set(threads.in_order(lambda _: blas.limit, range(9), 3)) == {blas.limit} == {1}
        assert other.submit(blas.get_num_threads).result() == 1
        other.submit(second.__exit__, None, None, None).result()
        assert other.submit(blas.get_num_threads).result() == blas.limit == 4
