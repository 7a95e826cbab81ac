"""The `svmtree predict` command, and the columns that each of its flags adds to the output."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from svmtree._cli import console, flags, sheets
from svmtree._cli.final_file import code_rows
from svmtree._cli.model_input import ModelInput, Piece
from svmtree._cli.similar_answers import SimilarAnswers
from svmtree._inspection.view import ModelView
from svmtree._io.review.record import CORRECTION, RecordedRow, SheetRecord
from svmtree._io.writers import Columns, Numbers
from svmtree._model.ranking import Ranking
from svmtree._tables.cells import as_text
from svmtree._tables.table import Table, named_columns
from svmtree._trust import promises
from svmtree._trust.familiarity import score_familiarity
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count, shorten
from svmtree._utils.warn import warn_caller

if TYPE_CHECKING:
    from svmtree._io.workbook_writer import WorkbookWriter

EXAMPLES = [
    "birds.model new.csv",
    "birds.model new.xlsx --keep ring --top 3 -o predictions.csv",
    "tickets.model - --precision 0.98 < tickets.jsonl",
    "jobs.model new.csv --precision 0.9 --corrections sheet.xlsx -o coded.csv",
]
_REASONS = 3  # Columns, for --why. More would not be read in one cell.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_and_data(parser)
    add = flags.add_table_output(parser)
    add("--keep", metavar="COLUMNS", action="append", default=[], help="copy these, such as an id")
    add("--probabilities", action="store_true", help="add every class's probability")
    add("--top", type=flags.count, metavar="K", help="add the K most probable classes")
    add(
        "--confidence",
        type=flags.share,
        metavar="P",
        help="add the tree's deepest group with probability P",
    )
    add(
        "--precision",
        type=flags.level,
        metavar="P",
        help="answer only so many rows that P of the answers are right",
    )
    flags.add_parents(add)
    add(
        "--set",
        type=flags.level,
        metavar="P",
        help="add labels that hold the true one with probability P",
    )
    add("--novelty", action="store_true", help="add how unlike the training data each row is")
    add("--why", action="store_true", help="add the columns and words that counted most")
    add("--similar", metavar="DATA", help="add the most similar rows of this labelled file")
    add(
        "--corrections",
        metavar="SHEET",
        action="append",
        default=[],
        help="write all columns, with a person's code where a sheet has one; may be repeated",
    )
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    if arguments.parents and not arguments.precision:
        arguments.refuse("--parents needs --precision")

    extras = Extras(*(getattr(arguments, name) for name in Extras._fields))
    if arguments.corrections and any(extras._replace(keep=(), precision=None)):
        arguments.refuse(
            "--corrections writes the final file, and takes only --precision and --keep"
        )
    given = [arguments.data, arguments.model, arguments.parents, arguments.similar]
    with (
        console.open_table(arguments, filter(None, given + arguments.corrections)) as out,
        console.progress_bar(arguments, "rows") as bar,
    ):
        if arguments.output in (None, "-") and sys.stdout.isatty():
            bar.disable = True  # It would be drawn amid the rows.
        model_input = replace(flags.open_model_input(arguments), limit=out.limit)
        coding = arguments.precision or model_input.predictor.code_book
        is_sheet = str(arguments.output).lower().endswith(".xlsx") and arguments.top and coding
        record = sheets.start_record(model_input, arguments.precision) if is_sheet else None
        if arguments.corrections:
            pieces = code_rows(model_input, arguments.corrections, extras.precision, extras.keep)
        else:
            pieces = predict_columns(model_input, extras, record)
        for columns in pieces:
            out.write(columns)
            bar.update(len(columns[0][1]))
        if record:
            cast("WorkbookWriter", out).add_record(record)


class Extras(NamedTuple):
    """The columns to write beside the prediction, named as the flags of `svmtree predict` are."""

    keep: Sequence[str] = ()
    probabilities: bool = False
    top: int | None = None
    confidence: float | None = None
    precision: float | None = None
    parents: str | None = None
    set: float | None = None
    novelty: bool = False
    why: bool = False
    similar: str | None = None


def predict_columns(
    model_input: ModelInput, extras: Extras, record: SheetRecord | None = None
) -> Iterator[Columns]:
    """Yield the output's columns for one piece of the file after another.

    A review sheet also has the columns that the model read and one to fill in, and fills `record`.
    """
    similar = SimilarAnswers(model_input, extras.similar) if extras.similar else None
    labels = np.array(model_input.labels, object)
    full_rows = extras.probabilities or extras.confidence
    selector = None
    kinds = Counter[str]()
    guessed = Counter[str]()
    outcomes = np.zeros(promises.N_OUTCOMES, np.int64)
    if extras.precision:
        codes = model_input.read_code_list(extras.parents)
        selector = promises.Selector(model_input.predictor.ensemble, extras.precision, codes)
    results_per_row = labels.size if full_rows else min(labels.size, extras.top or 1)
    for piece in model_input.pieces(results_per_row):
        best = model_input.rank_piece(piece, extras.top) if extras.top else None
        classes = best.classes[:, 0] if best else model_input.classify_piece(piece)
        guesses = labels[classes].tolist()
        if selector:
            guessed.update(guesses)
            columns = _select(model_input, piece, selector, guesses, outcomes)
        else:
            columns = [("prediction", guesses)]
        columns += _make_trust_columns(model_input, piece, labels, extras)
        if best:
            columns += list_top_classes(best, labels)
        if full_rows:
            scores = model_input.score_piece(piece)
            columns += _make_extra_columns(model_input, scores, labels, extras)
        kinds.update(dict(columns).get("answer", ()))
        if extras.why:
            columns.append(("why", _explain_rows(model_input, piece)))
        if similar:
            columns += similar.make_columns(piece)
        columns = sheets.add_titles(columns, model_input.predictor.code_book)
        taken = [name for name, _ in columns] + [CORRECTION] * bool(record)
        kept = copy_columns(piece.table, extras.keep, *taken)
        if record:
            _record_rows(record, piece, columns, guesses)
            yield sheets.join_sheet_columns(kept, sheets.list_inputs(piece), columns)
        else:
            yield kept + columns
    if selector:
        remark = selector.explain(outcomes)
        if remark:
            warn_caller(remark)
        for label in selector.list_unanswered(guessed):
            model_input.note_once(
                f"{shorten(label)!r} is the best guess for {format_count(guessed[label], 'row')}, "
                "but is never sure enough for this precision."
            )
        parents = f", {kinds['parent']:,} a parent," if selector.codes.levels.any() else ""
        model_input.note_once(
            f"of {format_count(kinds.total(), 'row')}, {kinds['label']:,} got a label{parents} "
            f"and {kinds['none']:,} no answer."
        )


def copy_columns(table: Table, names: Sequence[str], *results: str) -> Columns:
    """Return the named columns as text, or without `names` the table's identifier columns.

    A column with the name of one of `results` gets the suffix "_given", to leave that heading free.
    """
    # Rows from a folder can be told apart only by their file.
    identifiers = [name for name, role in table.declared.items() if role == "identifier"]
    return [
        (f"{name}_given" if name in results else name, as_text(table.column(name)).tolist())
        for name in named_columns(table, names) or identifiers
    ]


def _explain_rows(model_input: ModelInput, piece: Piece) -> list[str]:
    # It needs SciPy's special functions, which take longer to import than a row to predict.
    from svmtree._inspection.explain.reasons import format_reasons, list_reasons

    view = ModelView(model_input.predictor)
    found = list_reasons(view, piece.X, piece.model_table, _REASONS, piece.shown)
    return list(map(format_reasons, found))


def list_top_classes(best: Ranking, labels: Array) -> Columns:
    columns: Columns = []
    for k in range(best.classes.shape[1]):
        name = f"top{k + 1}"
        columns.append((name, labels[best.classes[:, k]].tolist()))
        columns.append((f"{name}_probability", _format_numbers(best.probabilities[:, k])))
    return columns


def _record_rows(record: SheetRecord, piece: Piece, results: Columns, guesses: list[str]) -> None:
    record.columns = sheets.describe_columns(piece)
    cells = dict(results)
    kinds = cells.get("answer", [""] * len(guesses))
    rows = zip(sheets.list_keys(piece), cells["prediction"], guesses, kinds, strict=True)
    for key, shown, guess, kind in rows:
        n_rows = record.rows[key].n_rows + 1 if key in record.rows else 1
        record.rows[key] = RecordedRow(shown, guess, kind == "label", n_rows, 0)


def _select(
    model_input: ModelInput,
    piece: Piece,
    selector: promises.Selector,
    guesses: list[str],
    outcomes: Array,
) -> Columns:
    """Return the columns for --precision: the answer if any, its kind, and the best guess.

    The piece's outcomes are added to `outcomes`.
    """
    places, counts = selector.select(piece.batch, model_input.predictor.n_jobs)
    outcomes += counts
    kinds = np.select([places < 0, places < len(model_input.labels)], ["none", "label"], "parent")
    answers = np.append(selector.codes.names, [""])[places]
    return [("prediction", answers.tolist()), ("answer", kinds.tolist()), ("best_guess", guesses)]


def _make_trust_columns(
    model_input: ModelInput, piece: Piece, labels: Array, extras: Extras
) -> Columns:
    """Return the columns for --set and --novelty."""
    ensemble = model_input.predictor.ensemble
    n_jobs = model_input.predictor.n_jobs
    columns = []
    if extras.set:
        sets = promises.predict_sets(ensemble, labels, piece.batch, extras.set, n_jobs)
        columns.append(("set", list(map(" | ".join, sets))))
    if extras.novelty:
        columns.append(("novelty", _format_numbers(-score_familiarity(ensemble, piece.X, n_jobs))))
    return columns


def _make_extra_columns(
    model_input: ModelInput, scores: Array, labels: Array, extras: Extras
) -> Columns:
    """Return the columns for --confidence and --probabilities."""
    ensemble = model_input.predictor.ensemble
    columns = []
    p = ensemble.probabilities(scores)
    if extras.confidence:
        groups = ensemble.groups(scores, extras.confidence, np.arange(labels.size))
        totals = np.array([p[row, group].sum() for row, group in enumerate(groups)])
        columns.append(("group", [" | ".join(labels[group]) for group in groups]))
        columns.append(("group_probability", _format_numbers(totals)))
    if extras.probabilities:
        columns += zip(("probability_" + labels).tolist(), map(_format_numbers, p.T), strict=True)
    return columns


def _format_numbers(values: Array) -> list[str]:
    return Numbers(f"{value:.6g}" for value in values.tolist())
