"""The search's results as a table in the style of scikit-learn's `cv_results_`."""

import numpy as np

from svmtree._tuning.candidates import Candidate
from svmtree._tuning.evaluation import selection_score
from svmtree._tuning.folds import hardest_folds
from svmtree._tuning.rounds import Round
from svmtree._utils.archive import Content


def results_table(rounds: list[Round], winner: Candidate | None) -> tuple[Content, int]:
    """Return the table by column, and the last row in which the winner appears, or -1."""
    entries = [
        (number, each, candidate, each.results[candidate])
        for number, each in enumerate(rounds)
        for candidate in sorted(each.results, key=lambda c: (c.family, c.gamma, c.C))
    ]
    scores = [
        [results[k].score for k in hardest_folds(each.folds)] for _, each, _, results in entries
    ]
    table: Content = {
        "round": np.array([number for number, *_ in entries], int),
        "stage": np.array([each.name for _, each, *_ in entries], str),
        "n_rows": np.array([each.folds[0].training.rows.size for _, each, *_ in entries], int),
        "params": [candidate._asdict() for *_, candidate, _ in entries],
    }
    for name, kind in zip(Candidate._fields, (str, str, float, float, bool, float), strict=True):
        table[f"param_{name}"] = np.array([params[name] for params in table["params"]], kind)
    for k in range(max(map(len, scores), default=0)):
        table[f"split{k}_test_score"] = np.array([s[k] if k < len(s) else np.nan for s in scores])
    table["mean_test_score"] = np.array([np.mean(each) for each in scores])
    table["std_test_score"] = np.array([np.std(each) for each in scores])
    table["merit"] = np.array([selection_score(results) for *_, results in entries])
    table["weight"] = np.array([each.weights.get(c, 0.0) for _, each, c, _ in entries])
    rows = [
        row
        for row, entry in enumerate(entries)
        if winner and entry[2] in (winner, winner._replace(n_landmarks=None))
    ]
    return table, rows[-1] if rows else -1
