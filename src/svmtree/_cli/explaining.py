"""Explanations for the rows of a file. Each comes as data and as text."""

from typing import Any

from svmtree._cli.evaluating import evaluate_file
from svmtree._cli.model_input import ModelInput
from svmtree._inspection import bound, explanations, importance, tracing
from svmtree._inspection.view import ModelView


def explain_node(model_input: ModelInput, node: int, top: int) -> tuple[Any, str]:
    view, data = ModelView(model_input.predictor), None
    view.checked_node(node)
    if model_input.path is not None:
        found = evaluate_file(model_input, keep_rows=True)
        data = found.X, found.truth
    features = importance.rank_features(view, node, data, top)
    return features, explanations.node_text(view, node, features)


def explain_row(model_input: ModelInput, row: int) -> tuple[Any, str]:
    """Rows count from 1, below any header."""
    view, passed = ModelView(model_input.predictor), 0
    for piece in model_input.pieces():
        if row <= passed + len(piece.table):
            (path,) = tracing.trace_paths(view, piece.X[[row - passed - 1]])
            return path, explanations.path_text(view, row, path)
        passed += len(piece.table)
    raise piece.table.fault(f"there is no row {row:,}; the last is {passed:,}.")


def explain_errors(model_input: ModelInput, top: int) -> tuple[Any, str]:
    view = ModelView(model_input.predictor)
    errors = tracing.count_node_errors(view.tree, evaluate_file(model_input).tally.pairs)
    if not errors[0]["rows"]:
        raise ValueError(f"{model_input.path}: the model knows none of its labels.")
    return errors, explanations.errors_text(view, errors, top)


def explain_bound(model_input: ModelInput, delta: float) -> tuple[Any, str]:
    rows = evaluate_file(model_input, keep_rows=True)
    found = bound.compute_bound(ModelView(model_input.predictor), rows.X, rows.truth, delta)
    return found, explanations.bound_text(found)
