"""The two cheap members, whose nodes give true log odds: additive ones, and boosted ones."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from svmtree._features.training_set import TrainingSet
from svmtree._model.members import TreeMember
from svmtree._training.additive_nodes import fit_additive_nodes
from svmtree._training.boosted_nodes import (
    BOOSTED,
    fit_boosted_nodes,
    refit_boosted_nodes,
    require_width,
)
from svmtree._training.config import SILENT, Progress
from svmtree._training.features.cross_fitting import dense_width
from svmtree._training.fitting import FittedTree
from svmtree._training.large.sampling import Sample
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations.base import Entry, Representation, Trial, Wishes
from svmtree._utils.arrays import offsets_from_sizes
from svmtree._utils.workers import Workers

# Wide rows are mostly pixels or vectors, on which an exact kernel wins unless they are very many.
_WIDTHS = (100, 256)
_ROWS_PER_COLUMN = 40
_MOST_DERIVED_WIDTH = 600  # With the flags and scores.
_MOST_SPARSE_WIDTH = 1024
_MOST_SPARSE_CELLS = 1e8  # They are made dense.
_ROWS_PER_CLASS = 25  # With fewer, a kernel nearly always wins.
_LEAST_ROWS = 100
# Choosing the rounds on so many validation rows barely flatters them.
_STOPPING_ROWS = 150
_STOPPING_ROWS_PER_CLASS = 5
_ADDITIVE_ROWS = 12_000  # Its few weights gain little from more.
_ADDITIVE_UP_TO_CLASSES = 32


class AdditiveNodes(Representation):
    name = "ramps"
    kernels = ("linear",)
    entry = Entry.CHEAP
    can_be_asked_for = False
    takes_derived = True

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        has_few_classes = whole.present.size <= _ADDITIVE_UP_TO_CLASSES
        return ["linear"] if wishes.is_open and has_few_classes and _suits(whole) else []

    def fit_member(
        self,
        fold: Fold,
        candidate: Candidate,
        workers: Workers,
        progress: Progress = SILENT,
        sample: Sample | None = None,
    ) -> FittedTree:
        with progress.phase("additive nodes", 1.0):
            return fit_additive_nodes(_thin_out(fold.training), fold.config(candidate.C), workers)


class BoostedNodes(Representation):
    name = "bins"
    kernels = (BOOSTED,)
    entry = Entry.CHEAP
    can_be_asked_for = False
    takes_derived = True
    richness = 2

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        if wishes.kernels:
            require_width(whole.X.shape[1], whole.study.spans, whole.present.size)
            return wishes.kernels
        return [BOOSTED] if wishes.is_open and _suits(whole) else []

    def fit_member(
        self,
        fold: Fold,
        candidate: Candidate,
        workers: Workers,
        progress: Progress = SILENT,
        sample: Sample | None = None,
    ) -> FittedTree:
        if sample and not sample.is_everything:
            raise ValueError(
                "Boosted nodes need all rows in one place. Gather them with X.compute()."
            )
        needed = max(_STOPPING_ROWS, _STOPPING_ROWS_PER_CLASS * fold.present.size)
        enough = fold.may_stop and fold.validation.rows.size >= needed
        stopping = _validation_as_set(fold) if enough else None
        config = fold.config(candidate.C)
        return fit_boosted_nodes(
            fold.training, config, fold.study.spans, workers, progress, stopping
        )

    def finish(
        self,
        whole: Fold,
        candidate: Candidate,
        trials: Sequence[Trial],
        workers: Workers,
        progress: Progress,
    ) -> FittedTree:
        complete = [trial.fitted for trial in trials if trial.fold.present.all()]
        if not complete:
            return self.fit_member(whole, candidate, workers, progress)
        middle = sorted(complete, key=lambda fitted: fitted.steps)[len(complete) // 2]
        earlier = cast(TreeMember, middle.member)
        config = whole.config(candidate.C)
        own = trials[0].fold
        # A hard fold lacks whole sources, which are worth learning from the start.
        share = 0.0 if own.is_hard else own.training.rows.size / whole.training.rows.size
        return refit_boosted_nodes(whole.training, config, earlier, workers, progress, share)


def _suits(whole: Fold) -> bool:
    """Whether the rows are a table's or a matrix's, not very wide, and enough to a class."""
    study = whole.study
    n_classes = whole.present.size
    width = whole.X.shape[1]
    text_width = sum(span.stop - span.start for span in study.spans if span.role != "category")
    n_rows = whole.training.rows.size
    n_dense = dense_width(width, study.spans, n_classes)
    n_numbers = study.spans[0].start if study.spans else width
    is_narrow = n_numbers <= np.clip(n_rows / _ROWS_PER_COLUMN, *_WIDTHS)
    is_narrow &= n_dense <= _MOST_DERIVED_WIDTH
    # Numbers that are mostly zero are flags or counts, as one-hot columns are, and no pixels.
    are_counts = study.sparse and n_numbers > _WIDTHS[0]
    are_counts &= n_dense <= min(_MOST_SPARSE_WIDTH, _MOST_SPARSE_CELLS / n_rows)
    return (
        n_rows >= max(_LEAST_ROWS, _ROWS_PER_CLASS * n_classes)
        and bool(is_narrow or are_counts)
        and text_width < width
        and study.vectors_start is None
    )


def _thin_out(rows: TrainingSet) -> TrainingSet:
    """Return a sample that has all rows of the small classes, with weights to make up for it."""
    sizes = np.diff(rows.class_offsets)
    taken = np.minimum(
        sizes, max(_ADDITIVE_ROWS // sizes.size, _ADDITIVE_ROWS - sizes.sum() + sizes.max())
    )
    ranks = np.arange(sizes.sum()) - rows.class_offsets[:-1].repeat(sizes)
    sample = rows.select(ranks < taken.repeat(sizes))
    return sample._replace(weights=sample.weights * (sizes / taken).repeat(taken))


def _validation_as_set(fold: Fold) -> TrainingSet:
    """Return the validation rows of the classes that the fold has. They come sorted by class."""
    classes = fold.validation_classes
    known = classes >= 0
    sizes = np.bincount(classes[known], minlength=np.count_nonzero(fold.present))
    rows = fold.validation.rows[known]
    weights = fold.validation.weights[known]
    return TrainingSet(
        fold.X, rows, weights, offsets_from_sizes(sizes), np.ones_like(rows), rows, rows
    )
