import threading

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.workers import Workers, thread_count


def test_nested_loops_keep_their_order():
    with Workers(3) as workers:
        table = workers.map(lambda a: workers.map(lambda b: a * b, range(7)), range(9))
    assert table == [[a * b for b in range(7)] for a in range(9)]


@pytest.mark.parametrize("failing", [0, 5, 19])
def test_a_failure_reaches_the_caller_and_ends_every_thread(failing):
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError), Workers(3) as workers:
        workers.map(lambda k: 1 / (k - failing), range(20))
    assert threading.active_count() == before


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_an_outer_loop_over_all_cores_leaves_each_fit_one_thread(backend):
    cores = max(2, joblib.cpu_count())
    counts = joblib.Parallel(cores, backend)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert counts == [1, 1]


def test_n_jobs_counts_as_in_joblib():
    assert (thread_count(3), thread_count(-1), thread_count(-999)) == (3, joblib.cpu_count(), 1)


def test_overlapping_holds_on_blas_are_undone_in_any_order():
    def blas_threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), single_threaded_blas(), single_threaded_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert 1 in blas_threads()
        second.__exit__(None, None, None)
        assert blas_threads() == before
