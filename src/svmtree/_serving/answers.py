"""The prediction methods that `Predictor` and the classifiers share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np

from svmtree._model.ensemble import Answer, BestClasses, Ensemble
from svmtree._tables.cells import text_cells
from svmtree._tables.code_book import CodeBook
from svmtree._tables.gathering import Cells, Unusual
from svmtree._tables.labels import match_labels
from svmtree._tables.origin import Batch
from svmtree._trust import familiarity, promises, recalibration
from svmtree._trust.guarantees import CodeList
from svmtree._utils import rules
from svmtree._utils.arrays import Array, InputData, Label, Labels
from svmtree._utils.checks import RowError, remap_row_numbers
from svmtree._utils.dask.collections import is_lazy, map_partitions, materialize, materialize_all
from svmtree._utils.warn import warn_caller


class PredictionMethods:
    """All answers come from one score for each row and class, so they cannot disagree.

    For a Dask array or data frame, those up to `predict_group` are Dask arrays, computed partition
    by partition.
    """

    classes_: Labels

    @property
    def accuracies_(self) -> dict[str, float]:
        """The validated accuracy on each kind of row that the training data showed.

        "known" is for rows like those of training, "new" for rows of new sources or later dates,
        and "repeated" for copies of training rows.
        """
        return familiarity.list_accuracies(self._reader().ensemble)

    def predict(self, X: InputData) -> Labels:
        """Return the class with the highest score for each row, shape (n_samples,)."""
        return self._answer(X, BestClasses(labels=self._reader().labels))

    def decision_function(self, X: InputData) -> Array:
        """Return scores of shape (n_samples, n_classes). The highest is the prediction.

        Under `decision="greedy"` a score is the least signed margin met on the way to the class.
        With two classes the shape is (n_samples,), and a score is positive for `classes_[1]`. It is
        the SVM's margin, or for an average of trees half the log odds.
        """
        return self._answer(X, lambda s: (s[:, 1] - s[:, 0]) / 2 if s.shape[1] == 2 else s)

    def predict_proba(self, X: InputData) -> Array:
        """Return calibrated probabilities, shape (n_samples, n_classes), ordered as `classes_`."""
        return self._answer(X, self._reader().ensemble.probabilities)

    def predict_log_proba(self, X: InputData) -> Array:
        """Return the logarithms of `predict_proba`. They are always finite."""
        return self._answer(X, self._reader().ensemble.log_probabilities)

    def predict_top_k(self, X: InputData, k: int = 3) -> Labels:
        """Return each row's `k` best classes in order, shape (n_samples, min(k, n_classes))."""
        rules.check("k", k, rules.COUNT)
        labels = self._reader().labels
        return self._answer(X, BestClasses(int(k), False, labels))

    def predict_group(self, X: InputData, confidence: float = 0.9) -> list[Labels]:
        """Return, for each row, the tree's deepest group whose probability reaches `confidence`.

        A group is an array of labels, the most probable first. A sure row gets a single label.
        """
        rules.check("confidence", confidence, rules.SHARE)
        model = self._reader()
        ensemble = model.ensemble
        labels = model.labels
        groups = self._answer(X, lambda scores: ensemble.groups(scores, confidence, labels))
        return cast(list[Labels], groups) if is_lazy(groups) else list(groups)

    def predict_set(self, X: InputData, confidence: float = 0.9) -> list[Labels]:
        """Return, for each row, labels among which the true one is with probability `confidence`.

        A set is an array, the most probable label first. The promise holds on average over rows
        like the held-out ones. A set always holds the best guess.
        """
        model = self._reader()
        with model.read(X) as batch:
            return promises.predict_sets(
                model.ensemble, model.labels, batch, confidence, model.n_jobs
            )

    def predict_selective(
        self,
        X: InputData,
        precision: float = 0.95,
        parents: Mapping[Label, Sequence[Label]] | None = None,
    ) -> Array:
        """Answer only so many rows that the share `precision` of the answers is right.

        The result is an object array, with None for a row that is too doubtful or too unlike the
        training data. A copy of a training row gets that row's label.

        `parents` maps a label to its ancestors, top first. A doubtful row then gets the deepest
        ancestor that is sure enough, which is right if the true label lies under it. By
        default they are those of the model's code list, if it has one; `{}` leaves them out.
        """
        model = self._reader()
        return model.select(X, model.make_selector(precision, parents))

    def score_samples(self, X: InputData) -> Array:
        """Return how like the training data each row is, shape (n_samples,). Lower is stranger.

        Scores compare only within one model.
        """
        model = self._reader()
        with model.read(X) as batch:
            return familiarity.score_familiarity(model.ensemble, batch.X, model.n_jobs)

    def calibrate(self, X: InputData, y: InputData) -> Self:
        """Make the promises of `predict_set` and `predict_selective` exact, and return the model.

        The rows must be drawn like those that it will meet. Those without a label are left out, and
        so are copies of training rows, with a warning. Predictions and probabilities stay as they
        are.
        """
        model = self._reader()
        ensemble = model.ensemble
        labels = model.labels
        X, y = materialize_all(X, y)
        with model.read(X) as batch:
            truth = match_labels(y, labels, batch.X.shape[0])
            labelled = (truth < labels.size) | (text_cells(np.asarray(y, object).flat) != "")
            rows = np.flatnonzero(labelled)
            sources = model.read_sources and model.read_sources(X)
            given = batch.take(rows), truth[rows], None if sources is None else sources[rows]
            with remap_row_numbers(rows):
                fresh = recalibration.judge_rows(ensemble, *given, model.n_jobs)
        self._set_ensemble(recalibration.with_fresh_rows(ensemble, [fresh]))
        if fresh.n_copies:
            warn_caller(recalibration.describe_copies(fresh.n_copies))
        return self

    def _reader(self) -> "Reader":
        raise NotImplementedError

    def _set_ensemble(self, ensemble: Ensemble) -> None:
        raise NotImplementedError

    def _answer(self, X: InputData, answer: Answer) -> Array:
        return self._reader().answer(X, answer)


