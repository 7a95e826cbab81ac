"""The representation that sees only a sentence encoder's vectors."""

from typing import cast

from svmtree._features.selection import Selection
from svmtree._tuning.candidates import KERNELS
from svmtree._tuning.folds import Features, Fold
from svmtree._tuning.representations.base import Entry, Wishes
from svmtree._tuning.representations.scalings import Uniform
from svmtree._tuning.representations.weighted_columns import fit_weighted_pipeline
from svmtree._utils.workers import Workers


class SentenceVectors(Uniform):
    name = "encoder"
    entry = Entry.APART
    can_be_asked_for = False

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        if whole.study.vectors_start is None:
            return []
        return list(wishes.kernels or KERNELS)[:1]

    def fit_features(self, fold: Fold, workers: Workers) -> Features:
        if sum(span.role == "vectors" for span in fold.study.spans) > 1:
            return Features(fit_weighted_pipeline(fold, vectors=True))
        vectors = Selection(cast(int, fold.study.vectors_start), fold.X.shape[1])
        return Features(self.fit_on_part(fold, vectors, sparse=False))
