"""The representations that only scale or rotate the features."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler, fit_scaler
from svmtree._features.selection import Selection
from svmtree._features.tfidf import TfIdf
from svmtree._features.training_set import TrainingSet
from svmtree._features.within_class import WHITEN_UP_TO_WIDTH, fit_within_class
from svmtree._tuning.candidates import KERNELS
from svmtree._tuning.folds import Features, Fold
from svmtree._tuning.representations.base import Representation, Wishes
from svmtree._utils.arrays import take_evenly
from svmtree._utils.workers import Workers

_LINEAR_UP_TO_ROWS = 4  # For each feature. On more rows a kernel does as well.
_LINEAR_FROM_WIDTH = 2000  # On sparse data this wide, kernels cost much and add little.


class _Scaling(Representation):
    """It sees all features but a sentence encoder's vectors."""

    takes_sparse = True
    takes_dense = True
    # A linear function undoes any scaling of dense rows, so one of them is enough for it.
    stands_for_linear = False

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        sparse = whole.study.sparse
        width = whole.study.without_vectors.shape[1]
        if not (self.takes_sparse if sparse else self.takes_dense):
            if wishes.metrics:
                kind = "dense" if sparse else "wide, mostly zero"
                raise ValueError(f"The metric {self.name!r} is only for {kind} data.")
            return []
        wide = sparse and width >= _LINEAR_FROM_WIDTH and not wishes.has_gamma
        kernels = wishes.kernels or (["linear"] if wide else list(KERNELS))
        if wishes.metrics:
            return kernels
        if not self.is_worth_trying(whole):
            return []
        if whole.study.has_columns_beside_text and not wishes.has_gamma:
            return [kernel for kernel in kernels if kernel != "linear"]  # Columns get weights then.
        few_rows = whole.training.rows.size < _LINEAR_UP_TO_ROWS * width
        # Nothing carries over to new sources as safely as a linear function.
        may_win = wishes.ample or few_rows or whole.study.structure.kind
        if sparse or (self.stands_for_linear and (wishes.kernels or may_win)):
            return kernels
        return [kernel for kernel in kernels if kernel != "linear"]

    def fit_features(self, fold: Fold, workers: Workers) -> Features:
        start = fold.study.vectors_start
        if start is None:
            return Features(self.fit_pipeline(fold.training, fold.study.sparse))
        return Features(self.fit_on_part(fold, Selection(0, start), fold.study.sparse))

    def fit_on_part(self, fold: Fold, part: Selection, sparse: bool) -> FeaturePipeline:
        """Return the pipeline of only some of the features."""
        pipeline = self.fit_pipeline(fold.training._replace(X=part.transform(fold.X)), sparse)
        return replace(pipeline, steps=(part, *pipeline.steps))

    def is_worth_trying(self, whole: Fold) -> bool:
        """Whether to try it without being asked."""
        raise NotImplementedError

    def fit_pipeline(self, training: TrainingSet, sparse: bool) -> FeaturePipeline:
        """Return the fitted pipeline. With `sparse`, its rows stay sparse."""
        raise NotImplementedError


class Standard(_Scaling):
    """Gives each feature the same spread."""

    name = "standard"
    stands_for_linear = True

    def is_worth_trying(self, whole: Fold) -> bool:
        return not _has_unit_rows(whole)

    def fit_pipeline(self, training: TrainingSet, sparse: bool) -> FeaturePipeline:
        return FeaturePipeline(fit_scaler(training.X, training.rows, training.weights, sparse))


class Uniform(_Scaling):
    """Keeps the features' proportions."""

    name = "uniform"

    def is_worth_trying(self, whole: Fold) -> bool:
        return whole.study.without_vectors.shape[1] > 1

    def fit_pipeline(self, training: TrainingSet, sparse: bool) -> FeaturePipeline:
        scaler = fit_scaler(training.X, training.rows, training.weights, sparse, uniform=True)
        return FeaturePipeline(scaler)


class TermWeights(_Scaling):
    """Damps counts, weights rare features up, and gives rows unit length."""

    name = "tfidf"
    takes_dense = False

    def is_worth_trying(self, whole: Fold) -> bool:
        return not _has_unit_rows(whole)

    def fit_pipeline(self, training: TrainingSet, sparse: bool) -> FeaturePipeline:
        step = TfIdf.fit(sp.csr_array(training.X)[training.rows], training.weights, "log1p")
        return FeaturePipeline(Scaler(step.width, True), (step,))


class Within(_Scaling):
    """Gives each feature the same spread within classes."""

    name = "within"
    takes_sparse = False
    richness = 2

    def is_worth_trying(self, whole: Fold) -> bool:
        return whole.study.without_vectors.shape[1] > WHITEN_UP_TO_WIDTH

    def fit_pipeline(self, training: TrainingSet, sparse: bool) -> FeaturePipeline:
        return FeaturePipeline(fit_within_class(training, rotate=False))


class Whiten(Within):
    """Also undoes the features' correlation within classes."""

    name = "whiten"

    def is_worth_trying(self, whole: Fold) -> bool:
        return 1 < whole.study.without_vectors.shape[1] <= WHITEN_UP_TO_WIDTH

    def fit_pipeline(self, training: TrainingSet, sparse: bool) -> FeaturePipeline:
        return FeaturePipeline(fit_within_class(training, rotate=True))


def _has_unit_rows(whole: Fold) -> bool:
    """Whether the rows are sparse, and somebody has normalised them already."""
    if not whole.study.sparse:
        return False
    sample = sp.csr_array(whole.study.without_vectors[take_evenly(whole.training.rows, 256)])
    squares = sample.astype(float).power(2).sum(1)
    return bool(np.abs(squares[squares > 0] - 1).max(initial=0) < 1e-3)
