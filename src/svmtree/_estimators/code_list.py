"""Bring a table's labels in line with a code list, and add the list's titles as rows."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmtree._estimators.settling import SettledTable
from svmtree._estimators.targets import encode_labels
from svmtree._io.codes.book import read_code_book
from svmtree._io.codes.concordance import read_concordance
from svmtree._tables.cells import TEXT, cell_text, compose, text_cells
from svmtree._tables.code_book import CodeBook
from svmtree._tables.roles import infer_column
from svmtree._tables.table import Table, stack_tables
from svmtree._tables.table_encoder import TableEncoder
from svmtree._tables.words import words
from svmtree._training.features.column_weights import sum_classes, to_unit_rows
from svmtree._training.groups import group_codes
from svmtree._utils.arrays import Array, InputData, Labels, take_evenly
from svmtree._utils.text import format_count, format_list
from svmtree._utils.warn import warn_caller

_LONG_NOTE = 120  # Characters.
_NOTE_BREAK = re.compile(r"[\n;\u2022]|(?<=[.:]) ")
_SAMPLE_TEXTS = 1000  # Enough to tell which column speaks of what the titles do.


class CodedRows(NamedTuple):
    """The caller's rows, followed by a row for each title. Arrays have shape (n_rows,)."""

    settled: SettledTable
    labels: Labels
    weights: Array
    book: CodeBook | None
    titles: Array | None  # Marks the titles' rows.
    guessed: Array  # Marks the rows of split codes.


def apply_code_list(
    model: Any, settled: SettledTable, y: InputData, weights: Array, current: Array | None
) -> CodedRows:
    """Return the rows under a `TableClassifier`'s `codes` and `recode`.

    The rows that `current` marks have their new codes already.
    """
    classes, places = encode_labels(y) if weights.size else (np.empty(0, str), np.empty(0, int))
    if places.size != weights.size:
        raise ValueError(f"X has {weights.size} rows, but y has {places.size} labels.")
    old = [compose(cell_text(each)) for each in classes.tolist()]
    if current is not None and current.any():  # They get a second, unchanging set of the codes.
        places = places + len(old) * current
    used = np.unique(places[weights > 0])
    recode = {}
    if model.recode is not None:
        recode = read_concordance(model.recode, [old[k] for k in used[used < len(old)]])
    successors = [recode.get(code, [code]) for code in old] + [[code] for code in old]
    old *= 2
    new = {code for k in used for code in successors[k]}
    book = None if model.codes is None else read_code_book(model.codes, new)
    titled: list[tuple[str, str]] = []
    if book:
        _require_listed(book, new, bool(recode))
        _require_successors_listed(book, recode)
        codes = dict.fromkeys([*book.leaves, *sorted(new)])
        titled = [(code, text) for code in codes for text in _list_texts(book, code)]
        if not (titled or weights.size):
            raise ValueError(
                "The code list has no titles to learn from, so it needs labelled rows. "
                "If it has titles, head their column 'title', or name it with --code-columns."
            )
    settled, titled = _append_titles(settled, titled, weights)
    firsts = np.array([each[0] if each else "" for each in successors], object)
    labels = np.append(firsts[places], [code for code, _ in titled])
    usual = np.median(weights[weights > 0]) if weights.size else 1.0
    weights = np.append(weights, np.full(len(titled), usual))
    guessed = np.zeros(labels.size, bool)
    if recode:
        guessed[_settle_recoded_rows(settled, labels, weights, old, successors, places)] = True
    titles = np.arange(labels.size) >= places.size if titled else None
    return CodedRows(settled, _in_kind_of(classes, labels, weights), weights, book, titles, guessed)


def _list_texts(book: CodeBook, code: str) -> list[str]:
    """Return a code's title and notes. Answers are short, so a long note is cut into its parts."""
    texts = [book.titles[code]]
    for note in book.notes.get(code, ()):
        texts += _NOTE_BREAK.split(note) if len(note) > _LONG_NOTE else [note]
    return list(dict.fromkeys(text for text in map(str.strip, texts) if words(text)))


def _require_successors_listed(book: CodeBook, recode: dict[str, list[str]]) -> None:
    """A whole concordance may go beyond the list, but one that fits only backwards is misread."""
    new = {code for successors in recode.values() for code in successors}
    lacking = sorted(new - book.titles.keys())
    if 2 * len(lacking) > len(new) and book.titles.keys() >= recode.keys():
        raise ValueError(
            f"The concordance leads to codes that the list lacks, such as {lacking[0]!r}, and from "
            "codes that it has. Give the new list, and head the columns of --recode old and new."
        )


def _require_listed(book: CodeBook, labels: Collection[str], recoded: bool) -> None:
    lacking = sorted(label for label in labels if label not in book.titles)
    if lacking:
        advice = "correct the data, or add to the list"
        if recoded:
            advice = "--recode must lead from old to new codes, and --codes be the new list"
        elif any(code.strip("0.") == lacking[0].strip("0.") for code in book.titles):
            advice = "they seem to have lost a zero, as codes do when they are stored as numbers"
        examples = format_list(list(map(repr, lacking)), 10)
        count = format_count(len(lacking), "label")
        raise ValueError(f"The code list lacks {count}: {examples}; {advice}.")


