"""A `dask.distributed` cluster as a place to run tasks.

Data reaches it as the results of tasks, never by `scatter`, so the scheduler can make good whatever
a dying worker takes with it.
"""

import concurrent.futures
import contextlib
import sys
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from svmtree import __version__
from svmtree._utils import dask_tasks
from svmtree._utils.arrays import Array, as_writable
from svmtree._utils.extras import import_extra

_CONNECT_SECONDS = 5
_SECONDS_WITHOUT_WORKERS = 60  # Long enough for a restart, or for an adaptive cluster to wake.


class DaskCluster:
    def __init__(self, client: Any) -> None:
        self.client, self._address = client, client.scheduler.address
        self.slots = max(1, sum(client.nthreads().values()))
        self._sent: dict[int, Any] = {}

    def start(self, function: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        content, arrays = dask_tasks.pack_function(function)
        name = f"svmtree-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = (self.client.submit(bytes, content, key=name), list(map(self._held, arrays)))
            return [
                self.client.submit(dask_tasks.run_task, __version__, *shared, *row, key=(name, k))
                for k, row in enumerate(zip(*columns, strict=True))
            ]

    def results(self, started: list[Any], watch: Callable[[int], None]) -> list[Any]:
        try:
            self._wait(started, watch)
            found = self.client.gather(started)
        except concurrent.futures.CancelledError:
            cause = "cancelled the fit" if self.client.status == "running" else "was lost"
            raise ConnectionError(f"The Dask scheduler at {self._address} {cause}.") from None
        except BaseException:
            with contextlib.suppress(Exception):  # A kept traceback would keep the tasks alive.
                self.client.cancel(started)
            raise
        return [each.content if isinstance(each, dask_tasks.Sealed) else each for each in found]

    def _held(self, array: Array) -> Any:
        """The array on the cluster. It stays there as long as it lives here."""
        if id(array) not in self._sent:
            name = f"svmtree-data-{uuid.uuid4().hex}"
            self._sent[id(array)] = self.client.submit(as_writable, array, key=name)
            weakref.finalize(array, self._sent.pop, id(array), None)
        return self._sent[id(array)]

    def _wait(self, futures: list[Any], watch: Callable[[int], None]) -> None:
        started = staffed = time.monotonic()
        while waiting := [future for future in futures if future.status != "finished"]:
            if failed := [f for f in waiting if f.status in ("error", "cancelled")]:
                failed[0].result()
            watch(len(futures) - len(waiting))
            time.sleep(min(0.1, 0.002 + (time.monotonic() - started) / 30))
            if (now := time.monotonic()) > staffed + 1 and self._has_workers():
                staffed = now
            if now > staffed + _SECONDS_WITHOUT_WORKERS:
                raise ConnectionError(f"The Dask cluster at {self._address} has no workers.")

    def _has_workers(self) -> bool:
        if self.client.status != "running":
            raise concurrent.futures.CancelledError
        return bool(self.client.nthreads())

    def close(self) -> None:
        self._sent.clear()


@contextlib.contextmanager
def connect_cluster(address: str | None, for_collection: bool) -> Iterator[DaskCluster | None]:
    """The cluster at `address`. Without one, a Dask collection goes to the current client."""
    current = _current_client()
    if address is None and not (for_collection and current):
        yield None
        return
    with contextlib.ExitStack() as stack:
        known = current and address in (None, current.scheduler.address)
        client = current if known else stack.enter_context(_client_at(address))
        stack.enter_context(_leaving_the_thread_pool())
        yield stack.enter_context(contextlib.closing(DaskCluster(client)))


@contextlib.contextmanager
def _leaving_the_thread_pool() -> Iterator[None]:
    """A fit that is itself a task must not hold the thread for which its own tasks wait."""
    distributed, seceded = import_extra("distributed", "dask"), False
    with contextlib.suppress(ValueError, AttributeError, KeyError):  # It is no task, or has left.
        distributed.secede()
        seceded = True
    try:
        yield
    finally:
        if seceded:
            distributed.rejoin()


def _current_client() -> Any:
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def _client_at(address: str | None) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        cause = f"No Dask scheduler answered at {address} within {_CONNECT_SECONDS} s."
        raise ConnectionError(cause) from None
    except ValueError as error:
        raise ValueError(f"{address!r} is not a Dask scheduler's address ({error}).") from None
