"""Read what a person said of each row of a review sheet, and which rows are a fair sample."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmtree._io.review.record import (
    CORRECTION,
    OK,
    PREDICTION,
    RecordedRow,
    SheetRecord,
    make_keys,
)
from svmtree._io.review.tabs import Tabs, find_corrections, is_ours
from svmtree._tables import dates, numbers
from svmtree._tables.cells import as_text, compose, text_cells
from svmtree._tables.code_book import CodeBook
from svmtree._tables.table import DataError, Table, loose_name
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count, format_list, shorten
from svmtree._utils.warn import warn_caller

_MOST_FAULTS = 50  # That are spelled out.
# The columns that a sheet without a record got from the model, in their loose form.
_OURS = re.compile(
    r"(prediction|bestguess|top\d+|similar\d|choice\d+)(title|label|probability)?"
    r"|.*bymodel|set|novelty|why|group(probability)?|probability.+"
)


class Audit(NamedTuple):
    """A random sample of a batch, every row of which a person has judged."""

    n_rows: int
    n_automatic: int
    n_right: int  # Of the automatic answers.
    precision: float | None  # That was asked for.

    def describe(self) -> str:
        rows = format_count(self.n_rows, "row")
        if not (self.n_automatic and self.precision):
            return f"{rows}, none of them answered automatically"
        return (
            f"{rows}; {self.n_right / self.n_automatic:.1%} of their {self.n_automatic:,} "
            f"automatic answers were right, where {100 * self.precision:g}% was asked for"
        )


class Judgements(NamedTuple):
    """The distinct inputs that a person has judged. The arrays have an entry for each."""

    table: Table  # The inputs, with numbers and dates in a spelling that has one reading.
    keys: list[str]
    key_columns: list[str]
    labels: list[str]
    places: list[str]  # In the sheet, for messages.
    confirmed: Array  # Marks those that merely agree with the model.
    fair_counts: Array  # How many rows of a fair sample each stands for, or 0.
    audit: Audit | None


class Vocabulary:
    """The labels that may be typed: as a code, as a title, or as both."""

    def __init__(self, book: CodeBook, classes: Collection[str], is_listed: bool) -> None:
        self._parents = set(book.parents.values()) - set(classes)
        self._where = "in the code list" if is_listed else "a label of the training rows"
        self.labels = {*book.leaves, *classes}
        self._has_ok = any(label.casefold() == OK for label in self.labels)
        self._meanings = defaultdict(set)
        for code in [*self.labels, *self._parents]:
            for spelling in code, book.titles.get(code, ""), book.describe(code):
                self._meanings[_plain(spelling)].add(code)

    def confirms(self, typed: str) -> bool:
        return typed.casefold() == OK and not self._has_ok

    def look_up(self, typed: str) -> str:
        """Return the label, or raise a `LookupError` that says why there is none."""
        if typed in self.labels:
            return typed
        found = {typed} if typed in self._parents else self._meanings.get(_plain(typed), set())
        full = sorted(found - self._parents)
        if len(full) == 1:
            return full[0]
        if full:
            raise LookupError(f"{shorten(typed)!r} could mean {format_list(full)}")
        if found:
            raise LookupError(f"{shorten(typed)!r} is a parent, and no full code")
        raise LookupError(f"the correction {shorten(typed)!r} is not {self._where}")


class _Typed(NamedTuple):
    """One cell that a person has filled in."""

    table: Table
    row: int
    label: str


class _Answer(NamedTuple):
    """What stands in one row where a person may have typed."""

    typed: list[str]  # Under each column of corrections.
    shown: str | None  # Under the prediction, unless that column is gone.
    title: str  # Of the prediction.


def list_known_titles(tabs: Tabs) -> dict[str, str]:
    """Return the codes of the model that wrote a sheet, with their titles, as far as it shows."""
    if tabs.record:
        return tabs.record.titles
    known: dict[str, str] = {}
    for table in tabs.tables:
        for name in filter(re.compile(r"top\d+").fullmatch, table.columns):
            titles = _read_cells(table, f"{name}_title")
            known |= dict(zip(_read_cells(table, name), titles, strict=True))
    return known


def read_judgements(
    tabs: Tabs,
    target: str,
    vocabulary: Vocabulary,
    note: Callable[[str], None],
    wanted: Collection[str] | None,
) -> Judgements:
    """Return the judged rows. All the faults of the sheet are raised as one error.

    Without a record, only the `wanted` columns tell inputs apart, so that a kept id does not.
    """
    record = tabs.record or SheetRecord()
    faults: list[str] = []
    votes: dict[str, list[_Typed]] = defaultdict(list)
    rows = dict(record.rows)
    titles = list_known_titles(tabs)
    for table in tabs.tables:
        column, *further = _choose_columns(table, tabs.record, target, wanted or ())
        _note_unread(table, [column, *further, *record.columns, *(wanted or ())], note)
        answers = _read_answers(table, [column, *further])
        table = replace(table, columns={n: c for n, c in table.columns.items() if n not in further})
        table, names = _take_inputs(table, column, tabs.record, target)
        if wanted and tabs.record is None:
            names = [n for n in names if loose_name(n) in map(loose_name, wanted)] or names
        keys = make_keys(_read_cells(table, name) for name in names)
        if tabs.record is None:
            rows = _infer_rows(table, keys) | rows
        for row, (answer, key) in enumerate(zip(answers, keys, strict=True)):
            try:
                label = _judge_row(answer, rows.get(key), titles, vocabulary)
            except LookupError as error:
                faults.append(f"{_locate(table, row, tabs)}: {error.args[0]}")
            else:
                if label:
                    votes[key].append(_Typed(table, row, label))
    winners = {key: _settle(own, names, tabs, faults) for key, own in votes.items()}
    _raise_faults(tabs.tables[0], faults)
    if not winners:
        note(f"{table.source}: no row has a correction. Was the sheet saved?")
    _warn_of_changed_inputs([v for key in votes if key not in rows for v in votes[key]], tabs)
    is_sheet = bool(find_corrections(table))
    counts, audit = _find_fair_rows(record, rows if is_sheet else {}, winners)
    inputs = _gather_inputs(list(winners.values()), table, column, tabs.record)
    labels = [typed.label for typed in winners.values()]
    confirmed = [key in rows and rows[key].guess == typed.label for key, typed in winners.items()]
    places = [_locate(typed.table, typed.row, tabs) for typed in winners.values()]
    return Judgements(
        inputs, list(winners), names, labels, places, np.array(confirmed, bool), counts, audit
    )


def _choose_columns(
    table: Table, record: SheetRecord | None, target: str, wanted: Collection[str]
) -> list[str]:
    """Return the columns of corrections. Only a plain table may have them under the target."""
    inputs = record.columns if record else [n for n in wanted if loose_name(n) != CORRECTION]
    found = find_corrections(table, inputs)
    if not found and (record or is_ours(table.columns)):
        raise table.fault(
            f"the heading {CORRECTION!r} is missing. Put it back above the corrections. "
            f"The columns are {format_list(table.names, 12)}."
        )
    return found or [table.find(target)]


def _note_unread(table: Table, read: list[str], note: Callable[[str], None]) -> None:
    """A heading such as "correction notes" may stand above codes or above remarks."""
    for name in table.columns:
        is_alike = CORRECTION in loose_name(name) and not name.endswith("_given")
        if is_alike and name not in read and any(_read_cells(table, name)):
            note(
                f"{table.source}: the column {name!r} is not read. "
                f"If it holds codes, head it {CORRECTION!r} too."
            )


def _warn_of_changed_inputs(changed: list[_Typed], tabs: Tabs) -> None:
    if changed:
        places = ", ".join(_locate(typed.table, typed.row, tabs) for typed in changed)
        warn_caller(
            f"{_name_file(changed[0].table)}, {places}: the input was changed or added, so the "
            "correction holds only for the new wording. Restore it to reach the batch's row."
        )


def _take_inputs(
    table: Table, column: str, record: SheetRecord | None, target: str
) -> tuple[Table, list[str]]:
    """Return the tab under the recorded names, and the columns that tell its inputs apart."""
    if record is None:
        return table, [name for name in _list_inputs(table, column) if name != target]
    present = {loose_name(name): name for name in table.columns}
    lacking = [name for name in record.columns if loose_name(name) not in present]
    if lacking:
        raise table.fault(f"the sheet has lost the columns {format_list(lacking)}.")
    renames = {present[loose_name(n)]: n for n in record.columns if n not in table.columns}
    return table.rename(renames), [name for name, own in record.columns.items() if own.is_key]


def _list_inputs(table: Table, column: str) -> list[str]:
    """Without a record, a sheet's own columns are known by their names."""
    names = [name for name in table.columns if name != column]
    if not find_corrections(table):
        return names
    ours = {name for name in names if _OURS.fullmatch(loose_name(name))}
    if "best_guess" in names and "answer_by_model" not in names:
        ours.add("answer")
    return [name for name in names if name not in ours or f"{name}_by_model" in names]


