"""A model's answers on rows that it did not train on, from which every guarantee is worked out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtree._model.ranking import Ranking
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array
from svmtree._utils.fields import Fields, require

RANKED_CLASSES = 16  # Of each row. Sums under a parent code count only these.
MOST_ROWS = 20_000


@dataclass(frozen=True)
class HeldOut:
    """It holds no features, so any level of confidence can be chosen when predicting."""

    ranking: Ranking  # Its `own` is the true class's probability.
    truth: Array  # Each row's class, or -1 for a label that the scoring model lacked.
    fresh: bool = False  # Whether this very model scored them, and not its twin in a fold.

    @classmethod
    def join(cls, parts: list[tuple[Ranking, Array]], fresh: bool = False) -> Self | None:
        """Return the record of some rankings with their true classes, or None without rows."""
        if not (n_rows := sum(truth.size for _, truth in parts)):
            return None
        rows = np.sort(np.random.default_rng(0).permutation(n_rows)[:MOST_ROWS])
        width = min(ranking.classes.shape[1] for ranking, _ in parts)
        cut = [
            (r.classes[:, :width], r.probabilities[:, :width], r.own * (t >= 0), r.fit, t)
            for r, t in parts
        ]
        classes, p, own, fit, truth = (
            np.concatenate(each)[rows] for each in zip(*cut, strict=True)
        )
        return cls(Ranking(classes.astype(np.int32), p.astype(np.float32), own, fit), truth, fresh)

    def serialize(self) -> Content:
        classes, probabilities, own, fit = self.ranking
        arrays = {"classes": classes, "probabilities": probabilities, "own": own, "fit": fit}
        return arrays | {"truth": self.truth, "fresh": self.fresh}

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int) -> Self:
        truth = fields.array("truth", np.int64, None)
        classes = fields.indices("classes", n_classes, truth.size, None, dtype=np.int32)
        require(classes.size and -1 <= truth.min() <= truth.max() < n_classes, "truth")
        probabilities = fields.array("probabilities", np.float32, *classes.shape)
        own, fit = (fields.array(name, np.float64, truth.size) for name in ("own", "fit"))
        require(
            all(0 <= p.min() <= p.max() <= 1.001 for p in (probabilities, own)), "held-out rows"
        )
        return cls(Ranking(classes, probabilities, own, fit), truth, fields.value("fresh", bool))
