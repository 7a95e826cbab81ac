"""Find the rows whose label is probably wrong, from models that never saw them."""

import numpy as np
from sklearn.base import clone

from svmtree._estimators.base import Model, TreeClassifier, get_predictor
from svmtree._estimators.classifier import SDTClassifier
from svmtree._estimators.tuned import EncodedTable, SDTClassifierCV
from svmtree._preprocessing.table_encoder import TableEncoder
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix

_FOLDS = 5


def find_suspects(
    model: Model,
    X: Matrix,
    classes: Array,
    weights: Array | None = None,
    groups: Array | None = None,
) -> list[Content]:
    """Return what `explain.suspect_labels` does, for encoded rows and their class indices.

    Rows of one group are left out together, or they would vouch for each other's label.
    """
    predictor, estimator = get_predictor(model), _with_chosen_settings(model)
    labels, known = predictor.classes_, np.flatnonzero(classes < predictor.classes_.size)
    spans = predictor.encoder.spans if isinstance(predictor.encoder, TableEncoder) else ()
    order = known[np.lexsort((np.random.default_rng(0).random(known.size), classes[known]))]
    folds = np.arange(order.size) % _FOLDS
    if groups is not None:
        folds = np.where(groups[order] < 0, folds, groups[order] % _FOLDS)
    found: list[Content] = []
    for fold in range(_FOLDS):
        rows, others = order[folds == fold], order[folds != fold]
        others = others if weights is None else others[weights[others] > 0]
        present, own = np.unique(classes[others]), None if weights is None else weights[others]
        rows = rows[np.isin(classes[rows], present)]  # A class's only row cannot be judged.
        if present.size < 2 or not rows.size:
            continue
        data = (
            EncodedTable(X[others], None, spans)
            if isinstance(estimator, SDTClassifierCV)
            else X[others]
        )
        ensemble = clone(estimator).fit(data, labels[classes[others]], own).predictor_.ensemble
        best = ensemble.rank(X[rows], 1, predictor.n_jobs, present.searchsorted(classes[rows]))
        for k in np.flatnonzero(best.probabilities[:, 0] > best.own):
            given, likelier = labels[[classes[rows[k]], present[best.classes[k, 0]]]].tolist()
            found.append(
                {
                    "row": int(rows[k]),
                    "label": given,
                    "label_probability": float(best.own[k]),
                    "likelier_label": likelier,
                    "likelier_probability": float(best.probabilities[k, 0]),
                }
            )
    return sorted(found, key=lambda each: each["label_probability"] / each["likelier_probability"])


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
        estimator.set_params(cv=None, scoring=None, time_budget=None)
        if (best := inner.best_params_)["metric"] != "encoder":
            estimator.set_params(
                metrics=best["metric"], kernels=best["kernel"], Cs=best["C"], gammas=best["gamma"]
            )
    return estimator
