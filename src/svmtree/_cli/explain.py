"""The `svmtree explain` command: a node, a row, the whole model or the bound, as data and text."""

import argparse

import numpy as np

from svmtree._cli import console, flags
from svmtree._cli.evaluate import evaluate_file
from svmtree._cli.model_input import ModelInput
from svmtree._inspection.evaluation import ALL_ROWS
from svmtree._inspection.explain import column_importance, explanations, importance, tracing
from svmtree._inspection.explain.deciding_words import add_deciding_words
from svmtree._inspection.explain.reasons import list_reasons
from svmtree._inspection.view import ModelView
from svmtree._paper import bound

EXAMPLES = [
    "birds.model --node 0",
    "birds.model new.csv --row 17",
    "birds.model test.csv                 (the columns that matter, and the errors)",
    "birds.model birds.csv --bound 0.05",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--node", type=flags.whole, metavar="N", help="the features that part this node's sides"
    )
    what.add_argument(
        "--row", type=flags.count, metavar="N", help="why this row of DATA, from 1, got its answer"
    )
    what.add_argument(
        "--bound",
        type=flags.share,
        metavar="DELTA",
        help="the paper's error bound, given the training rows",
    )
    parser.add_argument(
        "--top",
        type=flags.count,
        default=10,
        metavar="K",
        help="columns, features or nodes to list (default: 10)",
    )
    parser.add_argument("--json", action="store_true", help="write JSON")
    flags.add_model_and_data(parser, "?")
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    if arguments.data is None and arguments.node is None:
        arguments.refuse("DATA is needed for everything but --node")

    model_input = flags.open_model_input(arguments)
    if arguments.node is not None:
        content, text = explain_node(model_input, arguments.node, arguments.top)
    elif arguments.row:
        content, text = explain_row(model_input, arguments.row, arguments.top)
    elif arguments.bound:
        content, text = explain_bound(model_input, arguments.bound)
    else:
        content, text = explain_model(model_input, arguments.top)
    if arguments.json:
        console.print_json(content)
    else:
        print(text)
    note = model_input.predictor.ensemble.describe_average()
    if note:
        model_input.reading.note(note)


def explain_node(model_input: ModelInput, node: int, top: int) -> tuple[object, str]:
    """Return a node's `top` features, judged on the file's rows if there is a file."""
    view = ModelView(model_input.predictor)
    data = None
    view.check_node(node)
    if model_input.path is not None:
        data = evaluate_file(model_input, ALL_ROWS).sample()
    features = importance.rank_features(view, node, data, top)
    return features, explanations.format_node(view, node, features)


def explain_row(model_input: ModelInput, row: int, top: int) -> tuple[object, str]:
    """Return one row's `top` columns and its path. Rows count from 1, below any header."""
    view = ModelView(model_input.predictor)
    passed = 0
    for piece in model_input.pieces():
        if row <= passed + len(piece.table):
            own = np.array([row - passed - 1])
            table = piece.model_table.rows(own)
            (path,) = tracing.trace_paths(view, piece.X[own])
            add_deciding_words(view, [path], table)
            for text in path.get("texts", ()):
                text["column"] = piece.shown[text["column"]]
            if not view.pipeline.has_given_kernel:
                (path["contributions"],) = list_reasons(view, piece.X[own], table, top, piece.shown)
            return path, explanations.format_path(view, row, path)
        passed += len(piece.table)
    raise piece.table.fault(f"there is no row {row:,}; the last is {passed:,}.")


def explain_model(model_input: ModelInput, top: int) -> tuple[object, str]:
    """Return the errors at each node. The text has the `top` columns, and the `top` worst nodes."""
    view = ModelView(model_input.predictor)
    found = evaluate_file(model_input, column_importance.MOST_ROWS)
    errors = tracing.count_node_errors(view.tree, found.tally.pairs)
    X, truth = found.sample()
    if not (truth < view.tree.n_classes).any():
        raise ValueError(f"{model_input.path}: the model knows none of its labels.")
    columns = column_importance.rank_columns(view, X, truth)
    parts = (
        explanations.format_columns(columns[:top]),
        explanations.format_errors(view, errors, top),
    )
    return errors, "\n\n".join(parts)


def explain_bound(model_input: ModelInput, delta: float) -> tuple[object, str]:
    """Return the paper's error bound, given a file of the training rows."""
    X, truth = evaluate_file(model_input, ALL_ROWS).sample()
    found = bound.compute_bound(ModelView(model_input.predictor), X, truth, delta)
    return found, explanations.format_bound(found)
