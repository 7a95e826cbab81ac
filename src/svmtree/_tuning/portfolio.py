"""Choose the metrics and kernels that are worth trying on some data."""

from svmtree._preprocessing.metrics import default_metrics
from svmtree._training.cross_fitting import dense_width
from svmtree._training.metric_learning import WARP_UP_TO_WIDTH
from svmtree._tuning.candidates import KERNELS, Family
from svmtree._tuning.folds import Fold

_WARP_FROM_ROWS = 100
_LINEAR_UP_TO_ROWS = 4  # For each feature.
_LINEAR_FROM_WIDTH = 2000  # On sparse data this wide, kernels cost much and add little.


def choose_families(
    whole: Fold, metrics: list[str] | None, kernels: list[str] | None, has_gamma: bool, ample: bool
) -> list[Family]:
    """Return the families to search. `metrics` and `kernels` are the caller's, or None.

    With `ample` time, it includes those that seldom win.
    """
    study, rows = whole.study, whole.training.rows
    X, can_warp = study.without_vectors, _suits_warp(whole)
    if "warp" in (metrics or ()) and not can_warp:
        raise ValueError(
            f"The metric 'warp' is only for up to {WARP_UP_TO_WIDTH:,} dense features, "
            "and for tables that hold more than text."
        )
    wide = study.sparse and X.shape[1] >= _LINEAR_FROM_WIDTH and not has_gamma
    families = [
        Family(metric, kernel)
        for metric in metrics or default_metrics(X, rows, study.sparse)
        for kernel in kernels or (["linear"] if wide else KERNELS)
    ]
    if not metrics and not study.sparse:
        # A linear function undoes any metric, and on many rows a kernel does as well.
        linear = bool(kernels) or ample or rows.size < _LINEAR_UP_TO_ROWS * X.shape[1]
        families = [
            f for f in families if f.kernel != "linear" or (linear and f.metric == "standard")
        ]
    if (
        not metrics
        and "laplacian" in (kernels or KERNELS)
        and can_warp
        and rows.size >= _WARP_FROM_ROWS
    ):
        families.append(Family("warp", "laplacian"))
    if study.vectors_start is not None:
        families.append(Family("encoder", (kernels or KERNELS)[0]))
    return families


def _suits_warp(whole: Fold) -> bool:
    """Whether the rows are dense, or a table's that class scores would make so."""
    study, width = whole.study, whole.X.shape[1]
    only_text = sum(s.stop - s.start for s in study.spans if s.role != "category") == width
    narrow = dense_width(width, study.spans, whole.present.size) <= WARP_UP_TO_WIDTH
    return narrow and not only_text and (not study.sparse or bool(study.spans))
