"""The representation of boosted nodes: bins and category codes."""

import numpy as np

from svmtree._features.training_set import TrainingSet
from svmtree._training.boosted_nodes import BOOSTED, fit_boosted_nodes
from svmtree._training.config import SILENT, Progress
from svmtree._training.features.cross_fitting import dense_width
from svmtree._training.fitting import FittedTree
from svmtree._training.large.sampling import Sample
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.folds import Fold
from svmtree._tuning.representations.base import Entry, Representation, Wishes
from svmtree._utils.arrays import offsets_from_sizes
from svmtree._utils.workers import Workers

_UP_TO_WIDTH = 256  # Wider rows are mostly pixels or vectors, on which an exact kernel wins.
# To join a search unasked. With fewer rows to a class, a kernel nearly always wins.
_SMALL_FROM_ROWS = 500
_SMALL_UP_TO_CLASSES = 16
_STOPS_FROM_ROWS = 1500  # Choosing the rounds on so many validation rows barely flatters them.


class BoostedNodes(Representation):
    name = "bins"
    kernels = (BOOSTED,)
    entry = Entry.DIRECT
    can_be_asked_for = False
    richness = 2

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        if wishes.kernels:
            return wishes.kernels
        # On small tables it seldom adds anything, and doubles the time.
        unasked = wishes.ample and not (wishes.metrics or wishes.has_gamma)
        if unasked and suits_boosting(whole, _SMALL_FROM_ROWS, _SMALL_UP_TO_CLASSES):
            return [BOOSTED]
        return []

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
        enough = fold.may_stop and fold.validation.rows.size >= _STOPS_FROM_ROWS
        stopping = _validation_as_set(fold) if enough else None
        config = fold.config(candidate.C)
        return fit_boosted_nodes(
            fold.training, config, fold.study.spans, workers, progress, stopping, fold.class_scores
        )


def suits_boosting(whole: Fold, least_rows: int, most_classes: int) -> bool:
    """Whether the rows are a table's or a dense matrix's, of such a size, and not very wide."""
    study = whole.study
    n_classes = whole.present.size
    width = whole.X.shape[1]
    text_width = sum(span.stop - span.start for span in study.spans if span.role != "category")
    return (
        whole.training.rows.size >= least_rows
        and n_classes <= most_classes
        and dense_width(width, study.spans, n_classes) <= _UP_TO_WIDTH
        and text_width < width
        and study.vectors_start is None
    )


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
