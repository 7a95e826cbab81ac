"""`predict --corrections`: the batch again, with each row's code from a person or the model."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from svmtree._cli import sheets
from svmtree._cli.coded_by import CODED_BY, CONCORDANCE, MODEL, OLD_CODE, PERSON, read_coded_by
from svmtree._cli.model_input import ModelInput, Piece
from svmtree._io.review.judgements import Judgements, Vocabulary, read_judgements
from svmtree._io.review.record import CORRECTION, PREDICTION, make_keys
from svmtree._io.review.tabs import read_tabs
from svmtree._io.writers import Columns
from svmtree._tables.cells import as_text
from svmtree._tables.code_book import CodeBook
from svmtree._tables.table import Table, loose_name, named_columns
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count, format_list

_MOST_ROWS = 50  # That a message names.
_RESULTS = (f"{PREDICTION}_by_model", PREDICTION)  # The first, if the user had the second.


def code_rows(
    model_input: ModelInput, paths: Sequence[str], precision: float | None, keep: Sequence[str]
) -> Iterator[Columns]:
    """Yield the final file's columns, piece by piece. Of several sheets, the later one wins."""
    judged = [_read_sheet(model_input, path) for path in paths]
    selector = sheets.make_selector(model_input, precision) if precision else None
    labels = np.array([*model_input.labels, ""], object)
    totals = Counter[str]()
    unmet = [set(sheet.keys) for sheet in judged]
    for piece in model_input.pieces():
        if selector:
            codes = labels[selector.select(piece.batch, model_input.predictor.n_jobs)[0]]
        else:
            codes = labels[model_input.classify_piece(piece) if precision is None else -1]
        codes = np.full(len(piece.table), codes, object)
        coded_by = np.where(codes == "", "", MODEL).astype(object)
        earlier = _find_earlier_codes(piece)
        if earlier:
            _keep_sure_codes(piece.table, earlier, codes, coded_by)
        for sheet, missing in zip(judged, unmet, strict=True):
            keys = _list_keys(piece, sheet)
            typed = dict(zip(sheet.keys, sheet.labels, strict=True))
            rows = [row for row, key in enumerate(keys) if key in typed]
            codes[rows] = [typed[keys[row]] for row in rows]
            coded_by[rows] = PERSON
            missing.difference_update(keys)
        totals.update(coded_by.tolist())
        names = _list_kept(piece.table, keep, earlier)
        kept = [(name, as_text(piece.table.column(name)).tolist()) for name in names]
        results = sheets.add_titles([(PREDICTION, codes.tolist())], model_input.predictor.code_book)
        yield kept + sheets.rename_results([*results, (CODED_BY, coded_by.tolist())], names)
    note = model_input.reading.note
    note(
        f"of {format_count(totals.total(), 'row')}, a person coded {totals[PERSON]:,} and the "
        f"model {totals[MODEL]:,}, and {totals['']:,} have no code."
    )
    for path, sheet, missing in zip(paths, judged, unmet, strict=True):
        if sheet.audit:
            note(f"{path}: the audit has {sheet.audit.describe()}.")
        if missing:
            note(f"{path}: {_describe_unmet(sheet, missing)}.")


def _describe_unmet(sheet: Judgements, missing: set[str]) -> str:
    places = [place for key, place in zip(sheet.keys, sheet.places, strict=True) if key in missing]
    count = format_count(len(places), "judged input")
    return f"{count} matched no row here: {format_list(places, _MOST_ROWS)}"


def _read_sheet(model_input: ModelInput, path: str) -> Judgements:
    book = model_input.predictor.code_book
    vocabulary = Vocabulary(book or CodeBook({}, {}), model_input.labels, book is not None)
    target = model_input.target or CORRECTION
    tabs = read_tabs(path, model_input.reading, target)
    return read_judgements(tabs, target, vocabulary, model_input.reading.note, model_input.columns)


def _list_keys(piece: Piece, sheet: Judgements) -> list[str]:
    names = {loose_name(name): name for name in piece.table.names}
    lacking = [name for name in sheet.key_columns if loose_name(name) not in names]
    if lacking:
        raise piece.table.fault(f"the column {lacking[0]!r} of {sheet.table.source} is missing.")
    own = (names[loose_name(name)] for name in sheet.key_columns)
    return make_keys(as_text(piece.table.column(name)).tolist() for name in own)


def _has_our_coded_by(table: Table) -> bool:
    if CODED_BY not in table.columns:
        return False
    return read_coded_by(table).tolist() == as_text(table.columns[CODED_BY]).tolist()


def _find_earlier_codes(piece: Piece) -> str | None:
    """Return the column of which `coded_by` speaks, in a file that was coded or recoded before."""
    if not _has_our_coded_by(piece.table):
        return None
    names = piece.table.names
    place = names.index(CODED_BY)
    if names[place - 1 : place + 2] == [OLD_CODE, CODED_BY, piece.target]:  # As `recode` writes.
        return piece.target
    return next((name for name in (*_RESULTS, piece.target) if name in piece.table.columns), None)


def _keep_sure_codes(table: Table, name: str, codes: Array, coded_by: Array) -> None:
    """What was sure stays. The arrays are changed."""
    earlier = read_coded_by(table)
    cells = as_text(table.columns[name])
    typed = table.lines[(earlier == "") & (cells != "")].tolist()
    if typed and name in _RESULTS:
        places = format_list([f"{table.unit} {line}" for line in typed], _MOST_ROWS)
        raise table.fault(
            f"{places}: the code under {name!r} would be replaced. "
            f"To keep it, type {PERSON} under {CODED_BY!r}."
        )
    sure = np.isin(earlier, [PERSON, CONCORDANCE])
    codes[sure] = cells[sure].tolist()
    coded_by[sure] = earlier[sure]


def _list_kept(table: Table, keep: Sequence[str], earlier: str | None) -> list[str]:
    """Return the columns to copy. An earlier round's results give way to the new ones."""
    names = named_columns(table, keep) or table.names
    if CODED_BY in names and not _has_our_coded_by(table):
        raise table.fault(f"rename the column {CODED_BY!r}, since the output has its own.")
    replaced = {CODED_BY}
    if earlier in _RESULTS:
        title = f"{PREDICTION}_title"
        replaced |= {earlier, f"{title}_by_model" if f"{title}_by_model" in table.names else title}
    return [name for name in names if name not in replaced]
