"""The `svmtree review` command: a sheet of only what needs a person."""

import argparse
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np

from svmtree._cli import console, flags, sheets
from svmtree._cli.coded_by import GUESS, read_coded_by
from svmtree._cli.model_input import ModelInput, Piece
from svmtree._cli.predict import copy_columns, list_top_classes
from svmtree._cli.similar_answers import SimilarAnswers
from svmtree._io.review.record import OK, PREDICTION, RecordedRow
from svmtree._io.writers import Choices, Columns, Counts
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count

if TYPE_CHECKING:
    from svmtree._io.workbook_writer import WorkbookWriter

EXAMPLES = [
    "jobs.model new.csv --precision 0.9 -o sheet.xlsx",
    "jobs.model new.csv --precision 0.95 --audit 400 --similar coded.csv -o sheet.xlsx",
]
_AUDIT = 200  # Rows. They give the accuracy to about seven points, nineteen times in twenty.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_and_data(parser)
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="SHEET", required=True, help="the .xlsx workbook to write")
    add(
        "--precision",
        type=flags.level,
        required=True,
        metavar="P",
        help="list the rows that the model cannot answer so that P of the answers are right",
    )
    add(
        "--audit",
        type=flags.whole,
        default=_AUDIT,
        metavar="N",
        help=f"also list so many rows drawn at random (default: {_AUDIT})",
    )
    add("--top", type=flags.count, default=5, metavar="K", help="labels to offer (default: 5)")
    add("--keep", metavar="COLUMNS", action="append", default=[], help="show these too")
    add("--similar", metavar="DATA", help="add the most similar rows of this labelled file")
    add("--random-state", type=flags.whole, default=0, metavar="SEED", help="for the audit")
    parser.set_defaults(refuse=parser.error, verbatim=False)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.output.lower().endswith(".xlsx"):
        arguments.refuse("-o must end in .xlsx, since only a workbook can keep the sheet's record")
    inputs = filter(None, [arguments.data, arguments.model, arguments.similar])
    with (
        console.open_table(arguments, inputs) as out,
        console.progress_bar(arguments, "rows") as bar,
    ):
        model_input = flags.open_model_input(arguments)
        sheet = _Sheet(model_input, arguments)
        for piece in model_input.pieces(arguments.top):
            sheet.add(piece)
            bar.update(len(piece.table))
        summary = sheet.write(cast("WorkbookWriter", out))
    print(summary)


@dataclass
class _Entry:
    """One distinct input, with its cells as the sheet will show them."""

    cells: tuple[str, ...]
    guess: str
    is_automatic: bool


