"""A fold: some rows to train on and some to validate on, with what is learned from the former."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from svmtree._features.pipeline import FeaturePipeline, Step
from svmtree._features.scaler import Scaler
from svmtree._features.selection import Omission
from svmtree._features.training_set import TrainingSet, make_training_set
from svmtree._tables.table_encoder import ColumnSpan
from svmtree._training.config import FitConfig
from svmtree._training.features.cross_fitting import derive_columns
from svmtree._training.labelled import LabelledData
from svmtree._training.splits.hierarchy import parse_hierarchy
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.folds import Split
from svmtree._training.validation.structure import Structure
from svmtree._utils.arrays import (
    Array,
    Matrix,
    concatenate_ranges,
    offsets_from_sizes,
    stride_for,
    to_dense,
)
from svmtree._utils.csr import Rows
from svmtree._utils.workers import Workers

_DENSE_UP_TO_WIDTH = 100  # As for a table's features.
_BESIDE_TITLES = 10  # Rows. Fewer would choose worse than the defaults, and state a wild accuracy.


class Study(NamedTuple):
    """What all folds share."""

    data: LabelledData
    sparse: bool
    structure: Structure
    config: FitConfig  # For all classes, and without the hierarchy.
    hierarchy: Any  # The caller's, over the labels.
    recode: Callable[[Array], Matrix] | None  # As in `TuningData`.
    spans: tuple[ColumnSpan, ...]  # Of a table's categories and texts.
    ranks_rows: bool  # Whether the caller's scorer looks beyond the most probable class.
    titles: Array | None = None  # As in `Clues`.
    only_training: Array | None = None  # Marks the rows that never validate, as titles do not.
    has_new_rows: bool = False  # Whether folds of new sources or later dates are made too.
    omission: Omission | None = None  # Leads from all the features to those of `data`.
    derivation: "Derivation | None" = None
    steps: tuple[Step, ...] = ()  # Lead on from those, where `data` has the derived columns.

    def omit(self, omission: Omission | None, rows: Array) -> "Study":
        """Return the study of the features that are left. `rows` are the distinct ones."""
        if omission is None:
            return self
        spans = tuple(
            span._replace(start=int(start), stop=int(stop))
            for span in self.spans
            for start, stop in [omission.kept.searchsorted([span.start, span.stop])]
            if stop > start
        )
        study = self._replace(spans=spans, omission=omission, recode=None)
        X = study.narrow(self.data.X)
        return study._replace(data=self.data._replace(X=X), sparse=Clues(spans).are_sparse(X, rows))

    def narrow(self, X: Matrix) -> Matrix:
        """Return the study's own features of a matrix that has them all."""
        own = self.omission.transform(X) if self.omission else X
        return to_dense(own) if own.shape[1] <= _DENSE_UP_TO_WIDTH else own

    @property
    def seed(self) -> int:
        return self.config.seed

    @property
    def vectors_start(self) -> int | None:
        """Where a sentence encoder's vectors begin, if there are any. They come last."""
        return next((span.start for span in self.spans if span.role == "vectors"), None)

    @property
    def has_columns_beside_text(self) -> bool:
        spans = [span for span in self.spans if span.role != "vectors"]
        has_text = any(span.role == "text" for span in spans)
        return has_text and (len(spans) > 1 or spans[0].start > 0)

    @property
    def without_vectors(self) -> Matrix:
        if self.vectors_start is None:
            return self.data.X
        return self.data.X[:, : self.vectors_start]


class Validation(NamedTuple):
    """The rows that a fold validates on, and their weights. Both have shape (n_rows,)."""

    rows: Array
    weights: Array


class Features(NamedTuple):
    """A fitted pipeline, and for a learned metric the ridge that suits it."""

    pipeline: FeaturePipeline
    ridge: float = 1.0


class FeatureLearner(Protocol):
    """What a fold needs of a representation."""

    name: str
    features_name: str

    def fit_features(self, fold: "Fold", workers: Workers) -> Features: ...


class Derivation:
    """A study's derived columns. They are worked out at first use, once for all its folds."""

    def __init__(self, rows: TrainingSet, scaler: Scaler | None, unseen: Array) -> None:
        self._unseen = unseen
        self._rows = rows
        self._scaler = scaler
        self._found: Study | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}  # A cluster's worker has one thread.

    def apply(self, study: "Study", workers: Workers) -> "Study":
        with self._lock or contextlib.nullcontext():
            if self._found is None:
                rows = self._rows._replace(X=study.data.X)
                steps, X, spans = derive_columns(rows, study.spans, self._scaler, workers)
                if steps and self._unseen.size:
                    pipeline = FeaturePipeline(Scaler(X.shape[1], False), steps)
                    X[self._unseen] = pipeline.apply_steps(study.data.X[self._unseen])
                self._found = study._replace(
                    data=study.data._replace(X=X), spans=spans, steps=steps
                )
        found = self._found
        return study._replace(
            data=found.data, sparse=False, spans=found.spans, steps=found.steps, derivation=None
        )


