"""Count a model's hits and misses, in memory that does not grow with the rows."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Label, Matrix

_BINS = 10


class Tally:
    """Running totals for a confusion matrix and a calibration curve."""

    def __init__(self) -> None:
        self.pairs: Counter[tuple[int, int]] = Counter()  # By true and predicted class.
        self._bins = np.zeros((3, _BINS))  # Rows, summed confidence and hits in each bin.

    def add(self, truth: Array, predicted: Array, confidence: Array) -> None:
        """Count a batch, given each row's true class, prediction and the latter's probability."""
        self.pairs.update(zip(truth.tolist(), predicted.tolist(), strict=True))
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

    def figures(self, labels: Sequence[Label], most_confused: int = 10) -> Content:
        """Return overall scores, each class's precision and recall, and the commonest mistakes.

        `labels` names every true class, also those that the model lacks.
        """
        true, predicted, counts = np.array([(*pair, count) for pair, count in self.pairs.items()]).T
        rows, calls = (np.bincount(each, counts, len(labels)) for each in (true, predicted))
        hits = np.bincount(true, counts * (true == predicted), len(labels))
        misses = sorted((-count, pair) for pair, count in self.pairs.items() if pair[0] != pair[1])
        return {
            "rows": int(rows.sum()),
            "accuracy": float(hits.sum() / rows.sum()),
            "balanced_accuracy": float(np.mean(hits[rows > 0] / rows[rows > 0])),
            "calibration_error": float(np.abs(self._bins[1] - self._bins[2]).sum() / rows.sum()),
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


class Evaluation(NamedTuple):
    """A model's results on a labelled file."""

    tally: Tally
    labels: list[str]  # The model's, and then those that only the file has.
    X: Matrix  # With `truth`, as many of the labelled rows as were asked for.
    truth: Array
