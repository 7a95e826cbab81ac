"""Threads that live for one call, share nested loops, and stop together."""

import functools
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def _cpu_count() -> int:
    import joblib  # Slow to import, and a prediction of few rows does without.

    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`. None means the cores no outer loop has claimed."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _cpu_count() + 1 + n_jobs)
    # joblib tells its worker processes their share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdecimal() and int(share) > 0:
        return min(int(share), _cpu_count())
    from joblib.parallel import get_active_backend

    inside_parallel_loop = get_active_backend()[0].nesting_level
    return 1 if inside_parallel_loop else _cpu_count()


class Cluster(Protocol):
    """Other machines that run tasks."""

    client: "Client"
    slots: int  # How many tasks run at once.

    def start(self, function: Callable[..., object], *columns: Iterable[object]) -> list[Any]:
        """Start one call for each row of the columns, and return a handle to each result.

        A handle may stand in for an argument of a later call.
        """
        ...

    def results(self, started: list[Any], watch: Callable[[int], None]) -> list[Any]:
        """Return the results in order. `watch` keeps getting the number done, and may raise."""
        ...


class OutOfTime(Exception):
    """The deadline of a `Workers` context has passed."""


class _Stopped(BaseException):
    """Unwinds a thread after another one has failed or been interrupted."""


class _Loop:
    """The items, results and progress of one call of `Workers.map`, nested `depth` deep."""

    def __init__(self, function: Callable[..., object], items: list[Any], depth: int) -> None:
        self.function = function
        self.items = items
        self.depth = depth
        self.results: list[Any] = [None] * len(items)
        self.started = 0
        self.finished = 0


class Workers:
    """A context in which `map` runs on several threads, the caller's among them.

    A task may call `map` itself, and threads that have nothing else to do join in. That is how
    the root node gets every core once the subtrees are done. No thread outlives the context.
    """

    def __init__(
        self, count: int = 1, deadline: float = math.inf, cluster: Cluster | None = None
    ) -> None:
        self.count = count
        self.cluster = cluster
        self._deadline = deadline  # On the clock of `time.monotonic`.
        self._changed = threading.Condition()
        self._loops: list[_Loop] = []
        self._threads: list[threading.Thread] = []
        self._local = threading.local()
        self._waiting = 0
        self._stopped = False
        self._failure: BaseException | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return Workers, ()  # A task that travels to a cluster has one thread there.

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stop()
        for thread in self._threads:
            if thread.ident is not None:
                thread.join()
        if isinstance(error, _Stopped) and self._failure is not None:
            raise self._failure from None

    @property
    def has_deadline(self) -> bool:
        return self._deadline < math.inf

    @property
    def idle(self) -> int:
        """The number of threads that could take up a task. Results must never depend on it."""
        return self._waiting if self._threads else self.count - 1

    def checkpoint(self) -> None:
        """Raise if work must stop. Long tasks call this between slices of compiled work."""
        if self._stopped:
            raise _Stopped
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return `function(item)` for every item. Items start in order: put the longest first."""
        loop = _Loop(function, list(items), getattr(self._local, "depth", 0) + 1)
        if self.count == 1 or len(loop.items) < 2:
            return [self._run_item(function, item) for item in loop.items]
        with self._changed:
            self._loops.append(loop)
            self._start_threads()
            self._changed.notify_all()
        self._work(loop)
        return loop.results

    def map_mixed(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        heavy: Sequence[bool],
        spread: bool = False,
    ) -> list[Result]:
        """Return what `map` would, running all items that are not `heavy` in one task.

        Apart, they would only contend for the GIL. With `spread`, the tasks may go to the cluster.
        """
        tasks = [[k] for k in range(len(items)) if heavy[k]]
        tasks.insert(1, [k for k in range(len(items)) if not heavy[k]])
        tasks = [task for task in tasks if task]
        run = self.spread if spread and any(heavy) else self.map
        done = run(lambda task: [self._run_item(function, items[k]) for k in task], tasks)
        by_place = dict(zip(itertools.chain(*tasks), itertools.chain(*done), strict=True))
        return [by_place[k] for k in range(len(items))]

    def spread(
        self,
        function: Callable[..., Result],
        *columns: Iterable[object],
        report: Callable[[float], None] = lambda _: None,
    ) -> list[Result]:
        """Return `function(*row)` for each row of the columns, on the cluster if there is one.

        `function` must change nothing outside itself. `report` gets each fraction that is done.
        """
        rows = list(zip(*columns, strict=True))
        reported = 0

        def run_locally(row: tuple[object, ...]) -> Result:
            result = function(*row)
            report(1 / len(rows))
            return result

        def watch(done: int) -> None:
            nonlocal reported
            self.checkpoint()
            report((done - reported) / len(rows))
            reported = done

        if self.cluster is None or not rows:
            return self.map(run_locally, rows)
        return self.cluster.results(self.cluster.start(function, *zip(*rows, strict=True)), watch)

    def placed(self, function: Callable[..., object], *columns: Iterable[object]) -> list[Any]:
        """Run like `spread`, but leave the results on the cluster if there is one.

        The returned list is good only as a column of a later call.
        """
        if self.cluster is None:
            return self.spread(function, *columns)
        return self.cluster.start(function, *columns)

    def _run_item(self, function: Callable[[Item], Result], item: Item) -> Result:
        """Return `function(item)`, unless work must stop."""
        self.checkpoint()
        return function(item)

    def _start_threads(self) -> None:
        while len(self._threads) < self.count - 1:
            self._threads.append(threading.Thread(target=self._serve, name="svmtree", daemon=True))
            self._threads[-1].start()

    def _serve(self) -> None:
        """Run tasks on a pool thread. The first failure is kept, and stops all threads."""
        try:
            self._work(None)
        except _Stopped:
            pass
        except BaseException as error:
            if self._failure is None:
                self._failure = error
            self._stop()

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _work(self, own: _Loop | None) -> None:
        """Run tasks until the loop `own` is done; without one, until the context ends."""
        depth = getattr(self._local, "depth", 0)
        while True:
            task = self._claim_task(own)
            if task is None:
                break
            loop, index = task
            self._local.depth = loop.depth
            loop.results[index] = loop.function(loop.items[index])
            with self._changed:
                loop.finished += 1
                if loop.finished == len(loop.items):
                    self._changed.notify_all()
        self._local.depth = depth

    def _claim_task(self, own: _Loop | None) -> tuple[_Loop, int] | None:
        """Wait for a task and return its loop and index, or None once the loop `own` is done."""
        with self._changed:
            while own is None or own.finished < len(own.items):
                self.checkpoint()
                # A thread that waits for its own loop helps only with finer-grained ones.
                for loop in self._loops:
                    if own is None or loop is own or loop.depth > own.depth:
                        loop.started += 1
                        if loop.started == len(loop.items):
                            self._loops.remove(loop)
                        return loop, loop.started - 1
                self._waiting += 1
                self._changed.wait(0.1)  # Windows delivers Ctrl-C only between waits.
                self._waiting -= 1
        return None


WorkersFactory = Callable[..., Workers]  # Takes a deadline, or none.
