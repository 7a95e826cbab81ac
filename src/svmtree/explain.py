"""What a fitted tree has learned, and why it answers as it does.

Every function takes a fitted `SDTClassifier`, `SDTClassifierCV` or `TableClassifier`, with rows in
the form that its `predict` takes, and returns plain lists and dicts. Nodes are numbered as in the
model's `children_` and `export_text`. In an average of several trees, they are those of the first.
"""

from pathlib import Path

import numpy as np
from sklearn.base import clone

from svmtree._estimators.base import Model, TreeEstimator, get_predictor
from svmtree._inspection import structure
from svmtree._inspection.against import compare_answers
from svmtree._inspection.evaluation import ALL_ROWS
from svmtree._inspection.explain import column_importance, importance, tracing
from svmtree._inspection.explain.deciding_words import add_deciding_words
from svmtree._inspection.explain.effects import trace_raw_effects
from svmtree._inspection.explain.shapley import compute_contributions
from svmtree._inspection.explain.similar import SimilarRows
from svmtree._inspection.explain.suspects import find_suspects_in
from svmtree._inspection.in_memory import evaluate_rows, monitor_rows, stored_code_list
from svmtree._inspection.monitoring import Monitor
from svmtree._inspection.report.page import render_report
from svmtree._inspection.view import ModelView
from svmtree._model.ensemble import top_class
from svmtree._paper import bound
from svmtree._tables.table_encoder import TableEncoder
from svmtree._utils import rules
from svmtree._utils.archive import Content
from svmtree._utils.arrays import InputData, Label
from svmtree._utils.dask.collections import materialize, materialize_all
from svmtree._utils.files import PathLike, atomic_write

__all__ = [
    "contributions",
    "drift",
    "effects",
    "error_bound",
    "errors",
    "evaluate",
    "features",
    "importances",
    "nodes",
    "paths",
    "report",
    "similar",
    "suspect_labels",
]


def nodes(model: Model) -> list[Content]:
    """Return a description of each inner node.

    Each has its `node` number, its `left` and `right` classes, its `children`, `depth` and
    `kernel`, its numbers of distinct training `rows` and of `support_vectors`, and its `margin`.
    The margin is 1 / |w|, in the kernel's feature space; None if the function is constant.
    """
    view = ModelView(get_predictor(model))
    return [structure.describe_node(view, node) for node in range(view.tree.n_inner)]


def features(
    model: Model, node: int, X: InputData = None, y: InputData = None, *, top: int = 10
) -> list[Content]:
    """Return the features or words that best tell a node's two sides apart, the strongest first.

    Each has its `feature` name, its `importance`, and the `side` that its high values point to. At
    a linear node the importance is the size of the weight on the scaled feature. At a kernel node
    it is the rise in hinge loss when the feature is shuffled among the node's rows. Those are the
    rows of `X` whose label, or without `y` whose prediction, lies under the node; without `X`,
    the node's own support vectors.
    """
    view = ModelView(get_predictor(model))
    rules.check("top", top, rules.COUNT)
    node = view.check_node(node)
    data = None if X is None else view.encode_with_classes(X, y)
    return importance.rank_features(view, node, data, top)


def importances(model: Model, X: InputData, y: InputData = None) -> list[Content]:
    """Return how much the whole model relies on each original column, the most first.

    Each has its `column` name, its `importance` and its `accuracy_lost`: the rise in log loss and
    the fall in accuracy when the column is shuffled among up to 2,000 rows of `X`. Give rows that
    the model was not trained on. Without `y`, the model's own predictions count as the truth. Of
    more than 300 columns, only those that differ most between the classes are judged.
    """
    view = ModelView(get_predictor(model))
    return column_importance.rank_columns(view, *view.encode_with_classes(X, y))


def contributions(model: Model, X: InputData, label: Label | None = None) -> list[dict[str, float]]:
    """Return, for each row, what each original column added to the log odds of its answer.

    These are sampled Shapley values of the whole model, the largest first. They add up to the
    answer's log odds against all other classes, less their mean over a background of made-up rows
    with usual values and empty texts. With a `label`, they are towards that class for every row.
    `paths` has the words of a text.
    """
    view = ModelView(get_predictor(model))
    towards = None if label is None else view.find_class(label)
    return compute_contributions(view, view.encode(X), towards)


def effects(model: Model, X: InputData, column: str) -> list[Content]:
    """Return the partial dependence of the classes' probabilities on one column.

    Each entry has a `value` and the `probabilities` by label. They are the means over up to 2,000
    rows of `X`, all given that value. There are at most 20 values, all from `X`: the quantiles of a
    number or date, or a category's commonest.
    """
    view = ModelView(get_predictor(model))
    return trace_raw_effects(view, X, column)


def drift(model: Model, X: InputData) -> list[Content]:
    """Return how far each column of `X` is from training, the most moved first.

    Each has its `column`, its largest `gap` in any share of the rows, that `change` in words, and
    whether it has `moved`: by a gap that is both large and beyond chance.
    """
    predictor = get_predictor(model)
    monitor = Monitor(predictor)
    if isinstance(predictor.encoder, TableEncoder):
        monitor.add_cells(predictor.encoder.align(materialize(X)))
    found = monitor.list_drift()
    if found is None:
        raise ValueError(
            "This model has no profile of its training columns. Fit a TableClassifier on rows."
        )
    return found


