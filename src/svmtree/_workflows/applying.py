"""Read a file as a fitted model needs it, a piece at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmtree import _datafiles
from svmtree._columns.column import Column
from svmtree._columns.labels import absent_labels, usual_target
from svmtree._columns.layout import Indexed, Layout
from svmtree._columns.numbers import factorized, spelling_free
from svmtree._columns.table import Table, as_text, loose
from svmtree._datafiles.options import Expectation, ReadOptions
from svmtree._estimators.table import TableClassifier
from svmtree._inputs.checks import canonical_sparse
from svmtree._runtime.arrays import Array, slices
from svmtree._text import counted
from svmtree._workflows.training import placed

UNLABELLED = -1
_MOST_SCORES = 1 << 21  # In one piece.


class Piece(NamedTuple):
    table: Table  # Under the training table's names.
    X: Any
    target: str | None


@dataclass(frozen=True)
class Application:
    model: Any
    path: str
    reading: ReadOptions
    target: str | None = None
    index_base: int = 1  # Of LIBSVM files, for a model that was not trained on one.
    dates: str | None = None
    _told: set[str] = field(default_factory=set, init=False)

    @property
    def labels(self) -> list[str]:
        return as_text(np.array(self.model.classes_.tolist())).tolist()

    def pieces(self) -> Iterator[Piece]:
        layout = self._trained_layout
        empty: list[int] = []
        for table in _datafiles.pieces(self.path, self._reading()):
            layout = layout or self._plain_layout(table)
            aligned = layout.aligned(table)
            if text := self._doubt(layout, table):
                self._note_once(f"{table.source}: {text}")
            target = aligned.find(self.target) if self.target else layout.target
            X = self._features(layout, aligned)
            empty += aligned.lines[layout.empty_rows(aligned)].tolist()
            for part in slices(len(table), _MOST_SCORES / self.model.classes_.size):
                yield Piece(aligned.rows(np.arange(part.start, part.stop)), X[part], target)
        if empty:
            first = f"{table.unit} {empty[0]}"
            found = f"{counted(len(empty), 'row')} without any feature, the first at {first}"
            self.reading.note(f"{table.source}: {found}; a prediction there is a guess.")

    def answers(self, piece: Piece, answer: Callable[[Array], Array]) -> Array:
        with placed(piece.table, self.model._feature_names):
            return self.model._model.answers(piece.X, answer, self.model._threads)

    def truth(self, piece: Piece, strangers: dict[str, int]) -> Array:
        """Each row's class. Labels that the model lacks get further numbers, in `strangers`."""
        distinct, places = factorized(as_text(piece.table.column(self._label_column(piece))))
        codes = {label: code for code, label in enumerate(self.labels)}
        absent = absent_labels([*self.labels, *distinct]) - set(self.labels)
        respelled = self._respelled(piece.table, distinct)

        def code(label: str) -> int:
            known = codes.get(respelled.get(label, label))
            if known is None and label not in absent:
                return strangers.setdefault(label, len(codes) + len(strangers))
            return UNLABELLED if known is None else known

        return np.array(list(map(code, distinct)))[places]

    def _label_column(self, piece: Piece) -> str:
        if piece.target is None:
            raise piece.table.fault("no label column was found. Name it with --target.")
        if piece.target not in piece.table.names:
            cause = f"the label column {piece.target!r} is missing."
            raise piece.table.fault(f"{cause} Name it with --target.")
        return piece.target

    def _respelled(self, table: Table, found: list[str]) -> dict[str, str]:
        """Another tool may have written true as True, or 1 as 1.0, throughout the file."""
        known = set(self.labels)
        by_value = table.indexed or self.model.classes_.dtype.kind in "biuf"
        unmet = {spelling_free(label): label for label in known - set(() if by_value else found)}
        matches = {
            label: unmet[key]
            for label in found
            if label not in known and (key := spelling_free(label)) in unmet
        }
        for label, meant in list(matches.items())[: not by_value]:
            self._note_once(f"{table.source}: labels such as {label!r} are taken for {meant!r}.")
        return matches

    def _note_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.reading.note(text)

    @property
    def _trained_layout(self) -> Layout | None:
        if not isinstance(self.model, TableClassifier):
            return None
        columns = [replace(c, order=self.dates or c.order) for c in self.model._layout.columns]
        return replace(self.model._layout, columns=columns)

    def _reading(self) -> ReadOptions:
        layout, target = self._trained_layout, [self.target] if self.target else []
        if layout is None:
            names = [*getattr(self.model, "feature_names_in_", []), *target]
            return self.reading._replace(expected=Expectation(frozenset(map(loose, names))))
        names = [*(column.name for column in layout.columns if layout.named), *target]
        lone = layout.used[0].role if len(layout.used) == 1 else None
        expected = Expectation(frozenset(map(loose, names)), not layout.named, layout.decimal, lone)
        return self.reading._replace(expected=expected)

    def _features(self, layout: Layout, table: Table) -> Any:
        parsed = layout.parsed(table)
        if isinstance(self.model, TableClassifier):
            return self.model._scaling.applied(layout, parsed)
        return canonical_sparse(parsed.numbers) if sp.issparse(parsed.numbers) else parsed.numbers

    def _doubt(self, layout: Layout, table: Table) -> str | None:
        if layout.named and not table.named:
            return "there is no header, so the columns are taken in the order of training."
        if not (layout.indexed and table.block):
            return None
        (base, width), indices = layout.indexed, table.block.matrix.indices
        if (indices < base).any() and not isinstance(self.model, TableClassifier):
            raise table.fault(
                "index 0 occurs, so the indices do not count from 1. Pass --index-base 0."
            )
        if (indices < base).any() or (indices >= base + width).any():
            return f"the model knows indices {base} to {base + width - 1}; the others are ignored."
        return None

    def _plain_layout(self, table: Table) -> Layout:
        """For a model that was fitted on a matrix in Python."""
        width, names = self.model.n_features_in_, getattr(self.model, "feature_names_in_", None)
        if table.indexed:
            return Layout(
                [Column("label", "ignored")], False, "label", Indexed(self.index_base, width), True
            )
        by_name = names is not None and table.named
        features = set(self.model._feature_names()) if by_name else set()
        spare = len(table.names) > width and set(table.columns) - features
        target = table.find(self.target) if self.target else None
        target = target or (usual_target(table, features) if spare else None)
        used = self.model._feature_names() if by_name else [n for n in table.names if n != target]
        if len(used) != width:
            raise table.fault(
                f"there are {len(table.names)} columns, but the model takes {width} and a label."
            )
        columns = [Column(name, "number") for name in used]
        if target is not None:
            columns.insert(
                len(used) if by_name else table.names.index(target), Column(target, "ignored")
            )
        return Layout(columns, table.named, target, None, table.block is not None)
