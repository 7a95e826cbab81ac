"""Where a fit runs: on this machine's threads, and perhaps on a cluster."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.dask_cluster import connect_cluster
from svmtree._utils.dask_collections import is_lazy
from svmtree._utils.workers import Workers, WorkersFactory, thread_count


@contextlib.contextmanager
def open_workers(estimator: Any, X: Any) -> Iterator[WorkersFactory]:
    with connect_cluster(estimator.scheduler, is_lazy(X)) as cluster, single_threaded_blas():
        yield functools.partial(Workers, thread_count(estimator.n_jobs), cluster=cluster)
