"""Explanations for the rows of a file. Each comes as data and as text."""

from typing import Any

from svmtree._views import bound, explanations, importance, tracing
from svmtree._views.subject import Subject
from svmtree._workflows.applying import Application
from svmtree._workflows.evaluating import evaluated


def of_node(application: Application, node: int, top: int) -> tuple[Any, str]:
    subject, data = Subject(application.model), None
    subject.checked_node(node)
    if application.path is not None:
        found = evaluated(application, keep_rows=True)
        data = found.X, found.truth
    features = importance.ranked(subject, node, data, top)
    return features, explanations.node_text(subject, node, features)


def of_row(application: Application, row: int) -> tuple[Any, str]:
    """Rows count from 1, below any header."""
    subject, passed = Subject(application.model), 0
    for piece in application.pieces():
        if row <= passed + len(piece.table):
            (path,) = tracing.paths(subject, piece.X[[row - passed - 1]])
            return path, explanations.path_text(subject, row, path)
        passed += len(piece.table)
    raise piece.table.fault(f"there is no row {row:,}; the last is {passed:,}.")


def of_errors(application: Application, top: int) -> tuple[Any, str]:
    subject = Subject(application.model)
    errors = tracing.errors(subject.tree, evaluated(application).tally.pairs)
    if not errors[0]["rows"]:
        raise ValueError(f"{application.path}: the model knows none of its labels.")
    return errors, explanations.errors_text(subject, errors, top)


def of_bound(application: Application, delta: float) -> tuple[Any, str]:
    rows = evaluated(application, keep_rows=True)
    found = bound.theorem(Subject(application.model), rows.X, rows.truth, delta)
    return found, explanations.bound_text(found)
