"""Read a user's grouping of the classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svmtree._utils.arrays import Array

_LISTS = (list, tuple, set, frozenset, np.ndarray)


class Grouping(NamedTuple):
    """Group g holds `members[g]`: a class c as c, a later group h as -h. Group 0 is the root."""

    members: list[list[int]]

    def classes(self) -> list[Array]:
        """All classes under each group."""
        found: list[Array] = [np.empty(0, np.int64)] * len(self.members)
        for group in reversed(range(len(found))):
            parts = [[m] if m >= 0 else found[-m] for m in self.members[group]]
            found[group] = np.concatenate([found[group], *parts])
        return found


def parse_hierarchy(hierarchy: Any, labels: Sequence[Any], absent: Sequence[Any] = ()) -> Grouping:
    """Check nested lists against the labels. Labels in `absent` have no weight, and are skipped."""
    if hierarchy is None:
        return Grouping([list(range(len(labels)))])
    codes: dict[Any, int | None] = dict.fromkeys(absent)
    codes.update((label, code) for code, label in enumerate(labels))
    members: list[list[int]] = []
    seen: set[Any] = set()
    lists, seen_lists = [hierarchy], set()
    for entries in lists:  # Grows as nested lists are met.
        if isinstance(entries, list) and entries and id(entries) in seen_lists:
            raise ValueError(f"hierarchy repeats the group {entries!r}.")
        seen_lists.add(id(entries))
        members.append([])
        for entry in sorted(entries, key=repr) if isinstance(entries, set | frozenset) else entries:
            if isinstance(entry, _LISTS):
                members[-1].append(-len(lists))
                lists.append(entry)
            elif (code := _code(entry, codes, seen)) is not None:
                members[-1].append(code)
    if lacking := [label for label in labels if label not in seen]:
        raise ValueError(
            f"hierarchy lacks {len(lacking)} of the labels: {', '.join(map(repr, lacking[:10]))}. "
            "Put labels whose place should be learned directly in the outer list."
        )
    return Grouping(members)


def _code(label: Any, codes: dict[Any, int | None], seen: set[Any]) -> int | None:
    if isinstance(label, dict) or label not in codes:
        raise ValueError(f"hierarchy names the label {label!r}, which is not in y.")
    if label in seen:
        raise ValueError(f"hierarchy repeats the label {label!r}.")
    seen.add(label)
    return codes[label]