@dataclass
class _Sheet:
    """Gathers the doubtful inputs and the audit, and holds no other row's cells."""

    model_input: ModelInput
    arguments: argparse.Namespace
    _entries: dict[str, _Entry] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)
    _doubtful: set[str] = field(default_factory=set)
    _drawn: list[tuple[float, str]] = field(default_factory=list)  # The lowest lots are the audit.
    _layout: Columns = field(default_factory=list)  # Each column's heading and kind.

    def __post_init__(self) -> None:
        arguments = self.arguments
        self._selector = sheets.make_selector(self.model_input, arguments.precision)
        self._record = sheets.start_record(self.model_input, arguments.precision)
        self._rng = np.random.default_rng(arguments.random_state)
        self._similar = arguments.similar and SimilarAnswers(self.model_input, arguments.similar)

    def add(self, piece: Piece) -> None:
        keys = sheets.list_keys(piece)
        self._record.columns = sheets.describe_columns(piece)
        self._counts.update(keys)
        answers = np.full(len(keys), -1)
        if self._selector:
            answers = self._selector.select(piece.batch, self.model_input.predictor.n_jobs)[0]
        coded_by = read_coded_by(piece.table)
        is_doubtful = np.where(coded_by == "", answers < 0, coded_by == GUESS)
        self._doubtful.update(key for key, mark in zip(keys, is_doubtful, strict=True) if mark)
        lots = self._rng.random(len(keys))
        lowest = lots.argsort()[: self.arguments.audit]
        self._drawn += [(lots[row], keys[row]) for row in lowest]
        self._drawn = sorted(self._drawn)[: self.arguments.audit]
        wanted = [*np.flatnonzero(is_doubtful), *lowest]
        fresh = {keys[row]: row for row in reversed(wanted) if keys[row] not in self._entries}
        if fresh or not self._layout:
            rows = np.array(sorted(fresh.values()) or [0])
            self._add_entries(piece.take(rows), [keys[row] for row in rows], answers[rows])

    def write(self, out: "WorkbookWriter") -> str:
        """Write the workbook, and return a summary of it."""
        audited = Counter(key for _, key in self._drawn)
        keys = [key for key in self._counts if key in self._doubtful or key in audited]
        keys.sort(key=lambda key: (key not in self._doubtful, -self._counts[key]))
        columns = []
        for k, (heading, kind) in enumerate(self._layout):
            columns.append((heading, type(kind)(self._entries[key].cells[k] for key in keys)))
        counts = Counts(str(self._counts[key]) for key in keys)
        facts = [("count", counts), ("audit", ["yes" * (key in audited) for key in keys])]
        headings = [heading for heading, _ in columns]
        place = next(k for k, name in enumerate(headings) if name.startswith("top1"))
        columns[place:place] = sheets.rename_results(facts, headings)
        out.write(columns)
        if any(self._record.titles.values()):
            titles = self._record.titles
            out.add_tab("Codes", [("code", list(titles)), ("title", list(titles.values()))])
        for key in keys:
            _, guess, is_automatic = vars(self._entries[key]).values()
            row = RecordedRow(guess, guess, is_automatic, self._counts[key], audited[key])
            self._record.rows[key] = row
        self._record.is_whole = len(keys) == len(self._counts)
        out.add_record(self._record)
        return self._summarise(len(keys))

    def _add_entries(self, piece: Piece, keys: list[str], answers: Array) -> None:
        model_input = self.model_input
        book = model_input.predictor.code_book
        labels = np.array(model_input.labels, object)
        best = model_input.rank_piece(piece, self.arguments.top)
        guesses = labels[np.where(answers >= 0, answers, best.classes[:, 0])].tolist()
        results = [(PREDICTION, guesses), *list_top_classes(best, labels)]
        if self._similar:
            results += self._similar.make_columns(piece)
        results = sheets.add_titles(results, book)
        results.append(("choice0", Choices([OK] * len(keys))))
        for k, classes in enumerate(best.classes.T, 1):
            offered = (book.describe(label) if book else label for label in labels[classes])
            results.append((f"choice{k}", Choices(offered)))
        kept = copy_columns(piece.table, self.arguments.keep, *dict(results), "count", "audit")
        columns = sheets.join_sheet_columns(kept, sheets.list_inputs(piece), results)
        self._layout = [(heading, type(cells)()) for heading, cells in columns]
        rows = zip(*(cells for _, cells in columns), strict=True)
        for key, cells, guess, answer in zip(keys, rows, guesses, answers, strict=True):
            self._entries[key] = _Entry(cells, guess, bool(answer >= 0))

    def _summarise(self, n_listed: int) -> str:
        total = self._counts.total()
        doubtful = sum(self._counts[key] for key in self._doubtful)
        return (
            f"Of {format_count(total, 'row')}, {doubtful:,} need a person and "
            f"{1 - doubtful / total:.0%} do not. The sheet has {format_count(n_listed, 'row')}: "
            f"each doubtful input once, and an audit of {len(self._drawn):,} drawn at random.\n"
            f"Under 'correction', type {OK} or the right label. Only an audit that is judged in "
            "full gives the next model an accuracy and a promise."
        )
