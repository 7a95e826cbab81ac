"""Explain a model on the rows of a file. Each function returns data for JSON, and text."""

import numpy as np

from svmtree._cli.evaluating import ALL_ROWS, evaluate_file
from svmtree._cli.model_input import ModelInput
from svmtree._inspection import bound, column_importance, explanations, importance, tracing
from svmtree._inspection.deciding_words import add_deciding_words
from svmtree._inspection.view import ModelView


def explain_node(model_input: ModelInput, node: int, top: int) -> tuple[object, str]:
    """Return a node's `top` features, judged on the file's rows if there is a file."""
    view, data = ModelView(model_input.predictor), None
    view.check_node(node)
    if model_input.path is not None:
        found = evaluate_file(model_input, ALL_ROWS)
        data = found.X, found.truth
    features = importance.rank_features(view, node, data, top)
    return features, explanations.format_node(view, node, features)


def explain_row(model_input: ModelInput, row: int) -> tuple[object, str]:
    """Return one row's path through the tree. Rows count from 1, below any header."""
    view, passed = ModelView(model_input.predictor), 0
    for piece in model_input.pieces():
        if row <= passed + len(piece.table):
            (path,) = tracing.trace_paths(view, piece.X[[row - passed - 1]])
            add_deciding_words(view, [path], piece.table.rows(np.array([row - passed - 1])))
            return path, explanations.format_path(view, row, path)
        passed += len(piece.table)
    raise piece.table.fault(f"there is no row {row:,}; the last is {passed:,}.")


def explain_model(model_input: ModelInput, top: int) -> tuple[object, str]:
    """Return the errors at each node. The text has the `top` columns, and the `top` worst nodes."""
    view = ModelView(model_input.predictor)
    found = evaluate_file(model_input, column_importance.MOST_ROWS)
    errors = tracing.count_node_errors(view.tree, found.tally.pairs)
    if not (found.truth < view.tree.n_classes).any():
        raise ValueError(f"{model_input.path}: the model knows none of its labels.")
    columns = column_importance.rank_columns(view, found.X, found.truth)
    parts = (
        explanations.format_columns(columns[:top]),
        explanations.format_errors(view, errors, top),
    )
    return errors, "\n\n".join(parts)


def explain_bound(model_input: ModelInput, delta: float) -> tuple[object, str]:
    """Return the paper's error bound, given a file of the training rows."""
    rows = evaluate_file(model_input, ALL_ROWS)
    found = bound.compute_bound(ModelView(model_input.predictor), rows.X, rows.truth, delta)
    return found, explanations.format_bound(found)
