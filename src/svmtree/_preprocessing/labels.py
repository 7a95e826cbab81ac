"""Find the label column and read its labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection

import numpy as np

from svmtree._preprocessing import numbers
from svmtree._preprocessing.numbers import factorize, spelling_free
from svmtree._preprocessing.table import Table, as_text, loose_name
from svmtree._utils.arrays import Array
from svmtree._utils.limits import MOST_CLASSES
from svmtree._utils.text import format_count, format_list

LABEL_NAMES = ("class", "label", "target", "labels", "category", "y")
_NO_LABEL = {"", "?"}
_USUALLY_NO_LABEL = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>", "\\N"}


def named_target(table: Table, excluded: Collection[str] = ()) -> str | None:
    names = (name for name in reversed(table.columns) if name not in excluded)
    return next((name for name in names if loose_name(name).strip("@") in LABEL_NAMES[:4]), None)


def default_target(table: Table, excluded: Collection[str] = ()) -> str:
    """A column called class, label or target; otherwise the last that holds anything."""
    names = [name for name in table.columns if name not in excluded]
    if not names:
        raise table.fault("no column is left to be the label. Name it with --target.")
    if called := named_target(table, excluded):
        return called
    shares = ((name, np.mean(as_text(table.columns[name]) != "")) for name in reversed(names))
    last, filled = next((each for each in shares if each[1]), (names[-1], 1))
    if filled < 0.5 and loose_name(last) not in LABEL_NAMES:
        raise table.fault(
            f"the last column, {last!r}, is mostly empty. Name the label with --target."
        )
    return last


def absent_labels(labels: Collection[str]) -> set[str]:
    """Those that stand for "no label". NA is a real one among other codes such as EU and AS."""
    others = [label for label in labels if label not in _NO_LABEL | _USUALLY_NO_LABEL]
    if others and all(map(numbers.is_number, others)):
        return {label for label in labels if numbers.is_marker(label)}
    codes = all(re.fullmatch("[A-Z]{2,4}", label) for label in others)
    return _NO_LABEL | (_USUALLY_NO_LABEL - {"NA"} if codes else _USUALLY_NO_LABEL)


def training_labels(table: Table, target: str, note: Callable[[str], None]) -> tuple[Array, Array]:
    """The rows that have a label, and their labels as typed."""
    distinct, places = factorize(as_text(table.column(target)))
    absent = absent_labels(distinct)
    labelled = np.array([label not in absent for label in distinct])
    rows = labelled[places].nonzero()[0]
    if dropped := len(table) - rows.size:
        markers = format_list([repr(label) for label in distinct if label in absent])
        note(
            f"left out {format_count(dropped, 'row')} without a label ({markers} in column {target!r})."
        )
    spellings = defaultdict(list)
    for label in (label for label in distinct if label not in absent):
        spellings[spelling_free(label)].append(label)
    if table.indexed:  # In LIBSVM files 1, +1 and 1.0 are one class.
        first = {
            s: same[0] for key, same in spellings.items() if not isinstance(key, str) for s in same
        }
        distinct = [first.get(label, label) for label in distinct]
    elif alike := [" and ".join(map(repr, same)) for same in spellings.values() if len(same) > 1]:
        note(
            f"these labels differ only in case or spelling, and stay distinct: {format_list(alike, 3)}."
        )
    _check_classes(table, target, sorted(set(distinct) - absent), rows.size)
    return rows, np.array(distinct, object)[places[rows]]


def _check_classes(table: Table, target: str, classes: list[str], n_rows: int) -> None:
    advice = "Name the label column with --target."
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "no label"
        raise table.fault(f"it holds {found}, and two classes are needed. {advice}", None, target)
    if len(classes) > MOST_CLASSES:
        cause = f"its {len(classes):,} labels exceed the limit of {MOST_CLASSES:,} classes."
        raise table.fault(f"{cause} {advice}", None, target)
    values = [
        numbers.parse_number(label) or numbers.parse_number(label, ",") for label in classes[:1000]
    ]
    fractional = (
        sum(value is not None and not value.is_integer() for value in values) > len(values) / 2
    )
    if len(classes) > max(20, n_rows * (0.1 if fractional else 0.9)) or (
        fractional and len(classes) > 1000
    ):
        kind = "measurements" if fractional else "identifiers"
        cause = f"its {len(classes):,} values in {n_rows:,} rows look like {kind}, not classes."
        raise table.fault(f"{cause} {advice}", None, target)
