"""The columns of --similar: the labelled rows that are most like each new one."""

from collections import Counter
from dataclasses import replace

import numpy as np

from svmtree._cli.model_input import UNLABELLED, ModelInput, Piece
from svmtree._inspection.view import ModelView
from svmtree._io.review.record import make_keys
from svmtree._io.writers import Columns
from svmtree._tables.cells import as_text
from svmtree._tables.table import DataError, Table
from svmtree._utils.csr import stack_rows

_SIMILAR = 3  # Rows that are shown with each.


class SimilarAnswers:
    """The labelled rows of a file, to be shown beside new rows that resemble them."""

    def __init__(self, model_input: ModelInput, path: str) -> None:
        # Its imports are slow, and most predictions never need them.
        from svmtree._inspection.explain.similar import SimilarRows

        source = replace(model_input, path=path, limit=None)
        strangers: dict[str, int] = {}
        parts = []
        classes = []
        self._texts: list[str] = []
        for piece in source.pieces():
            truth = source.truth(piece, strangers)
            rows = np.flatnonzero(truth != UNLABELLED)
            parts.append(piece.X[rows])
            classes.append(truth[rows])
            self._texts += _describe_rows(piece.table.rows(rows), piece.used)
        if not self._texts:
            raise DataError(path, "no row has a label.")
        labels = np.array([*source.labels, *strangers], object)[np.concatenate(classes)]
        # Equal rows are one precedent, with their commonest label.
        pairs = list(zip(make_keys([self._texts]), labels.tolist(), strict=True))
        firsts = {pair: row for row, pair in reversed(list(enumerate(pairs)))}
        rarest_first = reversed(Counter(pairs).most_common())
        rows = np.sort(list({pair[0]: firsts[pair] for pair, _ in rarest_first}.values()))
        self._texts = [self._texts[row] for row in rows]
        self._labels = labels[rows]
        self._rows = SimilarRows(ModelView(source.predictor), stack_rows(parts)[rows])

    def make_columns(self, piece: Piece) -> Columns:
        columns: Columns = []
        for k, places in enumerate(self._rows.find(piece.X, _SIMILAR)[0].T, 1):
            columns.append((f"similar{k}", [self._texts[place] for place in places]))
            columns.append((f"similar{k}_label", self._labels[places].tolist()))
        return columns


def _describe_rows(table: Table, used: frozenset[str]) -> list[str]:
    """Return each row's cells in one line or, if it has very many, its place in the file."""
    columns = [as_text(cells).tolist() for name, cells in table.columns.items() if name in used]
    if not 0 < len(columns) <= 12:
        return [f"{table.unit} {line}" for line in table.lines]
    return [" | ".join(cells)[:1000] for cells in zip(*columns, strict=True)]
