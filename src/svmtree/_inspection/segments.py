"""Split an evaluation by a column's values, and allow for rows that come in groups."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.stats import t as student

from svmtree._inspection.tally import Z_95, Tally, wilson_interval
from svmtree._model.ranking import Ranking
from svmtree._serving.predictor import Predictor
from svmtree._tables import dates
from svmtree._tables.cells import as_text, factorize
from svmtree._tables.numbers import category_key, is_marker, parse_number
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Label

_MOST_SEGMENTS = 500
_KEPT = ("rows", "accuracy", "accuracy_interval", "majority_share", "log_loss", "calibration_error")


class Hits:
    """Counts the rows and the hits of each group, for an interval that allows for groups."""

    def __init__(self) -> None:
        self._by_group: dict[str, Array] = defaultdict(lambda: np.zeros(2))
        self._alone = np.zeros(2)  # Of the rows without a group.

    def add(self, hits: Array, groups: Array | None) -> None:
        if groups is None:
            return
        names, places = np.unique(groups, return_inverse=True)
        counts = np.column_stack([np.bincount(places), np.bincount(places, hits)])
        for name, own in zip(names.tolist(), counts, strict=True):
            total = self._by_group[name] if name else self._alone
            total += own

    def widen(self, figures: Content) -> Content:
        """Return the figures with the interval of as many separate rows as would say as much."""
        if not self._by_group:
            return figures
        rows, hits = np.array(list(self._by_group.values())).T
        share = figures["accuracy"]
        n_groups = rows.size + self._alone[0]
        squares = np.square(hits - share * rows).sum()
        squares += self._alone[1] * (1 - 2 * share) + self._alone[0] * share**2
        count = n_groups
        if squares and n_groups > 1:
            variance = squares * (find_spread(n_groups) / Z_95 / figures["rows"]) ** 2
            count = min(figures["rows"], share * (1 - share) / variance)
        return figures | {"accuracy_interval": wilson_interval(share * count, count)}


class Segments:
    """Running results for each value of a column. A date goes by month."""

    def __init__(self, name: str, predictor: Predictor, order: str | None = None) -> None:
        self.name = name
        encoder = predictor.encoder
        columns = encoder.schema.columns if isinstance(encoder, TableEncoder) else []
        self._order = order or next((c.order for c in columns if c.name == name), None)
        self._is_date: bool | None = None
        self._spellings: dict[object, str] = {"": ""}
        self._tallies: dict[str, tuple[Tally, Hits]] = defaultdict(lambda: (Tally(), Hits()))

    def read(self, table: Table) -> Array:
        """Return each row's segment."""
        name = table.find(self.name)
        cells = as_text(table.column(name))
        filled = [cell for cell in cells[:1000].tolist() if not is_marker(cell)]
        if self._is_date is None and filled:
            self._is_date = all(dates.is_date(c) and parse_number(c) is None for c in filled)
        if not self._is_date:
            return self._unify(cells)
        self._order = dates.find_order(table, name, self._order)
        months = dates.parse_column(table, name, self._order).astype("M8[M]")
        return np.where(np.isnat(months), "", months.astype(str))

    def _unify(self, cells: Array) -> Array:
        """Return each value as it was first spelled, and every gap as an empty cell."""
        distinct, places = factorize(cells)
        firsts = [self._spellings.setdefault(category_key(cell), cell) for cell in distinct]
        return np.array(firsts, cells.dtype)[places]

    def add(
        self, values: Array, truth: Array, best: Ranking, known: Array, groups: Array | None
    ) -> None:
        names, places = np.unique(values, return_inverse=True)
        if len(self._tallies.keys() | set(names.tolist())) > _MOST_SEGMENTS:
            raise ValueError(
                f"The column {self.name!r} has more than {_MOST_SEGMENTS} values, which are too "
                "many segments to judge. Put them into bands first."
            )
        for k, name in enumerate(names.tolist()):
            rows = np.flatnonzero(places == k)
            own = Ranking(*(each[rows] for each in best))
            tally, hits = self._tallies[name]
            tally.add(truth[rows], own, known[rows])
            hits.add(own.classes[:, 0] == truth[rows], None if groups is None else groups[rows])

    def figures(self, labels: Sequence[Label]) -> list[Content]:
        found = []
        for name in sorted(self._tallies, key=lambda v: (parse_number(v) or 0, v)):
            tally, hits = self._tallies[name]
            figures = hits.widen(tally.figures(labels))
            bins = tally.calibration()
            stated = sum(each["rows"] * each["probability"] for each in bins) / figures["rows"]
            more = {"stated_accuracy": stated, "calibration": bins, "classes": figures["classes"]}
            found.append({"value": name} | {key: figures[key] for key in _KEPT} | more)
        return found


def read_groups(predictor: Predictor, table: Table | None) -> Array | None:
    """Return each row's group as text, if the model knows of such a column and the table has it."""
    known = predictor.ensemble.known
    encoder = predictor.encoder
    name = encoder.schema.source if isinstance(encoder, TableEncoder) else None
    name = name or (known.column if known and known.structure == "groups" else None)
    return as_text(table.column(name)) if table and name and name in table.columns else None


def find_spread(n_groups: float) -> float:
    """Return the standard errors to each side of a 95% interval, where groups show the noise."""
    return float(student.ppf(0.975, n_groups - 1)) * math.sqrt(n_groups / (n_groups - 1))
