"""A fitted estimator as the content of a file, and back."""

import copy
import math
from typing import Any

import numpy as np

from svmtree._estimators import parameters
from svmtree._estimators.classifier import SDTClassifier
from svmtree._estimators.clusterer import MaxMarginClustering
from svmtree._estimators.table import TableClassifier
from svmtree._estimators.tuned import SDTClassifierCV
from svmtree._limits import MOST_FEATURES
from svmtree._modelfile import columns, models, values
from svmtree._modelfile.fields import Fields, require
from svmtree._tuning.candidates import Candidate

_ESTIMATORS = SDTClassifier, SDTClassifierCV, TableClassifier, MaxMarginClustering
KINDS = {kind.__name__: kind for kind in _ESTIMATORS}


def described(estimator: Any) -> dict[str, Any]:
    settings = estimator.get_params(deep=False)
    if "cv" in settings and not np.isscalar(settings["cv"]):
        settings["cv"] = None
    settings.pop("scheduler", None)  # A file must not send its reader's data anywhere.
    content: dict[str, Any] = {
        "kind": type(estimator).__name__,
        "parameters": {name: values.described_parameter(v) for name, v in settings.items()},
    }
    if isinstance(estimator, TableClassifier):
        table = columns.described(estimator._layout, estimator._scaling)
        return content | {"table": table, "estimator": described(estimator.estimator_)}
    model, names = estimator._fitted, getattr(estimator, "feature_names_in_", None)
    content |= {
        "classes": values.described_labels(estimator.classes_),
        "n_features": estimator.n_features_in_,
        "feature_names": None if names is None else names.tolist(),
        "support": estimator.support_,
        "optimality_gap": min(estimator.optimality_gap_, 1e300),
        "model": models.described(model),
    }
    if isinstance(estimator, MaxMarginClustering):
        content["labels"] = estimator.labels_
    if isinstance(estimator, SDTClassifierCV):
        content["tuning"] = {
            "best_params": estimator.best_params_,
            "best_index": estimator.best_index_,
            "results": values.described_results(estimator.cv_results_),
        }
    return content


def restored(content: Any) -> Any:
    fields = Fields(content)
    estimator = _unfitted(fields)
    if not isinstance(estimator, TableClassifier):
        return _fitted(estimator, fields)
    inner = _unfitted(fields.section("estimator"))
    require(not isinstance(inner, TableClassifier), "estimator")
    estimator.estimator = copy.copy(inner)
    _fitted(inner, fields.section("estimator"))
    return estimator._assembled(
        inner, *columns.restored(fields.section("table"), inner.n_features_in_)
    )


def _fitted(estimator: Any, fields: Fields) -> Any:
    estimator.classes_ = values.restored_labels(fields.section("classes"))
    estimator.n_features_in_ = fields.whole("n_features", 1, MOST_FEATURES)
    if fields.has("feature_names"):
        estimator.feature_names_in_ = np.array(fields.strings("feature_names"), object)
        require(estimator.feature_names_in_.size == estimator.n_features_in_, "feature names")
    estimator.support_ = fields.array("support", np.int64, None)
    estimator.optimality_gap_ = fields.number("optimality_gap")
    if isinstance(estimator, SDTClassifierCV):
        _restore_tuning(estimator, fields.section("tuning"))
    if isinstance(estimator, MaxMarginClustering):
        estimator.labels_ = fields.indices("labels", estimator.classes_.size, None)
    sizes = estimator.classes_.size, estimator.n_features_in_
    estimator._model = models.restored(fields.section("model"), *sizes)
    return estimator


def _unfitted(fields: Fields) -> Any:
    estimator = KINDS[fields.choice("kind", KINDS)]()
    settings = {
        n: values.restored_parameter(v) for n, v in fields.value("parameters", dict).items()
    }
    require(
        settings.keys() <= estimator.get_params(deep=False).keys() - {"scheduler"}, "parameters"
    )
    require(parameters.RULES["n_jobs"].allows(settings.get("n_jobs")), "n_jobs")
    estimator.__dict__.update(settings)
    return estimator


def _restore_tuning(estimator: SDTClassifierCV, fields: Fields) -> None:
    estimator.cv_results_ = values.restored_results(fields, "results")
    scores = estimator.cv_results_["mean_test_score"]
    require(scores.dtype == np.float64 or not scores.size, "scores")
    estimator.best_index_ = fields.whole("best_index", -1, scores.size - 1)
    estimator.best_score_ = (
        float(scores[estimator.best_index_]) if estimator.best_index_ >= 0 else math.nan
    )
    best = fields.section("best_params")
    gamma = best.number("gamma") if best.has("gamma") else None
    metric, kernel = (best.value(name, str) for name in ("metric", "kernel"))
    count = best.whole("n_landmarks", 1, 2**62) if best.has("n_landmarks") else None
    chosen = Candidate(
        metric, kernel, gamma, best.number("C"), best.value("node_kernels", bool), count
    )
    estimator.best_params_ = chosen._asdict()
