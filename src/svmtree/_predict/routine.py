"""Feed rows through a plan, batch by batch and on as many threads as are allowed."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import scipy.sparse as sp

from svmtree._predict.plan import FAULT, ROWS, VALUES, Plan, Run
from svmtree._predict.rows import Slot, make_sparse, read_rows, write_rows
from svmtree._utils.arrays import Matrix, as_csr, batch_slices, issparse
from svmtree._utils.checks import extreme_value_error, remap_row_numbers
from svmtree._utils.csr import Rows, as_matrix
from svmtree._utils.workers import Workers, thread_count

Result = TypeVar("Result")

SQUARE_OVERFLOWS = 1e150
_BATCH_BYTES = 1 << 22  # A batch's kernel values should stay in the cache while nodes share them.
_MOST_ROWS = 2048  # Of a batch. More would hide the call's cost no better, and delay Ctrl-C.


class Feed(Protocol):
    """Rows in a form that can be written into a plan's buffer."""

    n_rows: int
    n_values: int

    @property
    def kind(self) -> Hashable:
        """Feeds of one kind share a plan."""

    def lay_out(self, plan: Plan) -> tuple[Any, Slot]:
        """Return the spaces that `write` fills, and the features that they become."""

    def write(self, run: Run, spaces: Any) -> None: ...

    def take(self, rows: slice) -> "Feed": ...

    def settle(self, flags: int) -> None:
        """Raise an error for a run's flags, unless they are harmless."""


class MatrixFeed:
    def __init__(self, X: Matrix) -> None:
        self._X = as_csr(X) if issparse(X) else X
        self.kind: tuple = issparse(X), X.shape[1]
        self.n_rows = X.shape[0]
        self.n_values = as_csr(self._X).data.size if self.kind[0] else 0

    def lay_out(self, plan: Plan) -> tuple[Any, Slot]:
        is_sparse, width = self.kind[:2]
        X = make_sparse(plan, VALUES, width) if is_sparse else plan.space("f8", ROWS, width)
        return X, X

    def write(self, run: Run, spaces: Any) -> None:
        write_rows(run, spaces, self._X)

    def take(self, rows: slice) -> Feed:
        return MatrixFeed(self._X[rows])

    def settle(self, flags: int) -> None:
        if flags & FAULT or not float(abs(self._X).max()) < SQUARE_OVERFLOWS:
            raise extreme_value_error(self._X)


class RowsFeed(MatrixFeed):
    """Rows that have been through a pipeline already, and are float32."""

    def __init__(self, X: Rows) -> None:
        super().__init__(as_matrix(X))

    def lay_out(self, plan: Plan) -> tuple[Any, Slot]:
        is_sparse, width = self.kind[:2]
        X = make_sparse(plan, VALUES, width) if is_sparse else plan.space("f4", ROWS, width)
        return X, X

    def take(self, rows: slice) -> Feed:
        return RowsFeed(self._X[rows])


class Routine:
    """A function of rows. Its stages are laid out at first use, for each kind of feed."""

    def __init__(self, lay_out: Callable[[Plan, Slot], tuple[Slot, ...]]) -> None:
        self._lay_out = lay_out
        self._plans: dict[Hashable, tuple[Plan, Any, tuple[Slot, ...]]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Routine, (self._lay_out,)  # A plan holds addresses in this process.

    def __call__(self, X: Matrix | Feed, n_jobs: int | None = 1) -> list[Any]:
        """Return each of the results, for all rows."""
        batches = self.map(_keep_results, X, n_jobs)
        if len(batches) == 1:
            return batches[0]
        return list(map(_stack, zip(*batches, strict=True)))

    def map(
        self, task: Callable[[list[Any], slice], Result], X: Matrix | Feed, n_jobs: int | None
    ) -> list[Result]:
        """Return `task` of each batch's results and of its place among the rows."""
        feed: Any = X if hasattr(X, "settle") else MatrixFeed(X)
        laid_out = self._plans.get(feed.kind) or self._make_plan(feed)
        plan = laid_out[0]
        n_rows = feed.n_rows
        size = plan.least_rows
        if n_rows > size:
            needed = plan.count_bytes(n_rows, feed.n_values) - plan.count_bytes(0, 0)
            size = max(size, min(_MOST_ROWS, n_rows * _BATCH_BYTES // max(1, needed)))
        if n_rows <= size:
            return [task(_run_batch(feed, *laid_out), slice(0, n_rows))]

        def run_part(rows: slice) -> Result:
            with remap_row_numbers(range(rows.start, rows.stop)):
                return task(_run_batch(feed.take(rows), *laid_out), rows)

        with Workers(thread_count(n_jobs)) as workers:
            return workers.map(run_part, batch_slices(n_rows, -(-n_rows // -(-n_rows // size))))

    def _make_plan(self, feed: Feed) -> tuple[Plan, Any, tuple[Slot, ...]]:
        plan = Plan()
        spaces, X = feed.lay_out(plan)
        self._plans[feed.kind] = plan, spaces, self._lay_out(plan, X)
        return self._plans[feed.kind]


class Routines(dict[tuple, Routine]):
    """An object's routines. A key is a function that lays one out, and its first arguments."""

    def __init__(self, owner: object) -> None:
        self._owner = owner

    def __missing__(self, key: tuple) -> Routine:
        lay_out, *arguments = key
        return self.setdefault(key, Routine(partial(lay_out, self._owner, *arguments)))


def apply_stages(lay_out: Callable[[Plan, Slot], Slot], X: Matrix | Feed) -> Any:
    """Return the one result of stages that are needed only once."""
    return Routine(lambda plan, slot: (lay_out(plan, slot),))(X)[0]


def _run_batch(feed: Feed, plan: Plan, spaces: Any, results: tuple[Slot, ...]) -> list[Any]:
    run = Run(plan, feed.n_rows, feed.n_values)
    feed.write(run, spaces)
    flags = run.go()
    if flags:
        feed.settle(flags)
    return [read_rows(run, slot) for slot in results]


def _keep_results(results: list[Any], rows: slice) -> list[Any]:
    return results


def _stack(parts: tuple[Any, ...]) -> Matrix:
    return sp.vstack(parts, "csr") if issparse(parts[0]) else np.concatenate(parts)
