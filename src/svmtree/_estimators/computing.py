"""Where a fit runs: on this machine's threads, and perhaps on a cluster."""

import contextlib
import functools
from collections.abc import Iterator

from sklearn.base import BaseEstimator

from svmtree._utils.arrays import InputData
from svmtree._utils.blas import single_threaded_blas
from svmtree._utils.dask.cluster import connect_cluster
from svmtree._utils.dask.collections import is_lazy
from svmtree._utils.workers import Workers, WorkersFactory, thread_count


@contextlib.contextmanager
def open_workers(estimator: BaseEstimator, X: InputData) -> Iterator[WorkersFactory]:
    """Yield a factory of `Workers` for the estimator's `n_jobs` and `scheduler`.

    Inside the block, BLAS runs on one thread and any Dask cluster stays connected.
    """
    with connect_cluster(estimator.scheduler, is_lazy(X)) as cluster, single_threaded_blas():
        yield functools.partial(Workers, thread_count(estimator.n_jobs), cluster=cluster)
