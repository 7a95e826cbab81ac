"""The representations of class centroids, on a text's terms and on its sentence vectors."""

import numpy as np
import scipy.sparse as sp

from svmtree._model.centroids import CentroidsMember
from svmtree._training.config import SILENT, Progress
from svmtree._training.features.column_weights import sum_classes, to_unit_rows
from svmtree._training.fitting import FittedTree
from svmtree._training.large.sampling import Sample
from svmtree._tuning.candidates import Candidate
from svmtree._tuning.folds import Features, Fold
from svmtree._tuning.representations.base import Entry, Representation, Wishes
from svmtree._tuning.representations.weighted_columns import fit_weighted_pipeline
from svmtree._utils.arrays import segment_ids
from svmtree._utils.csr import Csr, as_matrix
from svmtree._utils.workers import Workers

_SHARPNESS = 22.0  # Log odds for a cosine of 1. It gave the least log loss on three code lists.
_UP_TO_ROWS = 30  # To a class, beside titles. With more, they never earned any weight.
_WITHOUT_TITLES_UP_TO_ROWS = 1.5  # They score every class, which is too slow to try lightly.


class TermCentroids(Representation):
    name = "centroids"
    kernels = ("linear",)
    entry = Entry.DIRECT
    can_lead = False
    can_be_asked_for = False
    prior_weight = 5.0
    role = "text"

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        study = whole.study
        most = _WITHOUT_TITLES_UP_TO_ROWS if study.titles is None else _UP_TO_ROWS
        few_rows = whole.training.rows.size <= most * whole.present.size
        has_features = any(span.role == self.role for span in study.spans)
        return ["linear"] if few_rows and has_features and not wishes.metrics else []

    def fit_features(self, fold: Fold, workers: Workers) -> Features:
        return Features(fit_weighted_pipeline(fold, vectors=self.role == "vectors"))

    def fit_member(
        self,
        fold: Fold,
        candidate: Candidate,
        workers: Workers,
        progress: Progress = SILENT,
        sample: Sample | None = None,
    ) -> FittedTree:
        with progress.phase("centroids", 1.0):
            pipeline, rows = fold.represent(self, workers)
            classes = segment_ids(fold.training.class_offsets)
            X = sp.csr_array(as_matrix(rows))
            sums = sum_classes(X, classes, fold.training.weights, classes[-1] + 1)
            centroids = _SHARPNESS * to_unit_rows(sums).sorted_indices()
        member = CentroidsMember(pipeline, Csr.from_scipy(centroids))
        return FittedTree(member, np.empty(0, np.int64), np.zeros(1), None, 0)


class VectorCentroids(TermCentroids):
    name = "encoder centroids"
    prior_weight = 14.0  # On titles alone, the encoder knows far more than the terms do.
    role = "vectors"
