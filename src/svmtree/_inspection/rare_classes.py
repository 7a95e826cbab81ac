"""Figures for a rare class, which accuracy says nothing of: how well its rows are ranked first."""

from collections.abc import Sequence

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Label

_RARE_BELOW = 0.6  # Of an even share of the rows.
_UP_TO_CLASSES = 30  # Among more, most classes are rare, and the table of classes serves.
_MOST_CLASSES = 3
_LEAST_ROWS = 5
_THRESHOLDS = (0.5, 0.3, 0.2, 0.1, 0.05, 0.02)


def describe_rare_classes(p: Array, truth: Array, labels: Sequence[Label]) -> list[Content]:
    """Return the rarest classes' figures, from probabilities of shape (n_rows, n_classes)."""
    n_classes = p.shape[1]
    sizes = np.bincount(truth, minlength=n_classes)
    is_rare = (sizes >= _LEAST_ROWS) & (sizes < _RARE_BELOW * truth.size / n_classes)
    rare = [k for k in sizes.argsort(kind="stable") if is_rare[k] and n_classes <= _UP_TO_CLASSES]
    return [{"label": labels[k]} | _describe(p[:, k], truth == k) for k in rare[:_MOST_CLASSES]]


def _describe(p: Array, is_own: Array) -> Content:
    share = float(is_own.mean())
    thresholds = []
    for threshold in _THRESHOLDS:
        flagged = p >= threshold
        precision = float(is_own[flagged].mean()) if flagged.any() else None
        thresholds.append(
            {
                "threshold": threshold,
                "flagged": float(flagged.mean()),
                "precision": precision,
                "recall": float(flagged[is_own].mean()),
                "lift": None if precision is None else precision / share,
            }
        )
    # Each of its rows has the precision at its own probability, with all ties flagged.
    own = np.sort(p[is_own])
    precisions = (own.size - own.searchsorted(own)) / (p.size - np.sort(p).searchsorted(own))
    return {"share": share, "average_precision": float(precisions.mean()), "thresholds": thresholds}
