"""A fold: some rows to train on and some to validate on, with what is learned from the former."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from svmtree._preprocessing.metrics import fit_metric
from svmtree._preprocessing.pipeline import FeaturePipeline
from svmtree._preprocessing.training_set import TrainingSet, make_training_set
from svmtree._training.config import FitConfig
from svmtree._training.labelled import LabelledData
from svmtree._utils.arrays import Array, Matrix, concatenate_ranges, offsets_from_sizes, stride_for
from svmtree._utils.csr import Rows


class Study(NamedTuple):
    """What all folds share. `encode` gives all rows, in an encoding learned under given weights."""

    data: LabelledData
    sparse: bool
    seed: int
    config_for: Callable[[Array], FitConfig]  # Given which classes are present.
    encode: Callable[[Array], Any] | None = None


class Validation(NamedTuple):
    rows: Array
    weights: Array


@dataclass(frozen=True)
class Fold:
    study: Study
    training: TrainingSet
    present: Array  # Marks the classes that have training rows.
    validation: Validation
    _pipelines: dict[str, FeaturePipeline] = field(default_factory=dict, init=False)

    @property
    def X(self) -> Matrix:
        """All rows, encoded as the training rows suggest."""
        return self.training.X

    def config(self, C: float) -> FitConfig:
        return self.study.config_for(self.present)._replace(C=C)

    def pipeline(self, metric: str) -> FeaturePipeline:
        if metric not in self._pipelines:
            self._pipelines[metric] = fit_metric(metric, self.training, self.study.sparse)
        return self._pipelines[metric]

    def rows(self, metric: str) -> Rows:
        return self.pipeline(metric).transform_checked(self.X, self.training.rows)

    def subsample(self, n_training: int, n_validation: int | None = None) -> "Fold":
        """About that many rows, in the classes' proportions but with a few of each."""
        rows, offsets = self.training.rows, self.training.class_offsets
        sizes = np.diff(offsets)
        taken = np.minimum(sizes, np.maximum(8, np.ceil(sizes * n_training / rows.size))).astype(
            int
        )
        kept = concatenate_ranges(offsets[:-1], taken)
        training = self.training.subset(kept, offsets_from_sizes(taken))
        step = stride_for(self.validation.rows.size, n_validation) if n_validation else 1
        validation = Validation(self.validation.rows[::step], self.validation.weights[::step])
        return replace(self, training=training, validation=validation)


def make_fold(study: Study, training_weights: Array, validation: Validation) -> Fold | None:
    """None where fewer than two classes are left to train on, or none of them is validated."""
    data = study.data
    present = np.bincount(data.codes, training_weights, data.classes.size) > 0
    if present.sum() < 2 or not present[data.codes[validation.rows]].any():
        return None
    X = data.X if study.encode is None else study.encode(training_weights)
    codes = np.maximum(present.cumsum() - 1, 0)[data.codes]
    return Fold(
        study, make_training_set(X, codes, training_weights, study.seed), present, validation
    )


def stratified_folds(study: Study, whole: TrainingSet, count: int) -> Iterator[Fold | None]:
    """Stratified, shuffled folds that are the same for rows in any order, repeated or weighted."""
    upto = whole.copies.cumsum()
    count = min(count, upto[-1])
    for k in range(count):
        held = ((upto + k) // count - (upto - whole.copies + k) // count) / whole.copies
        weights = np.zeros(study.data.codes.size)
        weights[whole.rows] = whole.weights * (1 - held)
        used = held.nonzero()[0]
        yield make_fold(study, weights, Validation(whole.rows[used], (whole.weights * held)[used]))


def given_folds(study: Study, splits: Any) -> Iterator[Fold | None]:
    data = study.data
    for training, validation in splits:
        on_each = np.zeros((2, data.codes.size))
        for weights, rows in zip(on_each, (training, validation), strict=True):
            np.add.at(weights, rows, data.weights[rows])
        if on_each[1].any():
            held = make_training_set(data.X, data.codes, on_each[1], study.seed, None)
            yield make_fold(study, on_each[0], Validation(held.rows, held.weights))
