"""Find the label column and read its labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection

import numpy as np

from svmtree._tables import numbers
from svmtree._tables.cells import as_text, compose, first_spellings
from svmtree._tables.numbers import spelling_free
from svmtree._tables.table import Table, loose_name
from svmtree._utils.arrays import Array, InputData, Labels
from svmtree._utils.limits import MOST_CLASSES
from svmtree._utils.text import format_count, format_list

LABEL_NAMES = ("class", "label", "target", "labels", "category", "y")
TAGS_ADVICE = (
    "svmtree predicts one; the manual's page on text shows how to fit a model for each tag."
)
_MOST_LIST_COLUMNS = 4  # Beside the codes: a title, a parent, a level and a description.
_NO_LABEL = {"", "?"}
_USUALLY_NO_LABEL = {
    "NA",
    "N/A",
    "n/a",
    *numbers.EXCEL_ERRORS,
    "NaN",
    "nan",
    "null",
    "NULL",
    "<NA>",
    "\\N",
}


def named_target(table: Table, excluded: Collection[str] = ()) -> str | None:
    names = (name for name in reversed(table.columns) if name not in excluded)
    return next((name for name in names if loose_name(name).strip("@") in LABEL_NAMES[:4]), None)


def default_target(table: Table, excluded: Collection[str] = ()) -> str:
    """A column called class, label or target; otherwise the last that holds anything."""
    names = [name for name in table.columns if name not in excluded]
    if not names:
        raise table.fault("no column is left to be the label. Name it with --target.")
    called = named_target(table, excluded)
    if called:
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
    codes = all(re.fullmatch("[A-Z0-9]{1,4}", label) for label in others)
    return _NO_LABEL | (_USUALLY_NO_LABEL - {"NA"} if codes else _USUALLY_NO_LABEL)


def training_labels(
    table: Table,
    target: str,
    note: Callable[[str], None],
    named: bool = False,
    literal: bool = False,
    listed: bool = False,
) -> tuple[Array, Labels]:
    """Return the rows that have a label, and their labels as typed.

    `named` says that the user chose the column. With `literal`, only an empty cell is no label.
    With `listed`, a code list will check the labels.
    """
    if target in table.listed:
        raise table.fault(f"some rows have several labels. {TAGS_ADVICE}", None, target)
    distinct, places = table.distinct(target)
    absent = {""} if literal else absent_labels(distinct)
    rows = np.array([label not in absent for label in distinct])[places].nonzero()[0]
    dropped = len(table) - rows.size
    if dropped:
        markers = [repr(label) for label in distinct if label in absent]
        keep = ""
        if markers != [repr("")]:
            keep = " To keep them as classes, name it with both --target and --categorical."
        note(
            f"left out {format_count(dropped, 'row')} without a label "
            f"({format_list(markers)} in column {target!r}).{keep}"
        )
    merged = _merge_spellings([k for k in distinct if k not in absent], table.indexed, note)
    named = named or loose_name(target) in LABEL_NAMES[:2]
    if not listed:
        _check_classes(table, target, sorted(set(merged.values())), rows.size, named)
    return rows, np.array([merged.get(label) for label in distinct], object)[places[rows]]


def _merge_spellings(
    labels: list[str], by_value: bool, note: Callable[[str], None]
) -> dict[str, str]:
    """Map each label to its class. In LIBSVM files, which go `by_value`, 1 and +1.0 are one."""
    merged = first_spellings(labels)
    spellings = defaultdict(list)
    for label in dict.fromkeys(merged.values()):
        spellings[spelling_free(label)].append(label)
    if by_value:
        numeric = (same for key, same in spellings.items() if not isinstance(key, str))
        return merged | {label: same[0] for same in numeric for label in same}
    alike = [" and ".join(map(repr, same)) for same in spellings.values() if len(same) > 1]
    if alike:
        examples = format_list(alike, 3)
        note(f"these labels differ only in case or spelling, and stay distinct: {examples}.")
    return merged


def match_labels(y: InputData, classes: Labels, n_rows: int) -> Array:
    """Return each label's class index, or the number of classes for a label that they lack."""
    known = {
        key: code
        for code, label in enumerate(classes.tolist())
        for key in (compose(str(label)), label)
    }
    labels = np.asarray(y, object).ravel().tolist()
    codes = np.array(
        [known.get(each, known.get(compose(str(each)), classes.size)) for each in labels]
    )
    if codes.size != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {codes.size} labels.")
    if (codes == classes.size).all():
        raise ValueError(f"The model knows none of the labels in y, such as {labels[0]!r}.")
    return codes


def _check_classes(table: Table, target: str, classes: list[str], n_rows: int, named: bool) -> None:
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
    # Codes such as 10.11 look like measurements, but not in a column that is named as the label.
    most = min(1000, 0.1 * n_rows) if fractional and not named else 0.9 * n_rows
    if len(classes) > max(20, most) and not (named and _is_code_list(table, target)):
        kind = "measurements" if fractional else "identifiers"
        cause = f"its {len(classes):,} values in {n_rows:,} rows look like {kind}, not classes."
        raise table.fault(f"{cause} {advice}", None, target)


def _is_code_list(table: Table, target: str) -> bool:
    """Whether a few columns hold titles beside the labels, so that one row to a class will do."""
    others = [cells for name, cells in table.columns.items() if name != target]
    titled = (np.strings.count(as_text(cells[:200]), " ").astype(bool).mean() for cells in others)
    return len(others) <= _MOST_LIST_COLUMNS and max(titled, default=0) > 0.5