def _append_titles(
    settled: SettledTable, titled: list[tuple[str, str]], weights: Array
) -> tuple[SettledTable, list[tuple[str, str]]]:
    """Return the table with a row for each title, and those titles. Without a text, it has none."""
    schema = settled.schema
    texts = [column.name for column in schema.having("text")]
    if not (texts and titled) or settled.table.block:
        return settled, []
    table = schema.align(settled.table)
    known = {word for _, title in titled for word in words(title)}
    name = max(texts, key=lambda each: _share_known(table, each, known))
    columns = {key: _make_gaps(cells, len(titled)) for key, cells in table.columns.items()}
    columns[name] = text_cells(title for _, title in titled)
    lines = table.lines.max(initial=0) + 1 + np.arange(len(titled))
    table = stack_tables([_allow_gaps(table), replace(table, columns=columns, lines=lines)])
    joined = infer_column(table, name, "text", None)
    updated = [replace(joined, gaps=c.gaps) if c.name == name else c for c in schema.columns]
    groups = settled.groups
    if groups is not None:
        groups = np.append(group_codes(groups, weights), np.full(len(titled), -1))
    schema = replace(schema, columns=updated)
    return settled._replace(
        table=replace(table, weights=None), schema=schema, groups=groups
    ), titled


def _share_known(table: Table, name: str, known: set[str]) -> float:
    sample = take_evenly(table.distinct(name)[0], _SAMPLE_TEXTS)
    found = {word for text in sample for word in words(text)}
    return len(found & known) / (len(found) + 1)


def _allow_gaps(table: Table) -> Table:
    """Return the table with its whole numbers and booleans as floats."""
    columns = table.columns.items()
    cast = {name: cells.astype(float) for name, cells in columns if cells.dtype.kind in "biu"}
    return replace(table, columns=table.columns | cast, weights=None)


def _make_gaps(like: Array, count: int) -> Array:
    if like.dtype.kind == "T":
        return np.zeros(count, TEXT)
    return np.full(count, "NaT", like.dtype) if like.dtype.kind in "mM" else np.full(count, np.nan)


def _settle_recoded_rows(
    settled: SettledTable,
    labels: Array,
    weights: Array,
    old: list[str],
    successors: list[list[str]],
    places: Array,
) -> Array:
    """Give each row of a split code its likeliest successor, and no weight to those with none.

    `places` has each of the caller's rows' place in `old` and `successors`. The rows of split
    codes are returned.
    """
    counts = np.array(list(map(len, successors)), int)[places]
    used = weights[: places.size] > 0
    split = np.flatnonzero((counts > 1) & used)
    weights[np.flatnonzero(counts == 0)] = 0
    if split.size:
        options = [successors[place] for place in places[split]]
        labels[split] = _choose_successors(settled, labels, weights, split, options)
    changed = labels[: places.size] != np.array(old, object)[places]
    relabelled = np.count_nonzero(used & (counts == 1) & changed)
    warn_caller(
        f"The concordance relabelled {format_count(int(relabelled), 'row')}, gave {split.size:,} "
        "of split codes to the likeliest successor, and left out "
        f"{np.count_nonzero(used & (counts == 0)):,} whose code has none."
    )
    return split


def _choose_successors(
    settled: SettledTable, labels: Array, weights: Array, split: Array, options: list[list[str]]
) -> list[str]:
    """Return, for each row in `split`, the option whose title and sure rows it resembles most."""
    schema = settled.schema
    parsed = schema.parse(schema.align(settled.table))
    X = sp.csr_array(TableEncoder.fit(schema, parsed, weights, keep_units=False).encode(parsed))
    sure = weights.copy()
    sure[split] = 0
    codes, classes = np.unique(labels.astype(str), return_inverse=True)
    centroids = to_unit_rows(sum_classes(X, classes, sure, codes.size))
    known = {codes[k]: k for k in np.flatnonzero(np.bincount(classes, sure))}
    chosen = []
    for row, own in zip(split, options, strict=True):
        listed = [code for code in own if code in known]
        if len(listed) < len(own):
            raise ValueError(
                f"A code is split into {format_list(own)}, and nothing tells those apart. Give the "
                "new code list with its titles too, or some rows with each of the new codes."
            )
        likeness = centroids[[known[code] for code in own]] @ X[[row]].T
        chosen.append(own[int(likeness.toarray().argmax())])
    return chosen


def _in_kind_of(classes: Labels, labels: Array, weights: Array) -> Labels:
    """Return the labels as whole numbers, if the caller's were and all codes can be."""
    labels = np.where(weights > 0, labels, labels[weights.argmax()])
    plain = all(code.isdecimal() and code == str(int(code)) for code in set(labels))
    if classes.dtype.kind in "iuf" and plain:
        return labels.astype(np.int64)
    return labels