def _read_cells(table: Table, name: str) -> list[str]:
    found = (cells for own, cells in table.columns.items() if loose_name(own) == loose_name(name))
    cells = table.columns[name] if name in table.columns else next(found, None)
    return [""] * len(table) if cells is None else list(map(compose, as_text(cells).tolist()))


def _read_answers(table: Table, columns: list[str]) -> list[_Answer]:
    shown = _find_result(table, PREDICTION)
    predictions: list[str | None] = [None] * len(table)
    if shown and shown not in columns:
        predictions = list(_read_cells(table, shown))
    title = _find_result(table, f"{PREDICTION}title")
    titles = _read_cells(table, title) if title else [""] * len(table)
    typed = map(list, zip(*(_read_cells(table, name) for name in columns), strict=True))
    return list(map(_Answer, typed, predictions, titles))


def _find_result(table: Table, loose: str) -> str | None:
    """Return a column of the model's, which has a suffix if an input has its name."""
    names = {loose_name(name): name for name in table.columns}
    return names.get(f"{loose}bymodel") or names.get(loose)


def _infer_rows(table: Table, keys: list[str]) -> dict[str, RecordedRow]:
    """Return what a record would say, as far as the sheet's own columns show it."""
    counts = Counter(keys)
    shown, best, top = (_read_cells(table, name) for name in (PREDICTION, "best_guess", "top1"))
    rows = {}
    for key, prediction, guess, first in zip(keys, shown, best, top, strict=True):
        # Under a precision, a prediction may differ from the likeliest label for good reasons.
        written = prediction if guess or not first else first
        rows[key] = RecordedRow(written, guess or first or prediction, False, counts[key], 0)
    return rows


