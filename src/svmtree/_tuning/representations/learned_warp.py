"""The representation that learns a weight and a monotone curve for each column."""

from svmtree._training.features.cross_fitting import dense_width
from svmtree._training.features.metric_learning import WARP_UP_TO_WIDTH, fit_warp_pipeline
from svmtree._tuning.candidates import KERNELS
from svmtree._tuning.folds import Features, Fold
from svmtree._tuning.representations.base import Entry, Representation, Wishes
from svmtree._utils.workers import Workers

LEARNED_FOR = "laplacian"
_FROM_ROWS = 100  # On fewer, the curves would fit noise.


class LearnedWarp(Representation):
    name = "warp"
    entry = Entry.COSTLY
    richness = 2
    loss = "squared_hinge"  # It was learned under a squared loss.
    Cs = (0.25, 1.0, 4.0, 16.0)
    shares_distances = False  # Its training rows are cross-fitted, unlike the pipeline's output.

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
        study = fold.study
        factors = study.data.class_factors[fold.present]
        return Features(
            *fit_warp_pipeline(
                fold.training, factors, study.spans, study.seed, workers, fold.class_scores
            )
        )

    def fix_gamma(self, kernel: str) -> float | None:
        return 1.0 if kernel == LEARNED_FOR else None  # Gamma is part of what was learned.


def _suits(whole: Fold) -> bool:
    """Whether the rows are dense, or a table's that class scores would make so."""
    spans = whole.study.spans
    width = whole.X.shape[1]
    only_text = sum(span.stop - span.start for span in spans if span.role != "category") == width
    narrow = dense_width(width, spans, whole.present.size) <= WARP_UP_TO_WIDTH
    return narrow and not only_text and (not whole.study.sparse or bool(spans))
