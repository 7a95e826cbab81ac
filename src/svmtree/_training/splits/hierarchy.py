"""Read a user's grouping of the classes."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from svmtree._utils.arrays import Array, InputData, Label

_LISTS = (list, tuple, set, frozenset, np.ndarray)


class Grouping(NamedTuple):
    """A hierarchy of classes, as numbered groups of which group 0 is the root.

    Group g holds `members[g]`, which lists a class c as c and a later group h as -h.
    """

    members: list[list[int]]

    def classes(self) -> list[Array]:
        """Return an array of all the classes under each group."""
        found: list[Array] = [np.empty(0, np.int64)] * len(self.members)
        for group in reversed(range(len(found))):
            parts = [[m] if m >= 0 else found[-m] for m in self.members[group]]
            found[group] = np.concatenate([found[group], *parts])
        return found


def parse_hierarchy(
    hierarchy: InputData, labels: Sequence[Label], absent: Sequence[Label] = ()
) -> Grouping:
    """Check nested lists of labels, and return their grouping. None gives one flat group.

    Labels in `absent` have no weight, and are skipped.
    """
    if hierarchy is None:
        return Grouping([list(range(len(labels)))])
    codes: dict[Hashable, int | None] = dict.fromkeys(absent)
    codes.update((label, code) for code, label in enumerate(labels))
    members: list[list[int]] = []
    seen: set[Hashable] = set()
    lists = [hierarchy]
    seen_lists = set()
    for entries in lists:  # Grows as nested lists are met.
        if isinstance(entries, list) and entries and id(entries) in seen_lists:
            raise ValueError(f"hierarchy repeats the group {entries!r}.")
        seen_lists.add(id(entries))
        members.append([])
        is_set = isinstance(entries, set | frozenset)
        ordered = sorted(entries, key=repr) if is_set else entries  # A set's order varies by run.
        for entry in ordered:
            if isinstance(entry, _LISTS):
                members[-1].append(-len(lists))
                lists.append(entry)
            else:
                code = _claim_label(entry, codes, seen)
                if code is not None:
                    members[-1].append(code)
    lacking = [label for label in labels if label not in seen]
    if lacking:
        raise ValueError(
            f"hierarchy lacks {len(lacking)} of the labels: {', '.join(map(repr, lacking[:10]))}. "
            "Put labels whose place should be learned directly in the outer list."
        )
    return Grouping(members)


def _claim_label(
    label: Hashable, codes: dict[Hashable, int | None], seen: set[Hashable]
) -> int | None:
    """Add a known label to `seen`, once only, and return its class, or None if it is absent."""
    if isinstance(label, dict) or label not in codes:
        raise ValueError(f"hierarchy names the label {label!r}, which is not in y.")
    if label in seen:
        raise ValueError(f"hierarchy repeats the label {label!r}.")
    seen.add(label)
    return codes[label]