def evaluate(
    model: Model,
    X: InputData,
    y: InputData = None,
    against: Model | None = None,
    by: str | None = None,
) -> Content:
    """Return the model's figures, as `svmtree evaluate --json` prints them.

    With an older model as `against`, the entry of that name compares the two on the rows that
    neither was trained on. Rows count from 0. With a column as `by`, `segments` has the figures for
    each of its values, or for each month of a date.

    Without `y` there are only the `rows`, their `drift`, and the `estimated_accuracy`, which is the
    mean probability of the answers. If a column has moved, `estimate_is_void`.
    """
    X, y = materialize_all(X, y)
    if y is None:
        if against is not None or by is not None:
            raise ValueError("against and by need the rows' labels as y.")
        return monitor_rows(get_predictor(model), X)
    found, rows, answers = evaluate_rows(get_predictor(model), X, y, by=by)
    figures = found.figures(stored_code_list(found.view.predictor))
    if against is not None:
        _, _, before = evaluate_rows(get_predictor(against), X, y)
        figures["against"] = compare_answers(answers, before, rows)
    return figures


def report(model: Model, X: InputData, y: InputData, path: PathLike) -> None:
    """Write the page of `svmtree report`. It shows some of the rows, so share it as the data."""
    with atomic_write(path, text=True) as file:
        X, y = materialize_all(X, y)
        found, _, _ = evaluate_rows(get_predictor(model), X, y, ALL_ROWS)
        codes = stored_code_list(found.view.predictor)
        file.write(render_report(Path(path).stem, model, found, codes, lambda: None))


def paths(model: Model, X: InputData) -> list[Content]:
    """Return each row's `prediction` and `probability`, the `steps` to it, and the `short_list`.

    A step has the `node`, the `side` taken, and the row's `margin` towards that side; a negative
    one means that the rest of the evidence overruled the node. Each class on the short list has its
    `path_score`, its `runoff_margin` against the others, and its final `probability`.

    For a model that reads text, a row also has `texts`. Each has its `column`, the `text`, and up
    to ten `words`, each a `word` with the `weight` that it adds to the prediction's log odds.
    """
    view = ModelView(get_predictor(model))
    X = materialize(X)
    found = tracing.trace_paths(view, view.encode(X))
    encoder = view.predictor.encoder
    if isinstance(encoder, TableEncoder):
        add_deciding_words(view, found, encoder.align(X))
    return found


def similar(
    model: Model, X: InputData, X_known: InputData, y_known: InputData, top: int = 3
) -> list[list[Content]]:
    """Return, for each row of `X`, the `top` most similar of some labelled rows.

    Each has its `row` number in `X_known`, its `label`, and its `similarity`, which is 1 for an
    equal row. Texts compare by their terms and any encoder's vectors, and other rows in the model's
    own metric.
    """
    view = ModelView(get_predictor(model))
    rules.check("top", top, rules.COUNT)
    known = view.encode(X_known)
    labels = np.asarray(materialize(y_known), object).ravel().tolist()
    if len(labels) != known.shape[0]:
        raise ValueError(
            f"X_known has {known.shape[0]} rows, but y_known has {len(labels)} labels."
        )
    places, similarities = SimilarRows(view, known).find(view.encode(X), top)
    return [
        [{"row": k, "label": labels[k], "similarity": value} for k, value in zip(*own, strict=True)]
        for own in zip(places.tolist(), similarities.tolist(), strict=True)
    ]


def errors(model: Model, X: InputData, y: InputData) -> list[Content]:
    """Return where in the tree the errors happen.

    Each inner `node` has the `rows` that should pass it and get as far, and how many of them take
    the wrong side, as `errors`, `to_left` and `to_right`. Rows whose label the model lacks are left
    out.
    """
    view = ModelView(get_predictor(model))
    X, truth = view.encode_with_classes(X, y)
    predicted = view.predict_in_batches(X, top_class)
    pairs, counts = np.unique([truth, predicted], axis=1, return_counts=True)
    confusions = dict(zip(map(tuple, pairs.T.tolist()), counts.tolist(), strict=True))
    return tracing.count_node_errors(view.tree, confusions)


def suspect_labels(model: Model, X: InputData, y: InputData) -> list[Content]:
    """Return the rows whose label is unlikely even for its class, the worst first.

    Each has its `row` number from 0, its `label` and `label_probability`, and the `likelier_label`
    and its `likelier_probability`. These come from five fits with the model's settings, each
    without a fifth of the rows, so `X` may be the training data. The model may also be unfitted.
    """
    X, y = materialize_all(X, y)
    if isinstance(model, TreeEstimator) and not hasattr(model, "predictor_"):
        model = clone(model).fit(X, y)
    return find_suspects_in(model, X, y)


def error_bound(model: Model, X: InputData, y: InputData, *, delta: float = 0.05) -> Content:
    """Return the bound of the paper's Theorem 3 for greedy descent, given the training rows.

    The result has the nodes' `margins`, the `radius` of the data, the `bound` on the error rate
    that holds with probability 1 - `delta`, the number of `training_errors`, and a `verdict` in
    words. The theorem assumes no training error, and a bound above 1 says nothing.
    """
    view = ModelView(get_predictor(model))
    rules.check("delta", delta, rules.SHARE)
    return bound.compute_bound(view, *view.encode_with_classes(X, y), delta)
