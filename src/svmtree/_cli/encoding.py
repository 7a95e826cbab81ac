"""Encode a piece of a file on all threads, a few thousand texts at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from svmtree._tables.cells import as_text
from svmtree._tables.schema import ParsedColumns
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.arrays import Matrix, offsets_from_sizes
from svmtree._utils.csr import stack_rows
from svmtree._utils.workers import Workers, thread_count

# Of one task. A character becomes several terms, and larger arrays would always be fresh memory,
# which takes the system as long to hand out as it takes to fill.
_TASK_CHARACTERS = 1 << 17
_TASKS_PER_THREAD = 2  # At a time. Their rows are joined, so more would again need fresh memory.


def encode_in_parts(
    encoder: TableEncoder, table: Table, parsed: ParsedColumns, n_jobs: int | None
) -> Iterator[tuple[slice, Matrix]]:
    """Yield runs of an aligned table's rows, with their features. `parsed` lacks the counts."""
    schema = encoder.schema
    tasks = _cut_by_characters(encoder, table)
    if len(tasks) == 1:
        yield tasks[0], encoder.encode(parsed._replace(counts=schema.count_levels(table)))
        return

    def encode(task: slice) -> Matrix:
        rows = np.arange(task.start, task.stop)
        counts = schema.count_levels(table.rows(rows))
        return encoder.encode(parsed.take(rows)._replace(counts=counts))

    n_threads = thread_count(n_jobs)
    step = _TASKS_PER_THREAD * n_threads
    for first in range(0, len(tasks), step):
        own = tasks[first : first + step]
        with Workers(n_threads) as workers:
            parts = workers.map(encode, own)
        yield slice(own[0].start, own[-1].stop), stack_rows(parts)


def _cut_by_characters(encoder: TableEncoder, table: Table) -> list[slice]:
    lengths = np.zeros(len(table), np.int64)
    for column in encoder.schema.having("text"):
        lengths += np.strings.str_len(as_text(table.column(column.name)))
    tasks = offsets_from_sizes(lengths)[:-1] // _TASK_CHARACTERS
    starts = np.flatnonzero(np.diff(tasks)) + 1
    return [slice(*ends) for ends in pairwise([0, *starts.tolist(), len(table)])]
