"""`predict --corrections`: the batch again, with each row's code from a person or the model."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from svmtree._cli import sheets
from svmtree._cli.coded_by import CODED_BY, CONCORDANCE, MODEL, PERSON, read_coded_by
from svmtree._cli.model_input import ModelInput, Piece
from svmtree._io.review.judgements import Judgements, Vocabulary, read_judgements
from svmtree._io.review.record import PREDICTION, make_keys
from svmtree._io.review.tabs import read_tabs
from svmtree._io.writers import Columns
from svmtree._tables.cells import as_text
from svmtree._tables.code_book import CodeBook
from svmtree._tables.table import loose_name, named_columns
from svmtree._utils.arrays import Array
from svmtree._utils.text import format_count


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
        _keep_sure_codes(piece, codes, coded_by)
        for sheet, missing in zip(judged, unmet, strict=True):
            keys = _list_keys(piece, sheet)
            typed = dict(zip(sheet.keys, sheet.labels, strict=True))
            rows = [row for row, key in enumerate(keys) if key in typed]
            codes[rows] = [typed[keys[row]] for row in rows]
            coded_by[rows] = PERSON
            missing.difference_update(keys)
        totals.update(coded_by.tolist())
        names = named_columns(piece.table, keep) or [n for n in piece.table.names if n != CODED_BY]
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
            note(f"{path}: {format_count(len(missing), 'judged input')} matched no row here.")


def _read_sheet(model_input: ModelInput, path: str) -> Judgements:
    book = model_input.predictor.code_book
    vocabulary = Vocabulary(book or CodeBook({}, {}), model_input.labels, book is not None)
    target = model_input.target or PREDICTION
    tabs = read_tabs(path, model_input.reading, target)
    return read_judgements(tabs, target, vocabulary, model_input.reading.note, model_input.columns)


def _list_keys(piece: Piece, sheet: Judgements) -> list[str]:
    names = {loose_name(name): name for name in piece.table.names}
    lacking = [name for name in sheet.key_columns if loose_name(name) not in names]
    if lacking:
        raise piece.table.fault(f"the column {lacking[0]!r} of {sheet.table.source} is missing.")
    own = (names[loose_name(name)] for name in sheet.key_columns)
    return make_keys(as_text(piece.table.column(name)).tolist() for name in own)


def _keep_sure_codes(piece: Piece, codes: Array, coded_by: Array) -> None:
    """In a file that was coded or recoded before, what was sure stays. The arrays are changed."""
    earlier = read_coded_by(piece.table)
    name = piece.target if piece.target in piece.table.columns else PREDICTION
    if name in piece.table.columns:
        sure = np.isin(earlier, [PERSON, CONCORDANCE])
        codes[sure] = as_text(piece.table.columns[name])[sure].tolist()
        coded_by[sure] = earlier[sure]