class Reader(NamedTuple):
    """A fitted model, with the way in which its owner checks and encodes raw rows."""

    ensemble: Ensemble
    labels: Labels
    encode: Callable[[InputData], Batch]
    naming_errors: Callable[[], AbstractContextManager[None]]
    n_jobs: int | None
    code_book: CodeBook | None = None
    gather: Callable[[InputData], Cells | None] | None = None
    read_sources: Callable[[InputData], Array | None] | None = None

    @contextmanager
    def read(self, X: InputData) -> Iterator[Batch]:
        """Yield the rows' features in memory. An error in scoring them names its column."""
        with self.naming_errors():
            yield self.encode(materialize(X))

    def make_selector(
        self, precision: float, parents: Mapping[Label, Sequence[Label]] | None
    ) -> promises.Selector:
        """Return a selector, which keeps its thresholds from one call to the next."""
        rules.check("precision", precision, rules.BELOW_ONE)

        def select_under(paths: Any) -> promises.Selector:
            return promises.Selector(self.ensemble, precision, CodeList.build(self.labels, paths))

        book = self.code_book
        if parents is None:
            return self.ensemble.recall(
                (precision, bool(book)),
                lambda: select_under(book and book.list_paths(list(map(str, self.labels)))),
            )
        fresh = select_under(parents)
        key = precision, fresh.codes.chains.tobytes(), repr(fresh.codes.names.tolist())
        return self.ensemble.recall(key, lambda: fresh)

    def answer(self, X: InputData, answer: Answer) -> Array:
        """Encode and score the rows of `X`, and apply `answer`. A Dask collection stays lazy."""
        cells = self.gather and self.gather(X)
        if cells:
            try:
                return self.ensemble.predict_in_batches(cells, answer, self.n_jobs)
            except (Unusual, RowError):  # The way through a table has the message, if there is one.
                pass
        if is_lazy(X):
            empty = answer(np.zeros((0, self.labels.size)))
            return map_partitions(X, partial(self._replace(n_jobs=1).answer, answer=answer), empty)
        with self.naming_errors():
            return self.ensemble.predict_in_batches(self.encode(X).X, answer, self.n_jobs)

    def select(self, X: InputData, selector: promises.Selector) -> Array:
        """Return the selector's answers to the rows of `X`."""
        known = self.ensemble.known
        # Without a gate, a source's column is read from the table, beside the features.
        needs_table = known and known.column and not known.gate
        cells = None if needs_table else self.gather and self.gather(X)
        if cells:
            try:
                return selector.answer(cells, self.n_jobs)
            except (Unusual, RowError):
                pass
        with self.read(X) as batch:
            return selector.answer(batch, self.n_jobs)
