"""The representation that learns a weight and a monotone curve for each column."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler
from svmtree._features.warp import Warp
from svmtree._training.config import Progress
from svmtree._training.features.cross_fitting import dense_width
from svmtree._training.features.metric_learning import WARP_UP_TO_WIDTH, average_warps, learn_warp
from svmtree._training.fitting import FittedTree
from svmtree._tuning.candidates import KERNELS, Candidate
from svmtree._tuning.folds import Features, Fold
from svmtree._tuning.representations.base import Entry, Representation, Trial, Wishes
from svmtree._utils.workers import Workers

LEARNED_FOR = "laplacian"
_FROM_ROWS = 100  # On fewer, the curves would fit noise.
_STEPS = 60  # Of learning, which the folds share out, since the model gets their mean.
_LEAST_STEPS = 25
_CS = (0.1, 16.0)  # The range of the C that follows from the learned ridge.


class LearnedWarp(Representation):
    name = "warp"
    features_name = "warp"
    entry = Entry.APART
    takes_derived = True
    richness = 2
    loss = "squared_hinge"  # It was learned under a squared loss.
    tol = 0.02  # The metric's own noise is far larger.
    Cs = (0.25, 1.0, 4.0, 16.0)

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        kernels = wishes.kernels or list(KERNELS)
        if wishes.metrics:
            if not _suits(whole):
                raise ValueError(
                    f"The metric {self.name!r} is only for up to {WARP_UP_TO_WIDTH:,} dense "
                    "features, and for tables that hold more than text."
                )
            return kernels
        if LEARNED_FOR in kernels and whole.training.rows.size >= _FROM_ROWS and _suits(whole):
            return [LEARNED_FOR]
        return []

    def fit_features(self, fold: Fold, workers: Workers) -> Features:
        return _learn(fold, _STEPS, workers)

    def fix_gamma(self, kernel: str) -> float | None:
        return 1.0 if kernel == LEARNED_FOR else None  # Gamma is part of what was learned.

    def prepare(self, folds: Sequence[Fold], workers: Workers) -> None:
        self._learn_each(folds, workers)

    def learn_candidate(self, folds: Sequence[Fold], workers: Workers) -> Candidate:
        """Learn each fold's metric. Under the squared hinge, its ridge is 1 / 2C."""
        ridges = [features.ridge for features in self._learn_each(folds, workers)]
        ridge = np.exp(np.mean(np.log(ridges)))
        return Candidate(self.name, LEARNED_FOR, 1.0, float(f"{np.clip(0.5 / ridge, *_CS):.2g}"))

    def _learn_each(self, folds: Sequence[Fold], workers: Workers) -> list[Features]:
        views = [self.view(fold, workers) for fold in folds]
        n_steps = max(_LEAST_STEPS, _STEPS // len(folds))
        learned = workers.map(lambda fold: _learn(fold, n_steps, workers), views)
        for fold, features in zip(views, learned, strict=True):
            fold.keep_features(self, features)
        return learned

    def finish(
        self,
        whole: Fold,
        candidate: Candidate,
        trials: Sequence[Trial],
        workers: Workers,
        progress: Progress,
    ) -> FittedTree:
        """The metric is the mean of the folds', and is not learned again."""
        if trials:
            pipelines = (trial.fold.represent(self, workers)[0] for trial in trials)
            warp = average_warps([cast(Warp, pipeline.steps[-1]) for pipeline in pipelines])
            whole.keep_features(self, Features(_make_pipeline(warp)))
        return self.fit_member(whole, candidate, workers, progress)


def _learn(fold: Fold, n_steps: int, workers: Workers) -> Features:
    factors = fold.study.data.class_factors[fold.present]
    warp, ridge = learn_warp(fold.training, factors, n_steps, fold.study.seed, workers)
    return Features(_make_pipeline(warp), ridge)


def _make_pipeline(warp: Warp) -> FeaturePipeline:
    return FeaturePipeline(Scaler(warp.width, False), (warp,))


def _suits(whole: Fold) -> bool:
    """Whether the rows are dense, or a table's that class scores would make so."""
    spans = whole.study.spans
    width = whole.X.shape[1]
    only_text = sum(span.stop - span.start for span in spans if span.role != "category") == width
    narrow = dense_width(width, spans, whole.present.size) <= WARP_UP_TO_WIDTH
    return narrow and not only_text and (not whole.study.sparse or bool(spans))
