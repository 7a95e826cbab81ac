"""The representation that gives each column beside a text a learned weight."""

from svmtree._features.pipeline import FeaturePipeline
from svmtree._features.scaler import Scaler
from svmtree._features.selection import Selection
from svmtree._training.features.column_weights import weigh_columns
from svmtree._tuning.folds import Features, Fold
from svmtree._tuning.representations.base import Representation, Wishes
from svmtree._utils.workers import Workers


class WeightedColumns(Representation):
    name = "columns"
    kernels = ("linear",)
    can_be_asked_for = False

    def list_kernels(self, whole: Fold, wishes: Wishes) -> list[str]:
        unasked = not (wishes.metrics or wishes.has_gamma)
        return ["linear"] if unasked and whole.study.has_columns_beside_text else []

    def fit_features(self, fold: Fold, workers: Workers) -> Features:
        return Features(fit_weighted_pipeline(fold, vectors=False))


def fit_weighted_pipeline(fold: Fold, vectors: bool) -> FeaturePipeline:
    """Return the pipeline of a sentence encoder's vectors, or else of all other features."""
    spans = [span for span in fold.study.spans if (span.role == "vectors") == vectors]
    part = Selection(spans[0].start if vectors else 0, spans[-1].stop)
    scale = weigh_columns(fold.training, spans, part.start)
    steps = () if part.width == fold.X.shape[1] else (part,)
    return FeaturePipeline(Scaler(part.width, not vectors, scale=scale), steps)
