"""Compare two models' answers on the same labelled rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from svmtree._inspection.segments import find_spread
from svmtree._inspection.tally import Z_95
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Label
from svmtree._utils.text import format_count
from svmtree._utils.warn import warn_caller

AUC_UP_TO_CLASSES = 30  # It needs every probability of every row.
_MOST_CHANGES = 1000  # That are listed. All are counted.


class Answers(NamedTuple):
    """One model's answers, with an entry for each row. Classes number the model's labels."""

    truth: Array
    guesses: Array
    own: Array  # The true class's probability, or NaN if the model lacks it.
    probabilities: Array  # Of all classes, or of none if they are many.
    is_trained_on: Array
    groups: Array  # As text, which is empty for a row without one.

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Array) -> "Answers":
        return Answers(*(each[rows] for each in self))


class Contender(NamedTuple):
    answers: Answers
    labels: Sequence[Label]


def compare_answers(new: Contender, old: Contender, rows: Array) -> Content:
    """Return the `against` entry of `explain.evaluate`. `rows` number the rows for a reader."""
    is_fresh = ~(new.answers.is_trained_on | old.answers.is_trained_on)
    n_left_out = int(np.count_nonzero(~is_fresh))
    if not is_fresh.any():
        raise ValueError(
            "One of the two models was trained on every one of these rows, so they cannot be "
            "compared here. Use rows that neither has seen."
        )
    if n_left_out:
        count = format_count(n_left_out, "row")
        warn_caller(f"The comparison leaves out {count} that one of the models was trained on.")
    new, old = (each._replace(answers=each.answers.take(is_fresh)) for each in (new, old))
    named = np.where(new.answers.groups != "", new.answers.groups, old.answers.groups)
    numbers = np.unique(named, return_inverse=True)[1]
    groups = np.where(named != "", numbers, named.size + np.arange(named.size))
    return _compare_labels(new, old, rows[is_fresh], groups) | {
        "rows_left_out": n_left_out,
        "log_loss": _compare_losses(new.answers, old.answers, groups),
        "auc": _compare_areas(new.answers, old.answers, groups),
    }


def _compare_labels(new: Contender, old: Contender, rows: Array, groups: Array) -> Content:
    truth, guesses, *_ = new.answers
    before = old.answers.guesses
    new_hits = guesses == truth
    old_hits = before == old.answers.truth
    gained = int(np.count_nonzero(new_hits & ~old_hits))
    lost = int(np.count_nonzero(old_hits & ~new_hits))
    places = {str(label): k for k, label in enumerate(new.labels)}
    as_new = np.array([places.get(str(label), -1) for label in old.labels])
    changed = np.flatnonzero((as_new[before] != guesses) & ~(new_hits & old_hits))
    # Rows that are now wrong matter most.
    listed = changed[np.argsort(~old_hits[changed], kind="stable")][:_MOST_CHANGES]
    low, high = _paired_interval(gained, lost, rows.size)
    if np.unique(groups).size < groups.size:
        wide = _find_interval(new_hits - 1.0 * old_hits, groups) or [-1.0, 1.0]
        low, high = max(-1.0, min(low, wide[0])), min(1.0, max(high, wide[1]))
    return {
        "accuracy": float(old_hits.mean()),
        "difference": (gained - lost) / rows.size,
        "interval": [low, high],
        "rows_gained": gained,
        "rows_lost": lost,
        "rows_changed": changed.size,
        "worse_classes": _list_worse_classes(new, new_hits, old_hits),
        "changes": [
            {
                "row": int(rows[k]),
                "label": new.labels[truth[k]],
                "old": old.labels[before[k]],
                "new": new.labels[guesses[k]],
            }
            for k in listed
        ],
    }


def _compare_losses(new: Answers, old: Answers, groups: Array) -> Content | None:
    both = ~np.isnan(new.own + old.own)
    losses = [-np.log(np.maximum(each.own[both], np.finfo(float).eps)) for each in (new, old)]
    return _compare_means(losses[0], losses[1], groups[both])


def _compare_areas(new: Answers, old: Answers, groups: Array) -> Content | None:
    """By DeLong's method: each row has its part in the area, and those parts are compared."""
    both = ~np.isnan(new.own + old.own)
    has_all = new.probabilities.size and old.probabilities.size
    if not has_all or np.unique(new.truth[both]).size < 2:
        return None
    areas = [share_area(each.probabilities[both], each.truth[both]) for each in (new, old)]
    return _compare_means(areas[0], areas[1], groups[both])


def share_area(probabilities: Array, truth: Array) -> Array:
    """Return a value for each row, whose mean is the AUC and whose spread is its noise."""
    parts = []
    for k in np.unique(truth):
        p = probabilities[:, k]
        is_own = truth == k
        share = is_own.mean()
        passed = rankdata(p)  # Less the rank on a row's own side, it counts the other side's.
        passed[is_own] = (passed[is_own] - rankdata(p[is_own])) / np.count_nonzero(~is_own)
        passed[~is_own] = 1 - (passed[~is_own] - rankdata(p[~is_own])) / np.count_nonzero(is_own)
        area = passed[is_own].mean()
        parts.append(area + (passed - area) / np.where(is_own, share, 1 - share))
    return np.mean(parts, 0)


def _compare_means(new: Array, old: Array, groups: Array) -> Content | None:
    interval = _find_interval(new - old, groups)
    if interval is None:
        return None
    means = {"new": float(new.mean()), "old": float(old.mean())}
    return means | {"difference": means["new"] - means["old"], "interval": interval}


def _find_interval(values: Array, groups: Array) -> list[float] | None:
    """Return the 95% interval of the mean, where the rows of a group may err together."""
    distinct, places = np.unique(groups, return_inverse=True)
    if distinct.size < 2:
        return None
    mean = float(values.mean())
    noise = float(np.linalg.norm(np.bincount(places, values - mean))) / values.size
    margin = find_spread(distinct.size) * noise
    return [mean - margin, mean + margin]


def _paired_interval(gained: int, lost: int, n_rows: int) -> list[float]:
    """Return the 95% interval of Bonett and Price, which adds one row to each kind of change."""
    n = n_rows + 2
    centre = (gained - lost) / n
    margin = Z_95 * math.sqrt(((gained + lost + 2) / n - centre**2) / n)
    return [max(-1.0, centre - margin), min(1.0, centre + margin)]


def _list_worse_classes(new: Contender, new_hits: Array, old_hits: Array) -> list[Content]:
    """Return the classes whose recall fell, those that lost the most rows first."""
    sizes, now, before = (
        np.bincount(new.answers.truth, each) for each in (None, new_hits, old_hits)
    )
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