@dataclass(frozen=True)
class Fold:
    """A training set and its validation rows, with the pipelines fitted on the former."""

    study: Study
    training: TrainingSet
    present: Array  # Marks the classes that have training rows.
    validation: Validation
    may_stop: bool = True  # Whether boosting may stop by the validation rows.
    _derived: list["Fold"] = field(default_factory=list, init=False)
    _features: dict[str, Features] = field(default_factory=dict, init=False)

    @property
    def X(self) -> Matrix:
        """All rows, in the encoding that was learned from the training rows."""
        return self.training.X

    @property
    def is_hard(self) -> bool:
        """Whether the cautious model is chosen on it."""
        return bool(self.study.has_new_rows and self.study.structure.kind)

    @property
    def validation_classes(self) -> Array:
        """Each validation row's class among those that are present, or -1."""
        codes = self.study.data.codes[self.validation.rows]
        return np.where(self.present[codes], self.present.cumsum()[codes] - 1, -1)

    @property
    def validation_costs(self) -> Array:
        """Each validation row's weight times its class's factor."""
        data = self.study.data
        (rows, weights) = self.validation
        return weights * data.class_factors[data.codes[rows]]

    def mark_copies(self) -> Array:
        """Mark the validation rows that repeat a training row, where rows recur by nature."""
        if not self.study.structure.copies.recur:
            return np.zeros(self.validation.rows.size, bool)
        patterns = self.study.structure.copies.patterns
        return np.isin(patterns[self.validation.rows], patterns[self.training.rows])

    def with_derivation(self, scaler: Scaler | None) -> "Fold":
        """Return the fold under a study whose derived columns are learned from its rows."""
        omission = self.study.omission
        if scaler and omission:
            scaler = omission.restrict(scaler)
        derivation = Derivation(self.training, scaler, self.validation.rows)
        return replace(self, study=self.study._replace(derivation=derivation))

    def under(self, study: Study) -> "Fold":
        """Return the same rows under a study of another structure, or of fewer features."""
        if study is self.study:
            return self
        training = self.training
        if study.omission:
            is_shared = training.X is self.study.data.X
            training = training._replace(X=study.data.X if is_shared else study.narrow(training.X))
        structure = study.structure
        rows = training.rows
        training = training._replace(twins=structure.twins[rows], units=structure.units[rows])
        return replace(self, study=study, training=training)

    def config(self, C: float) -> FitConfig:
        """Return the settings of a fit at `C` on the classes that are present."""
        data = self.study.data
        lacking = [*data.absent.tolist(), *data.classes[~self.present].tolist()]
        grouping = parse_hierarchy(
            self.study.hierarchy, data.classes[self.present].tolist(), lacking
        )
        factors = data.class_factors[self.present]
        return self.study.config._replace(C=C, grouping=grouping, class_factors=factors)

    def derive(self, workers: Workers) -> "Fold":
        """Return the fold on the derived columns, where no row's label is in its own scores."""
        if self.study.derivation is None:
            return self
        if not self._derived:
            study = self.study.derivation.apply(self.study, workers)
            training = self.training._replace(X=study.data.X)
            self._derived.append(replace(self, study=study, training=training))
        return self._derived[0]

    def represent(self, learner: FeatureLearner, workers: Workers) -> tuple[FeaturePipeline, Rows]:
        """Return a representation's pipeline, fitted at first use, and the training rows."""
        name = learner.features_name or learner.name
        if name not in self._features:
            self._features[name] = learner.fit_features(self, workers)
        pipeline = self._features[name].pipeline
        return pipeline, pipeline.transform_checked(self.X, self.training.rows)

    def keep_features(self, learner: FeatureLearner, features: Features) -> None:
        self._features[learner.features_name or learner.name] = features

    def subsample(self, n_training: int, n_validation: int | None = None) -> "Fold":
        """Return a fold of about that many rows: classes in proportion, but a few of each."""
        rows = self.training.rows
        offsets = self.training.class_offsets
        sizes = np.diff(offsets)
        wanted = np.maximum(8, np.ceil(sizes * n_training / rows.size))
        taken = np.minimum(sizes, wanted).astype(int)
        kept = concatenate_ranges(offsets[:-1], taken)
        training = self.training.subset(kept, offsets_from_sizes(taken))
        step = stride_for(self.validation.rows.size, n_validation) if n_validation else 1
        validation = Validation(self.validation.rows[::step], self.validation.weights[::step])
        return replace(self, training=training, validation=validation)


def make_folds(study: Study, splits: Iterable[Split]) -> Iterator[Fold]:
    """Yield a fold for each split that has two classes to train on, and validates one of them."""
    data = study.data
    units = study.structure.as_units()
    spared = study.only_training
    if spared is not None and np.count_nonzero(data.weights * ~spared) < _BESIDE_TITLES:
        return
    for split in splits:
        if spared is not None:
            split = Split(split.training + split.validation * spared, split.validation * ~spared)
        present = np.bincount(data.codes, split.training, data.classes.size) > 0
        if present.sum() < 2 or not present[data.codes[split.validation > 0]].any():
            continue
        X = data.X if study.recode is None else study.recode(split.training)
        codes = np.maximum(present.cumsum() - 1, 0)[data.codes]
        training = make_training_set(X, codes, split.training, study.seed, units=units)
        held = make_training_set(data.X, data.codes, split.validation, study.seed, units=units)
        yield Fold(study, training, present, Validation(held.rows, held.weights))
