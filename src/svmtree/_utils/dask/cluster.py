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
from typing import TYPE_CHECKING, Any

from svmtree import __version__
from svmtree._utils.arrays import Array, as_writable
from svmtree._utils.dask import tasks
from svmtree._utils.extras import import_extra

if TYPE_CHECKING:
    from distributed import Client, Future

_CONNECT_SECONDS = 5
_SECONDS_WITHOUT_WORKERS = 60  # Long enough for a restart, or for an adaptive cluster to wake.


class DaskCluster:
    """The `Cluster` protocol on a Dask client. Each large array is sent only once."""

    def __init__(self, client: "Client") -> None:
        self.client = client
        self._address = client.scheduler.address
        self.slots = max(1, sum(client.nthreads().values()))
        self._sent: dict[int, Future] = {}

    def start(self, function: Callable[..., object], *columns: Iterable[object]) -> list["Future"]:
        """Submit one call of `function` for each row of the columns, and return the futures."""
        content, arrays = tasks.pack_function(function)
        name = f"svmtree-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = (
                self.client.submit(bytes, content, key=name),
                list(map(self._send_once, arrays)),
            )
            return [
                self.client.submit(tasks.run_task, __version__, *shared, *row, key=(name, k))
                for k, row in enumerate(zip(*columns, strict=True))
            ]

    def results(self, started: list["Future"], watch: Callable[[int], None]) -> list[Any]:
        """Wait for the futures and return their results in order. A failure cancels them all."""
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
        return [each.content if isinstance(each, tasks.Sealed) else each for each in found]

    def _send_once(self, array: Array) -> "Future":
        """Return the array's future. It stays on the cluster as long as the array lives here."""
        if id(array) not in self._sent:
            name = f"svmtree-data-{uuid.uuid4().hex}"
            self._sent[id(array)] = self.client.submit(as_writable, array, key=name)
            weakref.finalize(array, self._sent.pop, id(array), None)
        return self._sent[id(array)]

    def _wait(self, futures: list["Future"], watch: Callable[[int], None]) -> None:
        """Poll until all futures finish. Raise if one fails or the workers stay away."""
        started = workers_seen = time.monotonic()
        while waiting := [future for future in futures if future.status != "finished"]:
            failed = [f for f in waiting if f.status in ("error", "cancelled")]
            if failed:
                failed[0].result()
            watch(len(futures) - len(waiting))
            time.sleep(min(0.1, 0.002 + (time.monotonic() - started) / 30))
            now = time.monotonic()
            if now > workers_seen + 1 and self._has_workers():
                workers_seen = now
            if now > workers_seen + _SECONDS_WITHOUT_WORKERS:
                raise ConnectionError(f"The Dask cluster at {self._address} has no workers.")

    def _has_workers(self) -> bool:
        if self.client.status != "running":
            raise concurrent.futures.CancelledError
        return bool(self.client.nthreads())

    def close(self) -> None:
        """Release the arrays that were sent to the cluster."""
        self._sent.clear()


@contextlib.contextmanager
def connect_cluster(address: str | None, for_collection: bool) -> Iterator[DaskCluster | None]:
    """Yield the cluster at `address`, or None if the work stays on this machine.

    Without an address, a Dask collection goes to the current client, if there is one.
    """
    current = _find_current_client()
    if address is None and not (for_collection and current):
        yield None
        return
    with contextlib.ExitStack() as stack:
        known = current if current and address in (None, current.scheduler.address) else None
        client = known or stack.enter_context(_connect_client(address))
        stack.enter_context(_leave_thread_pool())
        yield stack.enter_context(contextlib.closing(DaskCluster(client)))


@contextlib.contextmanager
def _leave_thread_pool() -> Iterator[None]:
    """Give up this Dask worker's thread inside the context.

    A fit that is itself a task must not hold the thread for which its own tasks wait.
    """
    distributed = import_extra("distributed", "dask")
    seceded = False
    with contextlib.suppress(ValueError, AttributeError, KeyError):  # It is no task, or has left.
        distributed.secede()
        seceded = True
    try:
        yield
    finally:
        if seceded:
            distributed.rejoin()


def _find_current_client() -> "Client | None":
    """Return the default Dask client, or None, without importing `distributed`."""
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def _connect_client(address: str | None) -> "Client":
    """Return a new client of the scheduler at `address`, leaving the default client as it is."""
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        cause = f"No Dask scheduler answered at {address} within {_CONNECT_SECONDS} s."
        raise ConnectionError(cause) from None
    except ValueError as error:
        raise ValueError(f"{address!r} is not a Dask scheduler's address ({error}).") from None
