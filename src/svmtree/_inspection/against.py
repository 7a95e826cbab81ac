"""Compare two models' answers on the same labelled rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svmtree._inspection.tally import Z_95
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Label

_MOST_CHANGES = 1000  # That are listed. All are counted.


class Answers(NamedTuple):
    """One model's answers. The arrays have shape (n_rows,), and number `labels`."""

    truth: Array
    guesses: Array
    labels: Sequence[Label]


def compare_answers(new: Answers, old: Answers, rows: Array) -> Content:
    """Return the `against` entry of `explain.evaluate`. `rows` number the rows for a reader."""
    new_hits = new.guesses == new.truth
    old_hits = old.guesses == old.truth
    gained = int(np.count_nonzero(new_hits & ~old_hits))
    lost = int(np.count_nonzero(old_hits & ~new_hits))
    places = {str(label): k for k, label in enumerate(new.labels)}
    as_new = np.array([places.get(str(label), -1) for label in old.labels])
    changed = np.flatnonzero((as_new[old.guesses] != new.guesses) & ~(new_hits & old_hits))
    # Rows that are now wrong matter most.
    listed = changed[np.argsort(~old_hits[changed], kind="stable")][:_MOST_CHANGES]
    return {
        "accuracy": float(old_hits.mean()),
        "difference": (gained - lost) / rows.size,
        "interval": _paired_interval(gained, lost, rows.size),
        "rows_gained": gained,
        "rows_lost": lost,
        "rows_changed": changed.size,
        "worse_classes": _list_worse_classes(new, new_hits, old_hits),
        "changes": [
            {
                "row": int(rows[k]),
                "label": new.labels[new.truth[k]],
                "old": old.labels[old.guesses[k]],
                "new": new.labels[new.guesses[k]],
            }
            for k in listed
        ],
    }


def _paired_interval(gained: int, lost: int, n_rows: int) -> list[float]:
    """Return the 95% interval of Bonett and Price, which adds one row to each kind of change."""
    n = n_rows + 2
    centre = (gained - lost) / n
    margin = Z_95 * math.sqrt(((gained + lost + 2) / n - centre**2) / n)
    return [max(-1.0, centre - margin), min(1.0, centre + margin)]


def _list_worse_classes(new: Answers, new_hits: Array, old_hits: Array) -> list[Content]:
    """Return the classes whose recall fell, those that lost the most rows first."""
    sizes, now, before = (np.bincount(new.truth, each) for each in (None, new_hits, old_hits))
    worse = np.flatnonzero(now < before)
    return [
        {
            "label": new.labels[k],
            "rows": int(sizes[k]),
            "old_recall": float(before[k] / sizes[k]),
            "recall": float(now[k] / sizes[k]),
        }
        for k in worse[(now - before)[worse].argsort(kind="stable")]
    ]
