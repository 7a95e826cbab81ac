"""Find the rows whose label is probably wrong, from models that never saw them."""

import numpy as np
from sklearn.base import clone

from svmtree._estimators.base import Model, TreeClassifier, get_predictor
from svmtree._estimators.classifier import SDTClassifier
from svmtree._estimators.settling import gather_clues
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._inspection.view import ModelView
from svmtree._tables.table_encoder import TableEncoder
from svmtree._training.labelled import LabelledData
from svmtree._training.validation.clues import Clues
from svmtree._training.validation.folds import USUAL_FOLDS, covering_splits
from svmtree._training.validation.sources import number_sources
from svmtree._training.validation.structure import arrange_rows
from svmtree._tuning.representations import list_metrics
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, InputData, Matrix

_LEAST_FACTOR = 0.25  # Of its class's usual probability, below which a label is always suspect.


def find_suspects(
    model: Model,
    X: Matrix,
    classes: Array,
    clues: Clues,
    weights: Array | None = None,
    groups: Array | None = None,
) -> list[Content]:
    """Return what `explain.suspect_labels` does, for encoded rows and their class indices.

    Copies and the rows of one group are left out together, or they would vouch for each other.
    """
    predictor = get_predictor(model)
    estimator = _with_chosen_settings(model)
    labels = predictor.classes_
    weights = (classes < labels.size) * (1.0 if weights is None else weights)
    if clues.source:  # Every fold is of new sources.
        clues = clues._replace(source=clues.source._replace(is_feature=False))
    arranged = arrange_rows(LabelledData.from_codes(X, classes, weights), clues, 0, groups, True)
    found: list[Content] = []
    sums = np.zeros((2, labels.size))  # Of each class: its judged rows, and their own probability.
    for split in covering_splits(arranged.whole, arranged.structure, arranged.data, USUAL_FOLDS):
        others = np.flatnonzero(split.training)
        present = np.unique(classes[others])
        # A class's only row cannot be judged.
        rows = np.flatnonzero((split.validation > 0) & np.isin(classes, present))
        if present.size < 2 or not rows.size:
            continue
        twin = clone(estimator)
        rest = X[others], labels[classes[others]], weights[others]
        if isinstance(twin, SDTClassifierCV):
            twin._fit_features(*rest, None, clues.of_rows(others))  # noqa: SLF001
        else:
            twin.fit(*rest)
        given = present.searchsorted(classes[rows])
        best = twin.predictor_.ensemble.rank(X[rows], 1, predictor.n_jobs, given)
        sums += [np.bincount(classes[rows], each, labels.size) for each in (None, best.own)]
        for k in np.flatnonzero(best.probabilities[:, 0] > best.own):
            label, likelier = labels[[classes[rows[k]], present[best.classes[k, 0]]]].tolist()
            found.append(
                {
                    "row": int(rows[k]),
                    "label": label,
                    "label_probability": float(best.own[k]),
                    "likelier_label": likelier,
                    "likelier_probability": float(best.probabilities[k, 0]),
                }
            )
    # A class that the model seldom recognises is unlikely everywhere, which accuses none of it.
    usual = sums[1] / np.maximum(sums[0], 1)
    limits = usual * np.maximum(usual, _LEAST_FACTOR)
    found = [each for each in found if each["label_probability"] < limits[classes[each["row"]]]]
    return sorted(found, key=lambda each: each["label_probability"] / each["likelier_probability"])


def find_suspects_in(model: Model, X: InputData, y: InputData) -> list[Content]:
    """Return the suspects among raw rows. A model's source column keeps its rows together."""
    predictor = get_predictor(model)
    features, classes = ModelView(predictor).encode_with_classes(X, y)
    if not isinstance(predictor.encoder, TableEncoder):
        return find_suspects(model, features, classes, Clues())
    encoder = predictor.encoder
    table = encoder.align(X)
    origin = encoder.origin
    source = origin.column if origin and origin.sources is not None else encoder.schema.source
    groups = number_sources(table, source) if source and source in table.columns else None
    if groups is not None and groups.max() < 0:  # The column is absent or empty.
        groups = None
    clues = gather_clues(encoder, table, encoder.schema.parse(table))
    return find_suspects(model, features, classes, clues, groups=groups)


def _with_chosen_settings(model: Model) -> TreeClassifier:
    """Return an unfitted estimator like the leading tree, so that no fold searches again."""
    inner = getattr(model, "estimator_", model)
    if (
        not isinstance(inner, SDTClassifier | SDTClassifierCV)
        or getattr(inner, "kernel", "") == "precomputed"
    ):
        raise ValueError(
            "Suspect labels need a classifier that can be fitted again on some of its rows."
        )
    estimator = clone(inner).set_params(hierarchy=None, verbose=False)
    if isinstance(inner, SDTClassifierCV):
        estimator.set_params(cv=USUAL_FOLDS, scoring=None, time_budget=None)
        best = inner.best_params_
        if best["metric"] in list_metrics():
            estimator.set_params(
                metrics=best["metric"], kernels=best["kernel"], Cs=best["C"], gammas=best["gamma"]
            )
    return estimator