def _judge_row(
    answer: _Answer, recorded: RecordedRow | None, titles: dict[str, str], vocabulary: Vocabulary
) -> str:
    """Return the label that a row was given, or "" for none."""
    typed = list(filter(None, answer.typed))
    if recorded and all(map(vocabulary.confirms, typed)):
        _require_untouched(answer, recorded.shown, titles)
    prediction = (recorded.shown or recorded.guess) if recorded else answer.shown
    labels = {_interpret(cell, prediction, vocabulary) for cell in typed}
    if len(labels) > 1:
        raise LookupError(f"its corrections {format_list(sorted(labels))} disagree")
    return next(iter(labels), "")


def _require_untouched(answer: _Answer, written: str, titles: dict[str, str]) -> None:
    advice = "type it as a correction"
    if answer.shown not in (None, "", written):
        raise LookupError(f"the prediction was changed to {shorten(answer.shown)!r}; {advice}")
    title = titles.get(written) if written else ""  # A parent's title is not known.
    if title is None or not any(titles.values()):
        return
    if _plain(answer.title) not in ("", _plain(compose(title))):
        raise LookupError(f"the title was changed to {shorten(answer.title)!r}; {advice}")


def _interpret(typed: str, prediction: str | None, vocabulary: Vocabulary) -> str:
    if not vocabulary.confirms(typed):
        return vocabulary.look_up(typed)
    if not prediction:
        raise LookupError(f"there is no prediction for {typed!r} to confirm")
    return vocabulary.look_up(prediction)


