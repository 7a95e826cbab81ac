"""Choose the run-off's classifiers from the short lists that the tree produces."""

import numpy as np
import scipy.sparse as sp

from svmtree._model.runoff import Rerankers
from svmtree._solvers.learner import Problems
from svmtree._utils.arrays import Array, concatenate_ranges, offsets_from_sizes

_PAIRS_PER_CLASS = 10  # Keeps the run-off's size linear in the classes, not quadratic.


def suits_scorers(rows_per_class: float, dimensions: int) -> bool:
    """Return whether one scorer for each class is likely to beat pairwise classifiers.

    With fewer rows to a class than features, as in text, one class is easy to tell from many, and a
    pair has too few rows to learn from. Otherwise pairs are the easier problems.
    """
    return rows_per_class <= dimensions


def choose_pairs(lists: Array, rows: Array, classes: Array) -> tuple[Rerankers, Problems, float]:
    """Return the pairs most often listed together, their problems, and their coverage.

    Coverage is their share of all meetings in `lists`, shape (n_lists, list_length). Each pair is
    to be trained on its own classes among `rows`, which is sorted and holds every class. `classes`
    has the class of every training row.
    """
    n_classes = int(classes[-1]) + 1
    i, j = np.triu_indices(lists.shape[1], 1)
    a = lists[:, i]
    b = lists[:, j]
    keys = np.minimum(a, b, dtype=np.int64) * n_classes + np.maximum(a, b)
    both = b >= 0
    keys, places = np.unique(keys[both], return_inverse=True)
    # Meeting near the top of a list counts for more.
    votes = np.bincount(places, np.broadcast_to(1 / (i + j), both.shape)[both])
    kept = (-votes).argsort(kind="stable")[: _PAIRS_PER_CLASS * n_classes]
    keys = np.sort(keys[kept])
    coverage = votes[kept].sum() / votes.sum() if votes.size else 1.0
    members = np.column_stack(np.divmod(keys, n_classes))
    offsets = offsets_from_sizes(np.bincount(classes[rows]))
    return Rerankers(n_classes, keys), pair_problems(members, rows, offsets), float(coverage)


def pair_problems(pairs: Array, rows: Array, class_offsets: Array) -> Problems:
    """Return a problem for each of `pairs`, shape (n_pairs, 2): its first class is positive.

    `class_offsets` says where each class begins in `rows`.
    """
    members = pairs.ravel()
    sizes = np.diff(class_offsets)[members]
    signs = np.tile([1.0, -1.0], len(pairs)).repeat(sizes)
    places = concatenate_ranges(class_offsets[members], sizes)
    return Problems(rows[places], signs, offsets_from_sizes(sizes)[::2].copy())


def choose_scorers(lists: Array, rows: Array, classes: Array) -> tuple[Rerankers, Problems]:
    """Return a scorer for each class, and its problem: the class against the rows that list it.

    `lists` has a short list for each of `rows`.
    """
    n_classes = int(classes[-1]) + 1
    own = classes[rows, None].astype(lists.dtype)
    entries = np.hstack([own, np.where(lists == own, -1, lists)])
    listed = entries >= 0
    offsets = offsets_from_sizes(listed.sum(1))
    signs = np.full(offsets[-1], -1, np.int8)
    signs[offsets[:-1]] = 1
    by_class = sp.csr_array((signs, entries[listed], offsets), (rows.size, n_classes)).tocsc()
    problems = Problems(
        rows[by_class.indices], by_class.data.astype(float), by_class.indptr.astype(np.int64)
    )
    return Rerankers(n_classes, None), problems
