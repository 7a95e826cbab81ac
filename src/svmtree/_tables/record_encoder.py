"""The direct path from one record or text to its features, for a service's single requests.

It gives what `TableEncoder.read` would, to the last bit, without building a table or sparse parts.
Whatever is unusual it leaves to that.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtree._tables import dates, numbers
from svmtree._tables.cells import cell_text, text_cells
from svmtree._tables.origin import Batch
from svmtree._tables.table import Table
from svmtree._utils.arrays import Array, Matrix, wrap_csr

if TYPE_CHECKING:
    from svmtree._tables.table_encoder import TableEncoder

_PLAIN = frozenset({str, int, float, type(None), np.str_, np.int64, np.float64})
_EXACT = 1e15  # Larger whole numbers are spelled otherwise as floats.
_LONGEST_TEXT = 10_000  # Beyond it, the time goes into the text itself.
_ONE_LINE = np.zeros(1, np.int64)


class RecordEncoder:
    def __init__(self, encoder: "TableEncoder") -> None:
        schema = encoder.schema
        self._encoder = encoder
        self._names = [column.name for column in schema.used]
        self._numbers = schema.having("number")
        self._dates = schema.having("date")
        steps = iter(encoder.count_weights)
        counted = zip(schema.having("category", "text"), encoder.spans, strict=False)
        self._counted = [
            (c, span.start, [next(steps) for _ in c.vocabularies]) for c, span in counted
        ]
        self._is_possible = not (schema.sparse or encoder.sentences)
        self._takes_text = [column.role for column in schema.used] == ["text"]
        self._n_features = encoder.width

    def read(self, X: object) -> Batch | None:
        """Return the row's features, or None if `X` is not one plain record or text."""
        record = self._as_record(X) if self._is_possible else None
        if record is None:
            return None
        origin = self._encoder.origin
        known = None
        if origin and origin.column in record:
            cell = record[origin.column]
            if type(cell) not in (str, int):
                return None
            known = origin.mark_known(self._encoder.schema, _make_table(origin.column, cell))
        return Batch(self._encode(record), known)

    def _as_record(self, X: Any) -> dict[str, Any] | None:
        if type(X) is list and len(X) == 1:
            X = X[0]
        if type(X) is str and self._takes_text:
            X = {self._names[0]: X}
        elif type(X) is not dict or not self._encoder.schema.named:
            return None
        for name in self._names:
            value = X.get(name, X)
            if type(value) not in _PLAIN:
                return None
            if isinstance(value, str):
                if len(value) > _LONGEST_TEXT:
                    return None
            elif value is not None and abs(value) >= _EXACT:
                return None
        return X

    def _encode(self, record: dict[str, Any]) -> Matrix:
        places = []
        values = []
        if self._numbers or self._dates:
            own = self._encoder.encode_dense_numbers(self._read_numbers(record)[None])[0]
            places.append(np.arange(own.size))
            values.append(own)
        flag_places = []
        flag_values = []
        for column, start, steps in self._counted:
            cell = cell_text(record[column.name])
            if column.role == "category":
                for level in column.find_category(cell):
                    flag_places.append(start + level)
                    flag_values.append(steps[0].weights[level])
                continue
            for counter, step in zip(column.counters, steps, strict=True):
                terms, counts, offsets = counter.count_one(cell)
                places.append(terms + start)
                values.append(step.weigh(counts, terms, offsets))
                start += step.width
        if flag_places or not places:
            places.append(np.array(flag_places, np.int64))
            values.append(np.array(flag_values, float))
        return self._join(np.concatenate(places), np.concatenate(values), bool(flag_places))

    def _read_numbers(self, record: dict[str, Any]) -> Array:
        found = []
        for column in self._numbers:
            cell = record[column.name]
            if isinstance(cell, str):
                mark = column.mark or self._encoder.schema.decimal
                (cell,) = numbers.read_checked(_make_table(column.name, cell), column.name, mark)
            found.append(math.nan if cell is None else cell)
        for column in self._dates:
            table = _make_table(column.name, record[column.name])
            found += dates.date_features(table, column.name, column.order)[0].tolist()
        return np.array(found, float)

    def _join(self, places: Array, values: Array, unsorted: bool) -> Matrix:
        if not self._encoder.gives_sparse:
            row = np.zeros((1, self._n_features))
            row[0, places] = values
            return row
        kept = values.nonzero()[0]
        if unsorted:
            kept = kept[places[kept].argsort()]
        offsets = np.array([0, kept.size], np.int32)
        return wrap_csr(values[kept], places[kept].astype(np.int32), offsets, self._n_features)


def _make_table(name: str, cell: object) -> Table:
    return Table({name: text_cells([cell])}, _ONE_LINE, "X", "row", in_memory=True)
