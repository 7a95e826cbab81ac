"""A fold: some rows to train on and some to validate on, with what is learned from the former."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from svmtree._inputs.canonical import Canonical, canonical
from svmtree._inputs.frame import Frame
from svmtree._inputs.labelled import Labelled
from svmtree._inputs.metrics import frame_for
from svmtree._runtime.arrays import Array, ranges, starts_of
from svmtree._runtime.csr import Rows
from svmtree._training.recipe import Recipe
from svmtree._training.space import framed


class Study(NamedTuple):
    """What all folds share. `encode` gives all rows, in an encoding learned under given weights."""

    data: Labelled
    sparse: bool
    seed: int
    recipe_for: Callable[[Array], Recipe]  # Given which classes are present.
    encode: Callable[[Array], Any] | None = None


class Validation(NamedTuple):
    rows: Array
    weights: Array


@dataclass(frozen=True)
class Fold:
    study: Study
    X: Any
    training: Canonical
    present: Array  # Marks the classes that have training rows.
    validation: Validation
    _frames: dict[str, Frame] = field(default_factory=dict, init=False)

    def recipe(self, C: float) -> Recipe:
        return self.study.recipe_for(self.present)._replace(C=C)

    def frame(self, metric: str) -> Frame:
        if metric not in self._frames:
            self._frames[metric] = frame_for(metric, self.X, self.training, self.study.sparse)
        return self._frames[metric]

    def rows(self, metric: str) -> Rows:
        return framed(self.frame(metric), self.X, self.training.rows)

    def thinned(self, n_training: int, n_validation: int | None = None) -> "Fold":
        """About that many rows, in the classes' proportions but with a few of each."""
        rows, weights, starts, copies = self.training
        sizes = np.diff(starts)
        taken = np.minimum(sizes, np.maximum(8, np.ceil(sizes * n_training / rows.size))).astype(
            int
        )
        kept = ranges(starts[:-1], taken)
        training = Canonical(rows[kept], weights[kept], starts_of(taken), copies[kept])
        step = max(1, self.validation.rows.size // n_validation) if n_validation else 1
        validation = Validation(self.validation.rows[::step], self.validation.weights[::step])
        return replace(self, training=training, validation=validation)


def fold_of(study: Study, training_weights: Array, validation: Validation) -> Fold | None:
    """None where fewer than two classes are left to train on, or none of them is validated."""
    data = study.data
    present = np.bincount(data.codes, training_weights, data.classes.size) > 0
    if present.sum() < 2 or not present[data.codes[validation.rows]].any():
        return None
    X = data.X if study.encode is None else study.encode(training_weights)
    codes = np.maximum(present.cumsum() - 1, 0)[data.codes]
    return Fold(
        study, X, canonical(X, codes, training_weights, study.seed, None), present, validation
    )


def dealt_folds(study: Study, whole: Canonical, count: int) -> Iterator[Fold | None]:
    """Stratified, shuffled folds that are the same for rows in any order, repeated or weighted."""
    upto = whole.copies.cumsum()
    count = min(count, upto[-1])
    for k in range(count):
        held = ((upto + k) // count - (upto - whole.copies + k) // count) / whole.copies
        weights = np.zeros(study.data.codes.size)
        weights[whole.rows] = whole.weights * (1 - held)
        used = held.nonzero()[0]
        yield fold_of(study, weights, Validation(whole.rows[used], (whole.weights * held)[used]))


def given_folds(study: Study, splits: Any) -> Iterator[Fold | None]:
    data = study.data
    for training, validation in splits:
        on_each = np.zeros((2, data.codes.size))
        for weights, rows in zip(on_each, (training, validation), strict=True):
            np.add.at(weights, rows, data.weights[rows])
        if on_each[1].any():
            held = canonical(data.X, data.codes, on_each[1], study.seed, None)
            yield fold_of(study, on_each[0], Validation(held.rows, held.weights))
