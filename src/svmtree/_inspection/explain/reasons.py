"""Put a row's contributions into words: the weightiest columns, with their cells and words."""

from collections.abc import Mapping

import numpy as np

from svmtree._inspection.explain.deciding_words import weigh_words
from svmtree._inspection.explain.shapley import compute_contributions
from svmtree._inspection.view import ModelView
from svmtree._tables.cells import as_text
from svmtree._tables.table import Table
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Matrix
from svmtree._utils.text import shorten

_LEAST_WORD = 0.05  # In log odds. A word with less is not worth reading.
_WORDS_IN_LINE = 4


def list_reasons(
    view: ModelView, X: Matrix, table: Table | None, top: int, shown: Mapping[str, str]
) -> list[list[Content]]:
    """Return each row's `top` columns, each a `column`, `value`, `contribution` and any `words`.

    `table` has the rows under the model's names, which `shown` may map to the reader's.
    """
    encoder = view.predictor.encoder
    names, sources = encoder.feature_sources()
    found = []
    for row, shares in enumerate(compute_contributions(view, X)):
        own = table.rows(np.array([row])) if table else None
        words = {}
        if own and isinstance(encoder, TableEncoder) and encoder.schema.having("text"):
            words = {each["column"]: each["words"] for each in weigh_words(view, encoder, own)}
        reasons = []
        for name, share in list(shares.items())[:top]:
            if own and name in own.columns:
                value = str(as_text(own.columns[name])[0])[:2000]
            else:
                value = f"{X[row, int(np.argmax(sources == names.index(name)))]:.6g}"
            strong = [each for each in words.get(name, ()) if abs(each["weight"]) >= _LEAST_WORD]
            column = shown.get(name, name)
            reasons.append(
                {"column": column, "value": value, "contribution": share, "words": strong}
            )
        found.append(reasons)
    return found


def format_words(reason: Content) -> str:
    words = reason["words"][:_WORDS_IN_LINE]
    return ", ".join(f"{shorten(each['word'], 24)} {each['weight']:+.1f}" for each in words)


def format_reasons(reasons: list[Content]) -> str:
    """Return one row's reasons as a line, such as "wing = 31 (+2.1); notes: hoot +1.5 (+0.9)"."""
    parts = []
    for each in reasons:
        about = f" = {shorten(each['value'], 40) or 'empty'}"
        if each["words"]:
            about = f" [{format_words(each)}]"
        parts.append(f"{shorten(each['column'])}{about} ({each['contribution']:+.1f})")
    return "; ".join(parts)
