"""Judge a model on labelled rows that come a piece at a time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from svmtree._inspection.against import AUC_UP_TO_CLASSES, Answers, share_area
from svmtree._inspection.monitoring import Monitor
from svmtree._inspection.rare_classes import describe_rare_classes
from svmtree._inspection.segments import Hits, Segments, read_groups
from svmtree._inspection.tally import Tally
from svmtree._inspection.view import ModelView
from svmtree._model.ranking import Ranking, rank_scores
from svmtree._tables.cells import TEXT
from svmtree._tables.table import Table
from svmtree._trust.guarantees import CodeList
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Label, Matrix
from svmtree._utils.csr import stack_rows

ALL_ROWS = 1 << 60  # As `keep_rows`, more than any file has.
_MISTAKES = 20  # The surest, which the report lists: few enough to read through.
_DISTINCT_COPIES = 0.4  # Of the copies. If fewer differ, the rows recur by nature.
_TOP = 5
_TOP_FROM_CLASSES = 10  # Among fewer, the best five say little.
_AUC_UP_TO_CLASSES = 2000  # It needs every class's probability, which takes too long beyond.
_AUC_VALUES = 1 << 23  # Rows times classes. Of more rows, a random sample is ranked.


class Mistake(NamedTuple):
    probability: float
    place: str
    label: int
    prediction: int
    X: Matrix  # Its one row, as is the next.
    table: Table | None


class Evaluation:
    """Running results. Labels that the model lacks have the numbers after its own."""

    def __init__(
        self, view: ModelView, keep_rows: int = 0, segments: Segments | None = None
    ) -> None:
        self.view = view
        self.segments = segments
        self.monitor = Monitor(view.predictor)
        self._hits = Hits()
        self.tally = Tally()
        self.labels: Sequence[Label] = view.labels
        self.mistakes: list[Mistake] = []
        self.shown: Mapping[str, str] = {}  # The file's names of the model's columns.
        self._rows = _Reservoir(keep_rows)
        self._probabilities = _Reservoir(_AUC_VALUES // view.tree.n_classes)

    def add(
        self,
        X: Matrix,
        truth: Array,
        table: Table | None,
        whole: Table | None,
        lines: Array,
        unit: str,
    ) -> Answers:
        """Count some rows, and return the answers. `lines` number them for a reader.

        `table` has the model's columns under its own names, and `whole` has all that were given.
        """
        best, probabilities = self._rank(X, truth)
        guesses = best.classes[:, 0]
        is_known = truth < self.view.tree.n_classes
        groups = read_groups(self.view.predictor, whole)
        self.tally.add(truth, best, is_known)
        self._hits.add(guesses == truth, groups)
        if self.segments and whole:
            self.segments.add(self.segments.read(whole), truth, best, is_known, groups)
        self._rows.add(X, truth)
        self._keep_mistakes(X, truth, best, table, lines, unit)
        return Answers(
            truth,
            guesses,
            np.where(is_known, best.own, np.nan),
            probabilities
            if probabilities.shape[1] <= AUC_UP_TO_CLASSES
            else np.empty((truth.size, 0)),
            self._mark_training_rows(X),
            np.zeros(truth.size, TEXT) if groups is None else groups,
        )

    def _mark_training_rows(self, X: Matrix) -> Array:
        """Where rows recur by nature, a copy is a new row like any other."""
        ensemble = self.view.ensemble
        if ensemble.memory is None or (ensemble.held_out and ensemble.held_out.copies.any()):
            return np.zeros(X.shape[0], bool)
        places = ensemble.memory.find(X)
        found = places[places >= 0]
        return (places >= 0) & (np.unique(found).size > _DISTINCT_COPIES * found.size)

    def _keep_mistakes(
        self, X: Matrix, truth: Array, best: Ranking, table: Table | None, lines: Array, unit: str
    ) -> None:
        guesses = best.classes[:, 0]
        p = best.probabilities[:, 0]
        wrong = np.flatnonzero(truth != guesses)
        for row in wrong[(-p[wrong]).argsort(kind="stable")[:_MISTAKES]]:
            own = table.rows(np.array([row])) if table else None
            place = f"{unit} {lines[row]}"
            mistake = Mistake(
                float(p[row]), place, int(truth[row]), int(guesses[row]), X[[row]], own
            )
            self.mistakes.append(mistake)
        self.mistakes = sorted(self.mistakes, key=lambda each: -each.probability)[:_MISTAKES]

    def sample(self) -> tuple[Matrix, Array]:
        """Return the features and true classes of a random `keep_rows` of the rows."""
        return self._rows.thin()[:2]

    def figures(self, codes: CodeList, most_confused: int = 10) -> Content:
        """Return what `explain.evaluate` describes."""
        figures = self._hits.widen(self.tally.figures(self.labels, most_confused))
        figures |= {"auc": None, "rare_classes": [], "drift": self.monitor.list_drift()}
        if self.view.tree.n_classes <= _AUC_UP_TO_CLASSES:
            p, truth, _ = self._probabilities.thin()
            has_rivals = np.unique(truth).size > 1
            figures["auc"] = float(share_area(p, truth).mean()) if has_rivals else None
            figures["rare_classes"] = describe_rare_classes(p, truth, self.labels)
        if self.segments:
            figures["segments"] = self.segments.figures(self.labels)
        if self.view.tree.n_classes < _TOP_FROM_CLASSES:
            figures["top5_accuracy"] = None
        book = self.view.predictor.code_book
        for each in figures["classes"] if book else ():
            each["title"] = book and book.titles.get(str(each["label"]), "")
        if codes.levels.any():
            figures["levels"] = self.tally.levels(codes)
        return figures

    def _rank(self, X: Matrix, truth: Array) -> tuple[Ranking, Array]:
        ensemble = self.view.ensemble
        n_classes = self.view.tree.n_classes
        given = np.minimum(truth, n_classes - 1)
        if n_classes > _AUC_UP_TO_CLASSES:
            return ensemble.rank(X, _TOP, self.view.predictor.n_jobs, given), np.empty(
                (truth.size, 0)
            )
        scores = self.view.predict_in_batches(X, np.asarray)
        p = ensemble.probabilities(scores)
        self._probabilities.add(p[truth < n_classes], truth[truth < n_classes])
        return rank_scores(scores, p, min(_TOP, n_classes), given, np.zeros(truth.size)), p


def results_per_row(n_classes: int) -> int:
    """Return how many numbers an evaluation holds for each row of a piece."""
    return n_classes if n_classes <= _AUC_UP_TO_CLASSES else _TOP


class _Reservoir:
    """Keeps a random sample of the rows that stream past, in their order."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rng = np.random.default_rng(0)
        self._parts: list[tuple[Matrix, Array, Array]] = []

    def add(self, X: Matrix, classes: Array) -> None:
        self._parts.append((X, classes, self._rng.random(classes.size)))
        # Thinning copies the whole sample, so it waits until there is twice as much.
        if sum(keys.size for _, _, keys in self._parts) > 2 * self._size:
            self._parts = [self.thin()]

    def thin(self) -> tuple[Matrix, Array, Array]:
        """Return the sample's features, classes and random keys."""
        matrices, class_parts, key_parts = zip(*self._parts, strict=True)
        classes = np.concatenate(class_parts)
        keys = np.concatenate(key_parts)
        rows = np.sort(keys.argsort()[: self._size])
        return stack_rows(matrices)[rows], classes[rows], keys[rows]
