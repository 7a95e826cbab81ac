"""Count a model's hits and misses, in memory that does not grow with the rows."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from svmtree._model.ranking import Ranking
from svmtree._trust.guarantees import CodeList
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Label

Z_95 = 1.959963984540054  # Standard errors on each side of a 95% interval.
_BINS = 10  # Of the calibration curve. More would leave each too few rows to judge by.
_THRESHOLDS = expit(np.linspace(-8, 24, 641))  # Fine near 1, where a precision is decided.
_PRECISIONS = (0.8, 0.9, 0.95, 0.98, 0.99)  # Those for which the share automated is reported.


class Tally:
    """Running totals for a confusion matrix and a calibration curve."""

    def __init__(self) -> None:
        self.pairs: Counter[tuple[int, int]] = Counter()  # By true and predicted class.
        self._bins = np.zeros((3, _BINS))  # Rows, summed confidence and hits in each bin.
        # Rows and hits, by the thresholds passed.
        self._above = np.zeros((2, _THRESHOLDS.size + 1))
        self._top_hits = 0
        self._losses = np.zeros(2)  # The rows whose label the model has, and their summed log loss.

    def add(self, truth: Array, best: Ranking, known: Array) -> None:
        """Count a batch, given its best few classes. `known` marks labels that the model has."""
        predicted = best.classes[:, 0]
        confidence = best.probabilities[:, 0]
        self._top_hits += int(np.count_nonzero(best.classes == truth[:, None]))
        own = np.maximum(best.own[known], np.finfo(float).eps)  # As scikit-learn clips it.
        self._losses += [own.size, -np.log(own).sum()]
        self.pairs.update(zip(truth.tolist(), predicted.tolist(), strict=True))
        passed = _THRESHOLDS.searchsorted(confidence)
        self._above += [
            np.bincount(passed, each, _THRESHOLDS.size + 1) for each in (None, truth == predicted)
        ]
        places = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
        self._bins += [
            np.bincount(places, each, _BINS) for each in (None, confidence, truth == predicted)
        ]

    def calibration(self) -> list[dict[str, float]]:
        """Return the rows, mean probability and accuracy in each tenth of the probability scale.

        Tenths without rows are left out.
        """
        return [
            {"rows": int(rows), "probability": stated / rows, "accuracy": right / rows}
            for rows, stated, right in self._bins.T.tolist()
            if rows
        ]

    def automation_curve(self) -> Array:
        """Return the share of rows answered, surest first, and the precision, shape (2, n)."""
        rows, hits = self._above[:, self._above[0] > 0][:, ::-1].cumsum(1)
        return np.array([rows / rows[-1], hits / rows])

    def levels(self, codes: CodeList) -> list[Content]:
        """Return the accuracy at each level of a code list from the top, and last on the labels."""
        true, predicted, counts = np.array([(*pair, count) for pair, count in self.pairs.items()]).T
        known = true < codes.levels.size
        found = []
        true = np.where(known, true, 0)
        for level in range(codes.levels.max() + 1):
            a, b = (
                codes.chains[c, np.maximum(codes.levels[c] - level, 0)] for c in (true, predicted)
            )
            found.append(
                {"level": level + 1, "accuracy": float(counts @ (known & (a == b)) / counts.sum())}
            )
        return found

    def figures(self, labels: Sequence[Label], most_confused: int = 10) -> Content:
        """Return overall scores, each class's precision and recall, and the commonest mistakes.

        `labels` names every true class, also those that the model lacks.
        """
        true, predicted, counts = np.array([(*pair, count) for pair, count in self.pairs.items()]).T
        rows, calls = (np.bincount(each, counts, len(labels)) for each in (true, predicted))
        hits = np.bincount(true, counts * (true == predicted), len(labels))
        misses = sorted((-count, pair) for pair, count in self.pairs.items() if pair[0] != pair[1])
        met = rows + calls > 0
        shares, precisions = self.automation_curve()
        return {
            "rows": int(rows.sum()),
            "accuracy": float(hits.sum() / rows.sum()),
            "accuracy_interval": wilson_interval(hits.sum(), rows.sum()),
            "majority_share": float(rows.max() / rows.sum()),
            "top5_accuracy": float(self._top_hits / rows.sum()),
            "macro_f1": float(np.mean(2 * hits[met] / (rows + calls)[met])),
            "log_loss": float(self._losses[1] / self._losses[0]) if self._losses[0] else None,
            "balanced_accuracy": float(np.mean(hits[rows > 0] / rows[rows > 0])),
            "calibration_error": float(np.abs(self._bins[1] - self._bins[2]).sum() / rows.sum()),
            "automation": [
                {"precision": level, "share": float(shares[precisions >= level].max(initial=0))}
                for level in _PRECISIONS
            ],
            "classes": [
                {
                    "label": label,
                    "rows": int(n),
                    "precision": hit / called if called else None,
                    "recall": hit / n if n else None,
                }
                for label, n, called, hit in zip(
                    labels, rows.tolist(), calls.tolist(), hits.tolist(), strict=True
                )
            ],
            "confusions": [
                {"label": labels[a], "prediction": labels[b], "rows": -count}
                for count, (a, b) in misses[:most_confused]
            ],
        }


def wilson_interval(hits: float, n_rows: float) -> list[float]:
    """Return the 95% interval of a share, which holds near 0 and 1 too."""
    centre = hits + Z_95**2 / 2
    margin = Z_95 * math.sqrt(hits * (n_rows - hits) / n_rows + Z_95**2 / 4)
    return [float(np.clip((centre + side * margin) / (n_rows + Z_95**2), 0, 1)) for side in (-1, 1)]