def _settle(votes: list[_Typed], names: list[str], tabs: Tabs, faults: list[str]) -> _Typed:
    """Return the label that most equal rows were given. Any others are named."""
    ranked = Counter(typed.label for typed in votes).most_common()
    winner = next(typed for typed in votes if typed.label == ranked[0][0])
    if len(ranked) == 1:
        return winner
    text = shorten(" | ".join(_read_cells(winner.table, name)[winner.row] for name in names))
    others = [_locate(v.table, v.row, tabs) for v in votes if v.label != winner.label]
    found = f"{format_list(others)}: {text!r} has another correction than in"
    if ranked[0][1] == ranked[1][1]:
        faults.append(f"{found} {_locate(winner.table, winner.row, tabs)}")
    else:
        warn_caller(
            f"{winner.table.source}, {found} most of its rows, so it gets {winner.label!r}."
        )
    return winner


def _locate(table: Table, row: int, tabs: Tabs) -> str:
    place = f"{table.unit} {table.lines[row]}"
    return place if len(tabs.tables) == 1 else f"{table.source.rpartition(', ')[2]} {place}"


def _name_file(table: Table) -> str:
    return table.source.partition(", tab ")[0]


def _raise_faults(table: Table, faults: list[str]) -> None:
    if faults:
        rest = len(faults) - _MOST_FAULTS
        listed = "; ".join(faults[:_MOST_FAULTS] + [f"and {rest:,} more"] * (rest > 0))
        raise DataError(_name_file(table), f"{format_count(len(faults), 'fault')}: {listed}.")


def _find_fair_rows(
    record: SheetRecord, rows: dict[str, RecordedRow], winners: dict[str, _Typed]
) -> tuple[Array, Audit | None]:
    """A whole batch or an audit is a fair sample only once every one of its rows is judged."""
    sample = {key: row.n_rows for key, row in rows.items()} if record.is_whole else {}
    if not sample or not sample.keys() <= winners.keys():
        sample = {key: row.n_audited for key, row in rows.items() if row.n_audited}
    if not sample or not sample.keys() <= winners.keys():
        return np.zeros(len(winners)), None
    automatic = {key: count for key, count in sample.items() if rows[key].is_automatic}
    right = sum(count for key, count in automatic.items() if winners[key].label == rows[key].shown)
    audit = Audit(sum(sample.values()), sum(automatic.values()), right, record.precision)
    return np.array([sample.get(key, 0) for key in winners], float), audit


def _gather_inputs(
    winners: list[_Typed], last: Table, column: str, record: SheetRecord | None
) -> Table:
    """Return the judged rows' own columns. Numbers and dates are read as the model read them."""
    names = _list_inputs(last, column)
    if record:  # Beside the model's columns, only those that were kept come before the corrections.
        order = list(last.columns)
        names = [n for n in order if n in record.columns or n in order[: order.index(column)]]
        names = [n for n in names if n in record.columns or not _OURS.fullmatch(loose_name(n))]
    tables = {id(typed.table): typed.table for typed in winners}
    cells = {key: {name: _read_cells(own, name) for name in names} for key, own in tables.items()}
    columns = {n: text_cells(cells[id(v.table)][n][v.row] for v in winners) for n in names}
    lines = np.array([typed.table.lines[typed.row] for typed in winners], np.int64)
    table = Table(columns, lines, last.source, last.unit, decimal=last.decimal)
    if record is None:
        return table
    for name, own in record.columns.items():
        if own.role == "number":
            columns[name] = numbers.read_checked(table, name, own.mark or ".")
        elif own.role == "date":
            columns[name] = dates.parse_column(table, name, own.order)
    return replace(table, columns=columns, decimal=".")


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
