"""Find the words that decided a row's label, by leaving each out in turn."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from svmtree._inspection.view import ModelView
from svmtree._tables import words
from svmtree._tables.cells import as_text, text_cells
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array

_MOST_TRIED = 200  # Distinct words of a text. Each costs a prediction of the text without it.
_MOST_SHOWN = 10  # Few enough to read at a glance. `explain.paths` documents the number.


def weigh_words(view: ModelView, encoder: TableEncoder, row: Table) -> list[Content]:
    """Return each text of one aligned row with its weightiest words, as `explain.paths` says."""
    found = []
    for column in encoder.schema.having("text"):
        text = str(as_text(row.column(column.name))[0])
        tried = list(dict.fromkeys(words.words(text, column.symbols)))[:_MOST_TRIED]
        variants = [
            words.normalize(text),
            *(words.remove_word(text, w, column.symbols) for w in tried),
        ]
        copies = row.rows(np.zeros(len(variants) + 1, np.int64))
        copies = replace(
            copies, columns=copies.columns | {column.name: text_cells([text, *variants])}
        )
        _, whole, *others = _log_odds_of_first(view, encoder, copies).tolist()
        weights = sorted(zip(tried, others, strict=True), key=lambda each: -abs(whole - each[1]))
        ranked = [
            {"word": word, "weight": whole - without} for word, without in weights[:_MOST_SHOWN]
        ]
        found.append({"column": column.name, "text": text, "words": ranked})
    return found


def _log_odds_of_first(view: ModelView, encoder: TableEncoder, table: Table) -> Array:
    """Return each row's log odds for the class that the first row gets."""
    scores = view.predict_in_batches(encoder.encode(encoder.parse(table)), lambda scores: scores)
    odds = view.ensemble.log_odds(scores)
    winner = scores[0].argmax()
    return odds[:, winner] - logsumexp(np.delete(odds, winner, 1), 1)


def add_deciding_words(view: ModelView, paths: list[Content], table: Table) -> None:
    """Give the path of each row of an aligned table its "texts", if the model reads any."""
    encoder = view.predictor.encoder
    if isinstance(encoder, TableEncoder) and encoder.schema.having("text"):
        for row, path in enumerate(paths):
            path["texts"] = weigh_words(view, encoder, table.rows(np.array([row])))
