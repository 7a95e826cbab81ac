"""Where a fit runs: on this machine's threads, and perhaps on a cluster."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from svmtree._dask.client import connected
from svmtree._dask.lazy import is_lazy
from svmtree._runtime.blas import single_threaded_blas
from svmtree._runtime.workers import Hire, Workers, thread_count


@contextlib.contextmanager
def computing(estimator: Any, X: Any) -> Iterator[Hire]:
    with connected(estimator.scheduler, is_lazy(X)) as cluster, single_threaded_blas():
        yield functools.partial(Workers, thread_count(estimator.n_jobs), cluster=cluster)
