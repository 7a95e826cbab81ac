"""Say how a model's training rows belonged together, and how it does on each kind of new row."""

import numpy as np

from svmtree._model.ensemble import Ensemble
from svmtree._utils.text import shorten

_FINDINGS = {
    "groups": "The rows come in groups{}, so that figure is for new groups.",
    "time": "The rows follow the dates{}, so that figure is for later rows.",
    "order": "Neighbouring rows are alike, so that figure is for rows from other sources.",
}
_KNOWN_ROWS = {
    "groups": "Rows of known groups",
    "time": "Rows of the same period",
    "order": "Rows of known sources",
}


def list_row_kinds(ensemble: Ensemble) -> list[list[str]]:
    """Return table rows that go under the validated accuracy. Independent rows need none."""
    rows = []
    if ensemble.known:
        name = ensemble.known.column
        column = f" in the column {shorten(name)!r}" if name else ""
        rows.append(["Structure", _FINDINGS[ensemble.known.structure].format(column)])
        if ensemble.known.held_out:
            name = _KNOWN_ROWS[ensemble.known.structure]
            rows.append([name, f"{ensemble.known.held_out.accuracy:.2%}"])
    held_out = ensemble.held_out
    if held_out and held_out.copies.any():
        share = np.average(held_out.copies, weights=held_out.weights)
        rows.append(["Repeats", f"That figure expects {share:.0%} of new rows to repeat old ones."])
        hits = held_out.ranking.classes[:, 0] == held_out.truth
        for name, marks in ("Repeated rows", held_out.copies), ("Unseen rows", ~held_out.copies):
            if marks.any():
                rows.append(
                    [name, f"{np.average(hits[marks], weights=held_out.weights[marks]):.2%}"]
                )
    return rows
